package e2e

import (
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestAPauseSurvivesAKill(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	equal(t, "answer", d.Run("pause", "--agent", "gated"), "agent gated is paused")
	id := d.Run("submit", "gated")
	d.Restart()
	d.Run("submit", "--wait", "sh", "true")
	equal(t, "reason", d.Show(id).Reason, "agent gated is paused")
	d.Run("pause", "--host", "localhost")
	equal(t, "answer", d.Run("resume", "--agent", "gated"), "host localhost is paused")
	equal(t, "answer", d.Run("resume"), "nothing is paused")
	d.AwaitLines("started", 1)
}

func TestCancellingAMemberLeavesTheRun(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Feed("gated x\ngated x\n", "submit", "--stdin")
	d.AwaitLines("started", 1)
	equal(t, "answer", d.Run("cancel", "1"), "1 job cancelled")
	refused(t, d.Try("wait", "1"), "job 1 was cancelled")
	d.Write("go", "")
	d.Run("wait", "2")
	equal(t, "output", d.Run("logs", "2"), "ran x")
	equal(t, "state", d.Show("1").State, "cancelled")
	refused(t, d.Try("cancel", "2"), "job 2 has finished")
}

func TestRetry(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic+"  needy: {command: [sh, -c, 'cat $DIR/mended']}")
	equal(t, "status", d.Feed("needy a\nneedy b\nneedy c\nsh false\n", "submit", "--stdin", "--wait").Status, 1)
	d.Write("mended", "yes")
	d.Run("retry", "1")
	d.Run("wait", "1")
	equal(t, "answer", d.Run("retry", "--agent", "needy", "--json"), `{"jobs":[2,3]}`)
	d.Run("wait", "2", "3")
	equal(t, "output", d.Run("logs", "3"), "yes")
	equal(t, "still failed", list(t, d, "--state=failed"), []uint64{4})
	refused(t, d.Try("retry", "1"), "succeeded")
}

func TestDrainWaitsForLiveRunsOnly(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic+"  warm: {command: [sh, -c, 'echo OK; while read l; do echo OK; done; echo >$DIR/left'], protocol: line}")
	d.Run("submit", "--wait", "warm")
	live := d.Run("submit", "gated")
	d.AwaitLines("started", 1)
	waiting := d.Run("submit", "gated")
	drained := testenv.Background(t, d.Command("drain"))
	d.AwaitLines("left", 1)
	d.Write("go", "")
	equal(t, "status", drained().Status, 0)
	equal(t, "states", d.Show(live).State+" "+d.Show(waiting).State, "succeeded waiting")
}

func TestWaitForAllReportsAFailure(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	equal(t, "an earlier failure", d.Try("submit", "--wait", "sh", "exit 1").Status, 1)
	equal(t, "with nothing to do", d.Try("wait", "--all").Status, 0)
	// The gated job keeps the waiter there, and failures go on until it has seen one.
	d.Run("submit", "gated")
	testenv.Eventually(t, "a failure during the wait", func() bool {
		testenv.Output(t, "rm", "-f", d.Dir+"/go")
		d.Run("submit", "gated")
		wait := testenv.Background(t, d.Command("wait", "--all"))
		d.Try("submit", "--wait", "sh", "sleep 0.05; exit 6")
		d.Write("go", "")
		return wait().Status == 6
	})
	equal(t, "left", statusOf(t, d), status{Launcher: "process", Saved: statusOf(t, d).Saved})
}

func TestReload(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	live := d.Run("submit", "gated", "x")
	d.AwaitLines("started", 1)
	waiting := d.Run("submit", "gated", "x")

	d.Configure("agents:\n  new: {comand: [echo]}")
	refused(t, d.Try("reload"), "agents.yaml:2", "command")
	d.Run("submit", "--wait", "sh", "true")

	d.Configure("agents: {new: {command: [echo, new]}}")
	d.Run("reload")
	equal(t, "the new agent", d.Run("exec", "new"), "new")
	d.Write("go", "")
	d.Run("wait", live)
	equal(t, "the live run", d.Run("logs", live), "ran x")
	equal(t, "reason", d.Show(waiting).Reason, "agent gated is not in the configuration")
	contains(t, d.Run("status"), "gated (removed)")

	d.Configure(strings.Replace(basic, "ran $*", "again $*", 1))
	equal(t, "SIGHUP", syscall.Kill(d.PID(), syscall.SIGHUP), nil)
	d.Run("wait", waiting)
	equal(t, "the job that waited", d.Run("logs", waiting), "again x")
}

func TestCancellingReachesOrphansWhileTheCommandLingers(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `agents: {a: {command: [sh, $DIR/command], dir: $DIR, grace: 2m}}`)
	d.Write("orphan", `trap 'touch told; exit' TERM; echo >started; while :; do sleep 0.02; done`)
	d.Write("command", `trap : TERM; setsid --fork sh orphan; until [ -e told ]; do sleep 0.02; done; echo after the orphan`)
	id := d.Run("submit", "a")
	d.AwaitLines("started", 1)
	d.Run("cancel", id)
	testenv.Eventually(t, "the command to outlast its orphan", func() bool { return d.Run("logs", id) == "after the orphan" })
}
