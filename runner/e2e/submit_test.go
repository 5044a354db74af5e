package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

type failure struct {
	Line  int
	Error struct{ Code, Message string }
}

// One import too many would undo the saving, and no other test would notice.
func TestPlainSubmitStartsNoHeavyLibrary(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	for flag, want := range map[string]bool{"sh": false, "--json": true} {
		cmd := d.Command("submit", flag, "sh")
		cmd.Env = append(cmd.Environ(), "GODEBUG=inittrace=1")
		trace, err := cmd.CombinedOutput()
		if started := strings.Contains(string(trace), "init regexp ") || strings.Contains(string(trace), "init net "); err != nil || started != want {
			t.Errorf("submit %s: %v\n%s", flag, err, trace)
		}
	}
}

func TestBadJobsQueueNothing(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic+"  each: {command: [cat], coalesce: none, input: stdin}")
	for _, c := range []struct {
		args       []string
		code, text string
	}{
		{[]string{"submit", "gatd"}, "not-found", "did you mean gated"},
		{[]string{"submit", "--host", "moon", "sh"}, "not-found", `unknown host "moon"`},
		{[]string{"submit", "--key", "k", "each"}, "invalid", "coalesce: none"},
		{[]string{"submit", "--key", "", "sh"}, "invalid", "--key is empty"},
		{[]string{"submit", "--after", "", "sh"}, "invalid", "--after is empty"},
		{[]string{"submit", "--after", "9", "sh"}, "not-found", "no job 9"},
		{[]string{"submit", "each", "a\nb"}, "invalid", "newline"},
		{[]string{"submit", ""}, "invalid", "name is empty"},
		{[]string{"submit"}, "invalid", "missing AGENT"},
		{[]string{"submit", "--nonsense", "sh"}, "invalid", "unknown flag"},
		{[]string{"wait", "9"}, "not-found", "no job 9"},
		{[]string{"show", "9"}, "not-found", "no job 9"},
		{[]string{"logs", "9"}, "not-found", "no job 9"},
		{[]string{"cancel", "9"}, "not-found", "no job 9"},
		{[]string{"retry", "9"}, "not-found", "no job 9"},
		{[]string{"cancel", "--agent", "gatd"}, "not-found", "did you mean gated"},
		{[]string{"retry", "--agent", "gatd"}, "not-found", "did you mean gated"},
		{[]string{"submit", "--token", strings.Repeat("t", 513), "sh"}, "invalid", "the limit is 512"},
		{[]string{"show", "x"}, "invalid", "not a job id"},
		{[]string{"pause", "--agent", "nobody"}, "not-found", "unknown agent"},
		{[]string{"pause", "--agent", ""}, "invalid", "--agent is empty"},
		{[]string{"list", "--state", "done"}, "invalid", "the states are"},
		{[]string{"status", "--socket", d.Dir + "/none"}, "unavailable", "no daemon answers"},
		{[]string{"sumbit"}, "invalid", "unknown command"},
	} {
		refused(t, d.Try(c.args...), c.text)
		result := d.Try(append([]string{"--json"}, c.args...)...)
		equal(t, fmt.Sprint(c.args), fmt.Sprint(result.Status, testenv.Decode[failure](t, result.Stdout).Error.Code), fmt.Sprint(125, c.code))
	}
	equal(t, "jobs", list(t, d), nil)
}

func TestABatchAcceptsItsGoodLines(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Run("pause")
	lines := strings.Join([]string{
		"\ufeffsh 'echo one'\r", "nobody x", "", "sh 'unclosed", "# a comment", "agent=sh | echo two",
		"sh " + strings.Repeat("x", 200<<10), "sh" + strings.Repeat(" "+strings.Repeat("x", 1000), 1100), "sh " + strings.Repeat("x", 9<<20), "!agent=sh | echo three",
	}, "\n")
	result := d.Feed(lines, "submit", "--stdin")
	refused(t, result, "line 2: unknown agent", "line 4: ", "line 7: argument 1 has 204800 bytes", "line 8: the job has", "line 9: the job is over the limit")
	equal(t, "ids", result.Stdout, "1\n2\n3\n")
	equal(t, "arguments", [][]string{d.Show("1").Args, d.Show("2").Args, d.Show("3").Args}, [][]string{{"echo one"}, {"echo two"}, {"echo three"}})

	answers := strings.Split(d.Feed("sh 'echo one'\nnobody\n", "submit", "--stdin", "--json").Stdout, "\n")
	equal(t, "answer", answers[0], `{"id":4,"run":1,"joined":true}`)
	equal(t, "bad line", testenv.Decode[failure](t, answers[1]).Line, 2)
}

func TestItemsAndTokens(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Run("pause")
	for range 2 {
		equal(t, "ids", d.Feed("a b\x00'c\n\x00last", "submit", "--stdin", "-0", "--token", strings.Repeat("t", 512), "gated", "first").Stdout, "1\n2\n3\n")
		equal(t, "id", d.Run("submit", "--token", "u", "sh", "true"), "4")
	}
	equal(t, "arguments", d.Show("2").Args, []string{"first", "'c\n"})
	equal(t, "waiting", statusOf(t, d).Waiting, 4)
}

func TestALineIsAnsweredBeforeTheNextArrives(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	cmd := d.Command("submit", "--stdin")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	equal(t, "start", cmd.Start(), nil)
	for want := 1; want <= 2; want++ {
		var id int
		fmt.Fprint(in, "sh true\n")
		_, _ = fmt.Fscanln(out, &id)
		equal(t, "id", id, want)
	}
	in.Close()
	equal(t, "exit", cmd.Wait(), nil)
}

func TestKeysAndModes(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `
agents:
  args: {command: [echo]}
  all: {command: [sh, -c, 'echo $#; cat "$RUNNER_TRIGGERS"'], coalesce: agent}
  none: {command: [echo], coalesce: none}`)
	d.Run("pause")
	d.Run("submit", "--key", "k", "args", "old")
	d.Run("submit", "--key", "k", "args", "new")
	d.Feed("all a\nall b c\nnone x\nnone x\n", "submit", "--stdin")
	d.Run("resume")
	d.Run("wait", "--all")
	equal(t, "by key", d.Run("logs", "1"), "new")
	equal(t, "by agent", d.Run("logs", "3"), "0\n"+`{"id":3,"args":["a"]}`+"\n"+`{"id":4,"args":["b","c"]}`)
	equal(t, "cohort of none", d.Show("5").CohortSize, 1)
}

func TestTheFirstFailureDecides(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	equal(t, "submit", d.Feed("sh true\nsh 'sleep 0.1; exit 3'\nsh 'exit 4'\n", "submit", "--stdin", "--wait").Status, 3)
	equal(t, "wait", d.Try("wait", "1", "3", "2").Status, 4)
	equal(t, "an unknown job last", d.Try("wait", "2", "99"), testenv.Result{Stderr: "runner: job 2 exited with code 3\nrunner: no job 99 (it never existed, or has been pruned)\n", Status: 3})
	contains(t, d.Try("wait", "--json", "2", "99").Stdout, `"code":3`, `{"id":99,"error":{"code":"not-found"`)
	refused(t, d.Try("wait", "1", "99", "2"), "no job 99", "job 2 exited")
	contains(t, d.Try("submit", "--json", "--wait", "sh", "exit 5").Stdout, `"id":4`, `"state":"failed"`, `"code":5`)
}

func TestNothingOfTheSubmitterReachesARun(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Prepare = func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "SECRET=1") }
	env := d.Run("exec", "sh", "env")
	contains(t, env, "RUNNER_RUN=1", "RUNNER_AGENT=sh", "RUNNER_HOST=localhost", "THREAD_UNIQUE=0")
	equal(t, "leaks in "+env, strings.Contains(env, "SECRET") || strings.Contains(env, "RUNNER_SOCKET"), false)
}

func TestOtherAccountsAreRefused(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	d := testenv.StartDaemon(t, basic)
	d.Prepare = func(cmd *exec.Cmd) { testenv.AsUser(t, cmd, "nobody") }
	refused(t, d.Try("submit", "sh", "true"), "join the group runner")
	// The daemon checks for itself, whatever the file's mode says.
	equal(t, "chmod", os.Chmod(d.Socket, 0o666), nil)
	refused(t, d.Try("submit", "sh", "true"), "may not use this daemon")
	d.Prepare = nil
	equal(t, "jobs", list(t, d), nil)
}

func TestACallerCannotOptOutOfCoalescing(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, "agents: {all: {command: [echo], coalesce: agent}}")
	_, err := client.New(d.Socket).Submit(t.Context(), model.Spec{Agent: "all", Alone: true}, "")
	contains(t, fmt.Sprint(err), "run of its own")
	equal(t, "jobs", list(t, d), nil)
}
