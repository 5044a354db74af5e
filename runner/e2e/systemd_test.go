package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestDuplicatesDuringARunCauseOneMore(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.StartDaemon(t, `agents: {index: {command: [sh, -c, 'seen=$(cat $DIR/data); `+gate+`; echo "saw $seen for $(wc -l <"$RUNNER_TRIGGERS")"; exit "$seen"']}}`)
	equal(t, "launcher", statusOf(t, d).Launcher, "systemd")
	d.Write("data", "0")
	first := d.Run("submit", "index")
	d.AwaitLines("started", 1)
	var waiters []func() testenv.Result
	var last string
	for i := 1; i <= 200; i++ {
		d.Write("data", fmt.Sprint(i))
		last = d.Run("submit", "index")
		waiters = append(waiters, testenv.Background(t, d.Command("wait", last)))
	}
	contains(t, d.Show(last).Reason, "run 1 of the same key")
	d.Write("go", "")
	for _, wait := range waiters {
		equal(t, "a waiter's status", wait().Status, 200)
	}
	equal(t, "the first job's status", d.Try("wait", first).Status, 0)
	equal(t, "runs", len(d.AwaitLines("started", 2)), 2)
	equal(t, "output", d.Run("logs", "100"), "saw 200 for 200")
	equal(t, "runs saved", statusOf(t, d).Saved, 199)

	awaitJournal(t, "saw 200 for 200", "-u", d.Show(last).Unit)
	awaitJournal(t, "Run 2 of index (jobs 2-201) exited with code 200", "-u", d.Show(last).Unit)
	contains(t, awaitJournal(t, "RUNNER_EVENT=finished", "RUNNER_JOB=100", "-o", "verbose"),
		"RUNNER_EVENT=joined", "RUNNER_EVENT=started", "RUNNER_RESULT=exited", "RUNNER_EXIT_CODE=200", "RUNNER_WAIT_STATUS=51200", "RUNNER_COHORT_SIZE=200",
		"RUNNER_RUN=2", "RUNNER_AGENT=index", "RUNNER_HOST=localhost", "RUNNER_WAIT_USEC=", "RUNNER_RUN_USEC=", "RUNNER_CPU_USEC=", "RUNNER_PEAK_MEMORY=")
}

func TestTheJournalNamesEveryJobOfALargeCohort(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.StartDaemon(t, basic)
	d.Run("pause")
	d.Feed(strings.Repeat("sh true\n", 3000), "submit", "--stdin")
	d.Run("resume")
	for _, id := range []string{"1", "901", "3000"} {
		awaitJournal(t, "RUNNER_COHORT_SIZE=3000", "RUNNER_JOB="+id, "-o", "verbose")
	}
}

func TestEveryEndIsReportedExactly(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.StartDaemon(t, basic+`
  missing: {command: [/no/such/program]}
  plain: {command: [/etc/passwd]}
  slow: {command: [sleep, "600"], timeout: 100ms}
  greedy: {command: [tail, /dev/zero], memory: 32M}`)
	for _, c := range []struct {
		job                  []string
		kind                 string
		status, code, signal int
	}{
		{[]string{"sh", "exit 0"}, "exited", 0, 0, 0},
		{[]string{"sh", "exit 203"}, "exited", 203, 203, 0},
		{[]string{"sh", "kill -TERM $$"}, "signaled", 143, 0, 15},
		{[]string{"sh", "kill -SEGV $$"}, "signaled", 139, 0, 11},
		{[]string{"sh", "kill -KILL $$"}, "signaled", 137, 0, 9},
		{[]string{"missing"}, "exec-failed", 127, 127, 0},
		{[]string{"plain"}, "exec-failed", 126, 126, 0},
		{[]string{"slow"}, "timeout", 124, 0, 15},
		{[]string{"greedy"}, "oom", 137, 0, 9},
	} {
		waited := d.Try(append([]string{"submit", "--wait"}, c.job...)...)
		id := strings.TrimSpace(waited.Stdout)
		result := d.Show(id).Result
		equal(t, fmt.Sprint(c.job), fmt.Sprint(result.Kind, waited.Status, result.Code, result.Signal), fmt.Sprint(c.kind, c.status, c.code, c.signal))
		entry := awaitJournal(t, "RUNNER_RESULT="+c.kind+"\n", "RUNNER_JOB="+id, "-o", "verbose")
		if c.signal != 0 {
			contains(t, entry, fmt.Sprint("RUNNER_SIGNAL=", c.signal))
		}
	}
}

func TestFailedJobsLeaveNoUnit(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.StartDaemon(t, "hosts: {localhost: {slots: 4}}\nagents: {fail: {command: [/bin/false], coalesce: none}}")
	equal(t, "status", d.Feed(strings.Repeat("fail\n", 500), "submit", "--stdin", "--wait").Status, 1)
	equal(t, "failed jobs", len(list(t, d, "--state=failed", "--limit=0")), 500)
	testenv.Eventually(t, "the units to go", func() bool {
		return testenv.Output(t, "systemctl", "list-units", "--all", "--no-legend", "runner-*") == ""
	})
}

func TestArgumentsArriveByteForByte(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.StartDaemon(t, `agents: {echo: {command: [sh, -c, 'printf "%s\0" "$@"; cat "$RUNNER_TRIGGERS" >&2', echo]}}`)
	args := []string{"$$", "${HOME}", "%n", ";", "", "two\nlines", "caf\xe9.txt", "--wait", `\`, "\x1b[2J", "@", " "}
	result := d.Try(append([]string{"exec", "echo"}, args...)...)
	equal(t, "arguments", result.Stdout, strings.Join(args, "\x00")+"\x00")

	type exact struct {
		Args [][]byte `json:"args_base64"`
	}
	for _, text := range []string{result.Stderr, d.Run("show", "--json", "1")} {
		equal(t, "args_base64 in "+text, slices.EqualFunc(testenv.Decode[exact](t, text).Args, args, func(a []byte, b string) bool { return string(a) == b }), true)
	}
	d.Run("pause")
	equal(t, "Latin-1 names that differ share a run", d.Show(d.Run("submit", "echo", "caf\xe9")).Run == d.Show(d.Run("submit", "echo", "caf\xe8")).Run, false)
}

func TestLimitsOfTwoHostsAreReachedAndKept(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.NewDaemon(t, "")
	d.Config = d.Dir + "/setup.conf"
	d.Write("work", strings.ReplaceAll("#!/bin/sh\nme=\"$RUNNER_HOST $RUNNER_AGENT\"\necho \"+ $me\" >>$DIR/log\n"+gate+"\necho \"- $me\" >>$DIR/log\n", "$DIR", d.Dir))
	line := func(agent, host string) string {
		return "agent=" + agent + " host=" + host + " user=root | $DIR/work\n"
	}
	d.Configure("%Host left 3 0\n%Host right 2 0\n" +
		strings.Repeat(line("a", "left"), 2) + strings.Repeat(line("b", "left"), 2) + line("a", "right") + strings.Repeat(line("b", "right"), 3))
	d.Start()
	// Each agent alone fills its own limits, and then both together the hosts'.
	started := 0
	for round, c := range []struct {
		agents []string
		live   int
	}{{[]string{"a"}, 3}, {[]string{"b"}, 4}, {[]string{"a", "b"}, 5}} {
		testenv.Output(t, "rm", "-f", d.Dir+"/go")
		var jobs strings.Builder
		for i := range 20 {
			fmt.Fprintf(&jobs, "agent=%s | %d %d\n", c.agents[i%len(c.agents)], round, i)
		}
		equal(t, "status", d.Feed(jobs.String(), "submit", "--stdin").Status, 0)
		d.AwaitLines("started", started+c.live)
		d.Write("go", "")
		d.Run("wait", "--all")
		started += 20
	}
	live, peak := map[string]int{}, map[string]int{}
	for _, event := range d.AwaitLines("log", 120) {
		words := strings.Fields(event)
		for _, limit := range []string{words[1], words[1] + "/" + words[2]} {
			live[limit] += map[string]int{"+": 1, "-": -1}[words[0]]
			peak[limit] = max(peak[limit], live[limit])
		}
	}
	equal(t, "peaks", peak, map[string]int{"left": 3, "right": 2, "left/a": 2, "left/b": 2, "right/a": 1, "right/b": 2})
}
