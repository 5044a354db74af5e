package supervisor_test

import (
	"fmt"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// agentScript runs each job as shell code, so that a test can make it do anything.
const agentScript = `
echo "$RUNNER_AGENT up" >>events
hold() { echo >>"$1.held"; until [ -e "$1" ]; do sleep 0.02; done; }
eval "$BEFORE"
echo OK
while IFS= read -r job; do eval "$job"; echo OK; done
echo "$RUNNER_AGENT down" >>events
`

type daemon struct {
	*testenv.Daemon
	t *testing.T
}

// start serves agents that run agentScript, each given as "NAME" or "NAME: KEYS".
func start(t *testing.T, slots int, agents ...string) daemon {
	t.Helper()
	config := fmt.Sprintf("hosts: {localhost: {slots: %d}}\nagents:\n", slots)
	for _, agent := range agents {
		name, keys, _ := strings.Cut(agent, ":")
		config += fmt.Sprintf("  %s: {command: [sh, agent], dir: $DIR, protocol: line, %s}\n", name, keys)
	}
	d := daemon{testenv.StartDaemon(t, config), t}
	d.Write("agent", agentScript)
	return d
}

// do runs a job that must succeed, and returns its stdout.
func (d daemon) do(agent, job string) string {
	d.t.Helper()
	return d.Run("exec", agent, job)
}

// fails runs a job that must end with this status and result, and returns its output.
func (d daemon) fails(agent, job string, status int, result string) testenv.Result {
	d.t.Helper()
	id := d.Run("submit", agent, job)
	equal(d.t, "status", d.Try("wait", id).Status, status)
	equal(d.t, "result", d.Show(id).Result.Text, result)
	return d.Try("logs", id)
}

// hold submits a job that lasts until a file of that name exists.
func (d daemon) hold(agent, file string) (id string) {
	d.t.Helper()
	id = d.Run("submit", agent, "hold "+file)
	d.AwaitLines(file+".held", 1)
	return id
}

func (d daemon) expectEvents(want ...string) {
	d.t.Helper()
	equal(d.t, "events", strings.Join(d.AwaitLines("events", len(want)), ", "), strings.Join(want, ", "))
}

func (d daemon) expectReason(id, part string) {
	d.t.Helper()
	testenv.Eventually(d.t, "the reason "+part, func() bool { return strings.Contains(d.Show(id).Reason, part) })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func TestOneProcessServesUntilAnotherKindOrItsOwnExit(t *testing.T) {
	t.Parallel()
	scenario := func(t *testing.T) {
		d := start(t, 1, "a", "b")
		pid := d.do("a", "echo $$")
		for range 19 {
			equal(t, "process", d.do("a", "echo $$"), pid)
		}
		pid = d.do("b", "echo $$") // long before idle_timeout
		d.expectEvents("a up", "a down", "b up")

		logs := d.fails("b", "echo so far; exit 0", 1, "exited with code 0 before it answered OK")
		equal(t, "output", logs.Stdout, "so far\n")
		equal(t, "the next job has a new process", d.do("b", "echo $$") != pid, true)
		d.fails("b", "exit 3", 3, "exited with code 3 before it answered OK")
		d.fails("b", "kill -KILL $$", 137, "died of SIGKILL")
	}
	t.Run("process", scenario)
	t.Run("systemd", func(t *testing.T) {
		if testenv.UnderSystemd(t) {
			scenario(t)
		}
	})
}

func TestReuseThenStartThenRetireThenWait(t *testing.T) {
	t.Parallel()
	d := start(t, 3, "a", "b", "c")
	d.do("a", ":")
	d.do("b", ":")
	first := d.hold("a", "first")
	d.expectEvents("a up", "b up") // reused, although there is room

	d.hold("a", "second")
	d.expectEvents("a up", "b up", "a up") // started, although b is idle

	d.hold("c", "third")
	d.expectEvents("a up", "b up", "a up", "b down", "c up") // b left before c came

	waiting := d.Run("submit", "b", ":")
	d.expectReason(waiting, "no free slot")
	d.Write("first", "")
	d.Run("wait", first, waiting)
	d.expectEvents("a up", "b up", "a up", "b down", "c up", "a down", "b up")
}

func TestLongestIdleIsRetired(t *testing.T) {
	t.Parallel()
	d := start(t, 2, "a", "b", "c")
	for _, agent := range []string{"a", "b", "a", "c"} {
		d.do(agent, ":")
	}
	d.expectEvents("a up", "b up", "b down", "c up")
}

func TestIdleProcessIsRetired(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a: idle_timeout: 50ms", "deaf: idle_timeout: 50ms, grace: 50ms")
	d.do("a", ":")
	d.expectEvents("a up", "a down")
	// It heeds neither the end of its input nor SIGTERM, and still gives up its slot.
	d.do("deaf", "trap '' TERM; echo OK; hold never")
	d.do("a", ":")
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	d := start(t, 4,
		"mute: start_timeout: 1s, env: {BEFORE: 'echo no licence; hold never'}",
		"slow: timeout: 300ms",
		"quiet: silence_timeout: 1s")
	logs := d.fails("mute", ":", 124, "timed out: it did not print its first OK within 1s")
	equal(t, "what it printed", logs.Stderr, "no licence\n")

	d.fails("slow", "while :; do echo Heartbeat; sleep 0.02; done", 124, "timed out: the limit is 300ms")
	d.fails("slow", "trap 'echo OK' TERM; sleep 100 & wait; exit", 124, "timed out: the limit is 300ms")
	d.fails("quiet", "hold never", 124, "timed out: it printed nothing for 1s")
}

func TestHeartbeatsAndIdlenessAreNotSilence(t *testing.T) {
	t.Parallel()
	d := start(t, 2, "idle: silence_timeout: 2s", "beating: silence_timeout: 2s")
	pid := d.do("idle", "echo $$")
	equal(t, "output", d.do("beating", "for n in $(seq 30); do echo Heartbeat $n; sleep 0.1; done"), "")
	equal(t, "process", d.do("idle", "echo $$"), pid)
}

func TestAgentThatKeepsDyingBacksOff(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a: coalesce: none, env: {BEFORE: '[ -e mended ] || exit 9'}", "b")
	ids := strings.Fields(d.Feed(strings.Repeat("a :\n", 20), "submit", "--stdin").Stdout)
	last := ids[len(ids)-1]
	d.expectReason(last, "times in a row; backoff")
	d.do("b", ":")
	equal(t, "the first job", d.Show(ids[0]).Result.Text, "exited with code 9 before it answered OK")
	d.Write("mended", "")
	d.Run("wait", last)
}

// Some agents leave after a number of jobs, when the next may be in their pipe already.
func TestUnreadJobGoesToTheNextProcess(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a: coalesce: none")
	d.do("a", "echo OK; hold leave; exit")
	id := d.Run("submit", "a", "echo done | tee -a done")
	testenv.Eventually(t, "the job's start", func() bool { return d.Show(id).State == "running" })
	d.Write("leave", "")
	d.Run("wait", id)
	equal(t, "output", d.Run("logs", id), "done")
	equal(t, "work", d.Read("done"), "done\n")

	// A process that has answered nothing gets no such excuse, or its job would never end.
	d = start(t, 1, "a: env: {BEFORE: 'echo OK; exit'}")
	d.fails("a", ":", 1, "exited with code 0 before it answered OK")
}

func TestDuplicatesShareALine(t *testing.T) {
	t.Parallel()
	d := start(t, 2, "a")
	const job = "echo >>lines; hold go; wc -l <lines"
	first := d.Run("submit", "a", job)
	d.AwaitLines("go.held", 1)
	second, third := d.Run("submit", "a", job), d.Run("submit", "a", job)
	d.expectReason(third, "of the same key")
	d.Write("go", "")
	d.Run("wait", first, second, third)
	equal(t, "outputs", d.Run("logs", first)+d.Run("logs", second)+d.Run("logs", third), "122")
	equal(t, "cohort", d.Show(third).CohortSize, 2)
	d.expectEvents("a up")
}

func TestCancelEndsTheProcess(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a")
	id := d.hold("a", "never")
	next := d.Run("submit", "a", ":")
	d.Run("cancel", id)
	d.Run("wait", next)
	d.expectEvents("a up", "a up")
}

func TestProcessLeavesWithItsDaemon(t *testing.T) {
	t.Parallel()
	d := start(t, 2, "idle", "busy")
	d.do("idle", ":")
	id := d.hold("busy", "go")
	d.Restart()
	d.expectEvents("idle up", "busy up", "idle down")
	d.Write("go", "")
	d.Run("wait", id)
	d.expectEvents("idle up", "busy up", "idle down", "busy down")
}

// backlog queues brief jobs that note their numbers, with others in some places.
func (d daemon) backlog(count int, others map[int]string) {
	d.t.Helper()
	var lines strings.Builder
	for n := 1; n <= count; n++ {
		fmt.Fprintf(&lines, "a 'echo %d >>done; %s'\n", n, others[n])
	}
	equal(d.t, "submit", d.Feed(lines.String(), "submit", "--stdin").Status, 0)
}

// Behind a backlog a unit is offered its next runs, which must go on waiting like any other.
func TestJobsBehindALongOneStillWait(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a")
	d.backlog(60, map[int]string{50: "hold go"})
	d.AwaitLines("go.held", 1)
	d.Run("wait", "49")
	equal(t, "state", d.Show("51").State, "waiting")
	equal(t, "a duplicate joins", strings.Contains(d.Run("submit", "--json", "a", "echo 51 >>done; "), `"joined":true`), true)
	d.Run("cancel", "52")
	d.Run("pause")
	d.Write("go", "")
	d.Run("wait", "50")
	equal(t, "done while paused", len(d.AwaitLines("done", 50)), 50)
	d.Run("submit", "--priority", "1", "a", "echo first >>done")
	d.Run("resume")
	d.Run("wait", "60")
	equal(t, "the rest", strings.Join(d.AwaitLines("done", 60)[49:], " "), "50 first 51 53 54 55 56 57 58 59 60")
}

func TestOddJobsInABacklog(t *testing.T) {
	t.Parallel()
	d := start(t, 2, "a")
	d.backlog(400, map[int]string{
		50: "hold go", 100: "exit 3", 150: "echo OK; exit", 200: "seq 20000", 250: "echo out; echo err >&2", 300: ": " + strings.Repeat("long", 200),
	})
	d.AwaitLines("done", 400) // the held job holds up no other
	d.Write("go", "")
	d.Try("wait", "--all")
	equal(t, "status", d.Try("wait", "100").Status, 3)
	equal(t, "executions", len(d.AwaitLines("done", 400)), 400)
	equal(t, "failures", strings.Count(d.Run("list", "--json", "--state", "failed"), `"id"`), 1)
	equal(t, "large output", strings.Count(d.Run("logs", "200"), "\n"), 19999)
	equal(t, "small output", d.Try("logs", "250"), testenv.Result{Stdout: "out\n", Stderr: "err\n"})
}
