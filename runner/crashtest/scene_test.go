// Package crashtest puts a real daemon through the faults of docs/recovery.md.
package crashtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

// holdScript does the job NAME: it notes its start, and waits at the gate.
const holdScript = `
hold() {
	echo "$1 begins"
	echo "$$ $PPID" >>$DIR/$1.started
	flock -s $DIR/gate true
	echo "$1 ends"
}
[ $# = 0 ] || { hold "$1"; exit "${2:-0}"; }
echo OK
while read -r name; do hold "$name"; echo OK; done
`

// holdAgents ends in the list of agents, so that a test can add its own.
const holdAgents = `
hosts: {localhost: {slots: 8}}
agents:
  keyed: {command: [sh, $DIR/hold]}
  once: {command: [sh, $DIR/hold], coalesce: none}
  warm: {command: [sh, $DIR/hold], protocol: line}
  warm-once: {command: [sh, $DIR/hold], protocol: line, coalesce: none}
  quick: {command: [echo]}
`

// scene is a daemon whose runs wait at a gate until the test opens it.
type scene struct {
	*testenv.Daemon
	t      *testing.T
	client *client.Client
	gate   *os.File
}

// newScene does not start the daemon.
func newScene(t *testing.T, config string, flags ...string) *scene {
	t.Helper()
	d := testenv.NewDaemon(t, config, flags...)
	s := &scene{Daemon: d, t: t, client: client.New(d.Socket)}
	s.script("hold", holdScript)
	s.gate = s.closedGate("gate")
	return s
}

func startScene(t *testing.T, config string, flags ...string) *scene {
	t.Helper()
	s := newScene(t, config, flags...)
	s.Start()
	return s
}

// underSystemd is testenv.UnderSystemd, in parallel with other tests.
func underSystemd(t *testing.T) bool {
	t.Helper()
	t.Parallel()
	return testenv.UnderSystemd(t)
}

// eachLauncher runs a test as it is, and then again under systemd.
func eachLauncher(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	t.Run("process", func(t *testing.T) {
		t.Parallel()
		test(t)
	})
	t.Run("systemd", func(t *testing.T) {
		if underSystemd(t) {
			test(t)
		}
	})
}

func (s *scene) script(name, text string) { s.Write(name, strings.ReplaceAll(text, "$DIR", s.Dir)) }

func (s *scene) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *scene) closedGate(name string) *os.File {
	gate, err := os.Create(s.path(name))
	must(s.t, err)
	s.t.Cleanup(func() { gate.Close() })
	must(s.t, syscall.Flock(int(gate.Fd()), syscall.LOCK_EX))
	return gate
}

func (s *scene) open(gate *os.File) { must(s.t, syscall.Flock(int(gate.Fd()), syscall.LOCK_UN)) }

// started waits for the nth start of the job with this name, and returns its processes.
func (s *scene) started(name string, nth int) (command, supervisor int) {
	s.t.Helper()
	_, err := fmt.Sscan(s.AwaitLines(name+".started", nth)[nth-1], &command, &supervisor)
	must(s.t, err)
	return command, supervisor
}

func (s *scene) starts(name string) int { return strings.Count(s.Read(name+".started"), "\n") }

// hold submits a job that is named after its agent, and waits until it runs.
func (s *scene) hold(agent string) (id string) {
	s.t.Helper()
	id = s.Run("submit", agent, agent)
	s.started(agent, 1)
	return id
}

// expect waits for a job, and checks its kind of result and how often it was started.
func (s *scene) expect(id, kind string, status, starts int) {
	s.t.Helper()
	waited, job := s.Try("wait", id), s.Show(id)
	if started := s.starts(job.Args[0]); job.Result.Kind != kind || waited.Status != status || started != starts {
		s.t.Errorf("job %s of %s: %s, status %d, %d starts; want %s, %d, %d\n%s",
			id, job.Agent, job.Result.Kind, waited.Status, started, kind, status, starts, waited.Stderr)
	}
}

func (s *scene) view(id string) model.JobView {
	s.t.Helper()
	number, err := strconv.ParseUint(id, 10, 64)
	must(s.t, err)
	view, err := s.client.Show(s.t.Context(), model.JobID(number))
	must(s.t, err)
	return view
}

func (s *scene) awaitReason(id, part string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the reason "+part, func() bool { return strings.Contains(s.view(id).Reason, part) })
}

// refused checks that a command fails as runner's own errors do, and says why.
func (s *scene) refused(result testenv.Result, parts ...string) {
	s.t.Helper()
	text := result.Stdout + result.Stderr
	if result.Status != 125 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
		s.t.Errorf("got %+v, want status 125 and %q", result, parts)
	}
}

func (s *scene) kill() { _ = s.Stop(syscall.SIGKILL) }

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("the end of process ", pid), func() bool { return !alive(pid) })
}

// finishedEntry is a result in the journal.
type finishedEntry struct {
	Run    model.RunID `json:"RUNNER_RUN,string"`
	Result string      `json:"RUNNER_RESULT"`
	Status int         `json:"RUNNER_WAIT_STATUS,string"`
}

// awaitFinished returns the journal's results, once it has those of so many runs.
func awaitFinished(t *testing.T, runs int) map[model.RunID]finishedEntry {
	t.Helper()
	entries := map[model.RunID]finishedEntry{}
	testenv.Eventually(t, fmt.Sprint(runs, " results in the journal"), func() bool {
		text := testenv.Output(t, "journalctl", "-q", "-o", "json", "--output-fields=RUNNER_RUN,RUNNER_RESULT,RUNNER_WAIT_STATUS", "RUNNER_EVENT=finished")
		for line := range strings.Lines(text) {
			var entry finishedEntry
			must(t, json.Unmarshal([]byte(line), &entry))
			if earlier, repeated := entries[entry.Run]; repeated && earlier != entry {
				t.Fatalf("the journal has both %+v and %+v", earlier, entry)
			}
			entries[entry.Run] = entry
		}
		return len(entries) >= runs
	})
	return entries
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
