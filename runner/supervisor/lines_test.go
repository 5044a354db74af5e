package supervisor_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestWhatEachLineMeans(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a: env: {BEFORE: 'echo loading; echo ItemsProcessed 100; echo warming >&2'}")
	long := strings.Repeat("x", 32<<10)
	for job, want := range map[string]testenv.Result{
		`echo plain; echo error >&2`:                     {Stdout: "plain\n", Stderr: "error\n"},
		`echo Heartbeat; echo Heartbeat 3; echo Success`: {},
		`echo ECHO OK; echo 'ECHO  two words'`:           {Stdout: "OK\n two words\n"},
		`echo OKAY; echo OK: no; echo ' OK'; echo ok`:    {Stdout: "OKAY\nOK: no\n OK\nok\n"},
		`echo OK >&2; sleep 0.05; echo later`:            {Stdout: "later\n", Stderr: "OK\n"},
		`echo FATAL: a; echo ERROR pfile 1 b`:            {Stdout: "FATAL: a\nERROR pfile 1 b\n"},
		`echo ItemsProcessed many`:                       {Stdout: "ItemsProcessed many\n"},
		`printf 'a\0b\377\r\n\n'`:                        {Stdout: "a\x00b\xff\r\n\n"},
		`echo ` + long + `OK`:                            {Stdout: long + "OK\n"},
		`echo "[$RUNNER_RUN$RUNNER_TRIGGERS]"`:           {Stdout: "[]\n"},
		`echo 'DB: DROP TABLE job'; read -r a; read -r b; echo "got $a $b"`: {
			Stdout: "got ERROR OK\n", Stderr: "runner: DB: lines are refused; the agent needs its own database connection\n",
		},
	} {
		equal(t, fmt.Sprintf("%.60s", job), d.Try("exec", "a", job), want)
	}
	for _, answer := range []string{`'OK\r\n'`, `'OK 12 files\n'`} {
		d.do("a", "printf "+answer+"; read -r next")
		equal(t, "the job after "+answer, d.do("a", "swallowed"), "")
	}
	d.expectEvents("a up")
}

func TestItemsAreCountedForEachJob(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a: env: {BEFORE: 'echo ItemsProcessed 100'}")
	for _, counts := range [][2]int{{2, 3}, {1, 0}} {
		id := d.Run("submit", "--wait", "a", fmt.Sprintf("echo ItemsProcessed %d; echo ItemsProcessed %d", counts[0], counts[1]))
		shown := strings.Join(strings.Fields(strings.ReplaceAll(d.Run("show", id), ":", "")), " ")
		equal(t, shown, strings.Contains(shown+" ", fmt.Sprintf(" Items %d ", counts[0]+counts[1])), true)
	}
}

func TestOutputIsFiledUnderItsJob(t *testing.T) {
	t.Parallel()
	d := start(t, 2, "a")
	var jobs strings.Builder
	for n := range 300 {
		fmt.Fprintf(&jobs, "agent=a | echo out %d; echo err %[1]d >&2\n", n)
	}
	for n, id := range strings.Fields(d.Feed(jobs.String(), "submit", "--stdin", "--wait").Stdout) {
		if n%5 == 0 {
			equal(t, "job "+id, d.Try("logs", id), testenv.Result{Stdout: fmt.Sprintln("out", n), Stderr: fmt.Sprintln("err", n)})
		}
	}
	equal(t, "the last job", d.Show("300").State, "succeeded")
}

func TestOutputBetweenJobsBelongsToNone(t *testing.T) {
	t.Parallel()
	d := start(t, 1, "a")
	id := d.Run("submit", "--wait", "a", `(hold idle; echo stray; echo stray >&2; echo OK; printf 'prompt> '; echo >printed) & echo own`)
	d.Write("idle", "")
	d.AwaitLines("printed", 1)
	equal(t, "the next job", d.Try("exec", "a", "echo next"), testenv.Result{Stdout: "next\n"})
	equal(t, "the job before", d.Try("logs", id), testenv.Result{Stdout: "own\n"})
}

func TestLevelsAreJournalPriorities(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := start(t, 1, "a: env: {BEFORE: 'echo loading'}")
	id := d.Run("submit", "--wait", "a",
		"echo FATAL: a; echo ERROR b; echo WARNING: c; echo LOG: d; echo Heartbeat; echo ECHO ERROR e; echo '<0>f'; echo ERRORS; echo DB: x; read a; read a; echo end")
	unit, got := d.Show(id).Unit, ""
	testenv.Eventually(t, "the output in the journal", func() bool {
		got = ""
		for line := range strings.Lines(testenv.Output(t, "journalctl", "-q", "-o", "json", "-u", unit, "-t", "a")) {
			entry := testenv.Decode[struct{ Priority, Message string }](t, line)
			got += fmt.Sprintf("%s %.15s\n", entry.Priority, entry.Message)
		}
		return strings.HasSuffix(got, "end\n")
	})
	equal(t, "entries", got, "6 loading\n2 FATAL: a\n3 ERROR b\n4 WARNING: c\n6 LOG: d\n6 ERROR e\n6 <0>f\n6 ERRORS\n3 runner: DB: lin\n6 end\n")
}

func TestExecAgentThatSaysOKOwesAnother(t *testing.T) {
	t.Parallel()
	d := testenv.NewDaemon(t, "")
	d.Config = filepath.Join(d.Dir, "agents.conf")
	account := strings.TrimSpace(testenv.Output(t, "id", "-un"))
	d.Configure("%Host localhost 1\nagent=old user=" + account + " | sh\n")
	d.Start()
	for script, status := range map[string]int{
		`echo plain`:                  0,
		`echo OK; echo work; echo OK`: 0,
		`printf 'OK\r\nOK'`:           0,
		`echo first; echo OK`:         0,
		`echo OK >&2`:                 0,
		`echo OK`:                     1,
		`echo OK; echo OKAY`:          1,
		`echo OK; echo OK >&2`:        1,
		`echo OK; exit 4`:             4,
		`echo OK; echo OK; exit 4`:    4,
	} {
		equal(t, script, d.Try("exec", "old", script).Status, status)
	}

	yaml := testenv.StartDaemon(t, "agents: {echo: {command: [echo]}}")
	equal(t, "in YAML", yaml.Try("exec", "echo", "OK"), testenv.Result{Stdout: "OK\n"})
}
