package nomad_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.org/unit-runner/runner/nomad/nomadtest"
	"example.org/unit-runner/runner/testenv"
)

// The agent sh runs its first argument, in the daemon's directory. There,
// "gate NAME" notes its arrival in NAME.runs, and waits for the file NAME.
const agents = `
hosts: {localhost: {slots: 32}, other: {slots: 1}}
agents:
  sh: {command: [sh, script], dir: $DIR, hosts: [localhost]}
  pair: {command: [sh, script], dir: $DIR, hosts: [localhost], max: 2}
  retried: {command: [sh, script], dir: $DIR, hosts: [localhost], retries: 1, backoff: 10ms}
  small: {command: [sh, script], dir: $DIR, memory: 16M}
  patient: {command: [sh, script], dir: $DIR, hosts: [localhost], grace: 10m}
  brief: {command: [sleep, '600'], timeout: 100ms}
  missing: {command: [/no/such/program]}
`

const script = `gate() { echo "$RUNNER_RUN" >>"$1.runs"; until [ -e "$1" ]; do sleep 0.05; done; }
eval "$1"
`

// scene is a test's use of the cluster. Its jobs run on the first client, unless they say otherwise.
type scene struct {
	*testing.T
	nomadtest.API
	cluster *nomadtest.Cluster
	node    *nomadtest.Agent
	daemon  *testenv.Daemon
}

// Nomad is slow to start, so the tests share one server and two clients.
func TestWithNomad(t *testing.T) {
	testenv.NeedProgram(t, "nomad")
	if !testenv.UnderSystemd(t) {
		return
	}
	example, err := os.ReadFile(filepath.Join(testenv.Root(), "testdata/nomad/agents.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	_, exampleAgents, _ := strings.Cut(string(example), "\nagents:\n")
	setpriv := testenv.NeedProgram(t, "setpriv")
	daemons := []*testenv.Daemon{testenv.NewDaemon(t, agents), testenv.NewDaemon(t, agents+exampleAgents)}
	for _, daemon := range daemons {
		daemon.Write("script", script)
		// As in the shipped unit, the daemon may not look inside other processes.
		daemon.Prepare = func(cmd *exec.Cmd) {
			cmd.Path, cmd.Args = setpriv, append([]string{setpriv, "--bounding-set=-sys_ptrace"}, cmd.Args...)
		}
		daemon.Start()
	}
	cluster := nomadtest.Start(t, "telemetry { publish_allocation_metrics = true }", daemons...)

	for _, test := range []struct {
		name string
		run  func(scene)
	}{
		{"DuplicatesCauseOneMoreRun", duplicatesCauseOneMoreRun},
		{"FailureReachesEveryMember", failureReachesEveryMember},
		{"LimitHoldsOnEachNode", limitHoldsOnEachNode},
		{"Example", exampleWorks},
		{"PayloadAndMetadata", payloadAndMetadata},
		{"Options", optionsReachTheDaemon},
		{"Results", results},
		{"Refusals", refusals},
		{"StopWithdrawsOneMember", stopWithdrawsOneMember},
		{"StopKillsAfterTimeout", stopKillsAfterTimeout},
		{"Stats", stats},
		{"AttemptsShareTheLogs", attemptsShareTheLogs},
		{"FollowAcrossARestart", followAcrossARestart},
		{"LongAndDisabledLogs", longAndDisabledLogs},
		{"KillsChangeNoResult", killsChangeNoResult},
		{"EndWhileNomadIsDown", endWhileNomadIsDown},
		{"Fingerprint", fingerprintFollowsTheDaemon},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.run(scene{T: t, API: nomadtest.API{T: t}, cluster: cluster, node: cluster.Clients[0], daemon: daemons[0]})
		})
	}
}

// shellTask is the body of a task that has an agent run a line of shell.
func shellTask(agent, line string, config ...string) string {
	return fmt.Sprintf("driver = \"runner\"\nconfig {\nagent = %q\nargs = [%q]\n%s\n}\n", agent, line, strings.Join(config, "\n"))
}

func (s scene) define(name, task string) {
	s.Helper()
	s.Register(nomadtest.Job{Name: name, Node: s.node.Name, Task: task})
}

// launch defines a job and dispatches it once.
func (s scene) launch(name, task string) string {
	s.Helper()
	s.define(name, task)
	return s.Dispatch(name, "", "")
}

// ending is how an allocation ended.
type ending struct {
	status         string
	code, signal   int
	stdout, stderr string
}

func (s scene) expect(job string, want ending) nomadtest.Alloc {
	s.Helper()
	alloc := s.AwaitEnd(job)
	exits := alloc.Events("Terminated")
	if len(exits) == 0 {
		s.Fatalf("%s never ran: %+v", job, alloc)
	}
	exit := exits[len(exits)-1]
	if got := (ending{alloc.ClientStatus, exit.ExitCode, exit.Signal, s.Logs(alloc, "stdout"), s.Logs(alloc, "stderr")}); got != want {
		s.Errorf("%s: got %+.300v, want %+.300v\n%+v", job, got, want, alloc)
	}
	return alloc
}

func (s scene) expectRuns(gate string, want int) {
	s.Helper()
	if runs := strings.Fields(s.daemon.Read(gate + ".runs")); len(runs) != want {
		s.Errorf("the runs at gate %s are %q, want %d", gate, runs, want)
	}
}

func (s scene) expectEvent(alloc nomadtest.Alloc, text string) {
	s.Helper()
	if !alloc.Says(text) {
		s.Errorf("no event says %q: %+v", text, alloc)
	}
}

func (s scene) awaitLogs(alloc nomadtest.Alloc, want string) {
	s.Helper()
	testenv.Eventually(s.T, fmt.Sprintf("the logs to be %q", want), func() bool { return s.Logs(alloc, "stdout") == want })
}

// cohort starts a job's first run, and has so many more dispatches wait behind it.
func (s scene) cohort(name, task string, size int) (first string, rest []string) {
	s.Helper()
	first = s.launch(name, task)
	s.daemon.AwaitLines(name+".runs", 1)
	for range size {
		rest = append(rest, s.Dispatch(name, "", ""))
	}
	for _, job := range rest {
		s.AwaitEvent(job, "of the same key started before it")
	}
	return first, rest
}
