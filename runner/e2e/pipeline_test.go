package e2e

import (
	"fmt"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestWaitCoversAWholeChain(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `
agents:
  unpack: {command: ["true"], then: [scan]}
  scan: {command: ["true"], max: 2, then: [reindex]}
  reindex: {command: [sh, -c, 'cat "$RUNNER_TRIGGERS" >>$DIR/told; exit 9'], coalesce: agent}`)
	d.Run("pause", "--agent", "reindex")
	var jobs strings.Builder
	for i := range 50 {
		fmt.Fprintf(&jobs, "unpack upload-%d.zip\n", i)
	}
	d.Feed(jobs.String(), "submit", "--stdin")
	wait := testenv.Background(t, d.Command("wait", "1"))
	testenv.Eventually(t, "every scan", func() bool { return len(list(t, d, "--agent=reindex")) == 50 })
	d.Run("resume")
	equal(t, "the chain's status", wait().Status, 9)
	equal(t, "uploads told of", len(d.AwaitLines("told", 50)), 50)

	story := list(t, d, "upload-7.zip")
	equal(t, "jobs of one upload", len(story), 3)
	contains(t, d.Run("show", fmt.Sprint(story[1])), fmt.Sprintf("job %d (reindex, failed)", story[2]))
	contains(t, d.Run("show", fmt.Sprint(story[2])), "shared with 49 other jobs", "exited with code 9")
}

func TestAJobAfterAFailureNeverSucceeds(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Run("pause")
	d.Feed("sh false\nsh true\nsh ':'\n", "submit", "--stdin")
	for _, after := range []string{"1", "2", "3", "4"} {
		d.Run("submit", "--after", after, "sh", "echo "+after)
	}
	contains(t, d.Show("4").Reason, "job 1")
	d.Run("cancel", "2")
	d.Run("resume")
	for id, want := range map[string]string{"4": "dependency-failed", "5": "dependency-failed", "6": "exited", "7": "dependency-failed"} {
		status := d.Try("wait", id).Status
		equal(t, "job "+id, fmt.Sprint(d.Show(id).Result.Kind, status == 0), fmt.Sprint(want, want == "exited"))
	}
	equal(t, "after a past failure", d.Try("submit", "--wait", "--after", "1", "sh", "true").Status, 125)
}

func TestAFailedAttemptAndADuplicateMakeOneRun(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `agents: {flaky: {command: [sh, -c, '`+gate+`; [ "$RUNNER_RUN" != 1 ]'], retries: 3, backoff: 1ms}}`)
	d.Run("submit", "flaky")
	d.AwaitLines("started", 1)
	d.Run("submit", "flaky")
	d.Write("go", "")
	d.Run("wait", "1", "2")
	equal(t, "runs", d.AwaitLines("started", 2), []string{"1", "2"})
	equal(t, "the first job's run", d.Show("1").Run, 2)
}

func TestEveryWaitHasAReason(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `
hosts: {localhost: {slots: 2, urgent: 1}}
agents:
  one: {command: [sh, -c, '`+gate+`'], max: 1}
  any: {command: [sh, -c, '`+gate+`']}
  calm: {command: ["true"], debounce: 1h}
  flaky: {command: ["false"], retries: 1, backoff: 1h}`)
	flaky := d.Run("submit", "flaky")
	testenv.Eventually(t, "the backoff", func() bool { return strings.Contains(d.Show(flaky).Reason, "backoff") })
	for _, c := range [][2]string{
		{"one a", ""}, {"one a", "of the same key"}, {"one b", "at its max of 1"}, {"calm", "debounce: "},
		{"any a", ""}, {"any b", "no free slot"}, {"--urgent any c", ""},
	} {
		job := d.Show(d.Run(append([]string{"submit"}, strings.Fields(c[0])...)...))
		contains(t, job.Reason, c[1])
		equal(t, c[0]+" runs", job.State == "running", c[1] == "")
	}
}

func TestPriority(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `agents: {note: {command: [sh, -c, 'echo $0 >>$DIR/order'], max: 1}}`)
	d.Run("pause")
	for _, priority := range []string{"-1", "0", "5"} {
		d.Run("submit", "--priority", priority, "note", "p"+priority)
	}
	d.Run("resume")
	equal(t, "order", d.AwaitLines("order", 3), []string{"p5", "p0", "p-1"})
}
