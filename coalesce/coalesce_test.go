package coalesce_test

import (
	"errors"
	"math/rand/v2"
	"os/exec"
	"syscall"
	"testing"

	"example.org/unit-runner/coalesce"
)

func TestKeysDifferUnlessJobsAreDuplicates(t *testing.T) {
	type job struct {
		mode   coalesce.Mode
		agent  string
		args   []string
		custom string
	}
	// The jobs of a row are duplicates, and no two rows are.
	rows := [][]job{
		{{agent: "a"}, {agent: "a", args: []string{}}},
		{{agent: "a", args: []string{""}}},
		{{agent: "a", args: []string{"", ""}}},
		{{agent: "a", args: []string{"b", "c"}}},
		{{agent: "a", args: []string{"c", "b"}}},
		{{agent: "a", args: []string{"bc"}}},
		{{agent: "a", args: []string{"b c"}}},
		{{agent: "a", args: []string{"b\x01c"}}},
		{{agent: "ab", args: []string{"c"}}},
		{{agent: "a", args: []string{"caf\xe9"}}},
		{{agent: "a", args: []string{"caf\xe8"}}},
		{{agent: "a", custom: "bc"}, {agent: "a", args: []string{"x"}, custom: "bc"}},
		{{agent: "b", custom: "bc"}},
		{{mode: coalesce.ByAgent, agent: "a"}, {mode: coalesce.ByAgent, agent: "a", args: []string{"x"}, custom: "y"}},
		{{mode: coalesce.ByAgent, agent: "b"}},
		{{mode: coalesce.Never, agent: "a"}, {mode: coalesce.Never, agent: "b", custom: "c"}},
	}
	rowOf := map[coalesce.Key]int{}
	for row, jobs := range rows {
		for i, j := range jobs {
			key := coalesce.KeyOf(j.mode, j.agent, j.args, j.custom)
			if earlier, seen := rowOf[key]; seen != (i > 0) || seen && earlier != row {
				t.Errorf("%+v: seen %v, in row %d", j, seen, earlier)
			}
			if (key == coalesce.Key{}) != (j.mode == coalesce.Never) {
				t.Errorf("%+v has the key %x", j, key)
			}
			rowOf[key] = row
		}
	}
}

func resultOf(t *testing.T, script string) coalesce.Result {
	cmd := exec.Command("sh", "-c", script)
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return coalesce.FromWaitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus))
}

func TestResults(t *testing.T) {
	ok, killed := resultOf(t, "true"), resultOf(t, "kill -9 $$")
	as := func(kind coalesce.Kind, r coalesce.Result) coalesce.Result { r.Kind = kind; return r }
	unanswered := ok
	unanswered.Unanswered = true
	for _, test := range []struct {
		result     coalesce.Result
		status     int
		kind, text string
	}{
		{ok, 0, "exited", "exited with code 0"},
		{resultOf(t, "exit 137"), 137, "exited", "exited with code 137"},
		{killed, 137, "signaled", "died of SIGKILL"},
		{resultOf(t, "kill -40 $$"), 168, "signaled", "died of signal 40"},
		{coalesce.FromWaitStatus(0x8b), 139, "signaled", "died of SIGSEGV (core dumped)"},
		{unanswered, 1, "exited", "exited with code 0 before it answered OK"},
		{as(coalesce.Timeout, ok), 124, "timeout", "timed out"},
		{as(coalesce.Cancelled, ok), 125, "cancelled", "was cancelled"},
		{as(coalesce.OOM, killed), 137, "oom", "ran out of memory"},
		{as(coalesce.OOM, ok), 1, "oom", "ran out of memory"},
		{coalesce.Result{Kind: coalesce.ExecFailed, Errno: coalesce.ErrnoOf(syscall.ENOENT), Detail: "x"}, 127, "exec-failed", "could not be executed: x"},
		{coalesce.Result{Kind: coalesce.ExecFailed, Errno: coalesce.ErrnoOf(syscall.EACCES)}, 126, "exec-failed", "could not be executed"},
		{coalesce.Result{Kind: coalesce.DependencyFailed}, 125, "dependency-failed", "did not run"},
		{coalesce.Result{}, 125, "lost", "was lost"},
		{as(coalesce.KindCount, ok), 125, "lost", "was lost"}, // from a later version
	} {
		r := test.result
		if r.ExitStatus() != test.status || r.Success() != (test.status == 0) || r.Kind.String() != test.kind || r.String() != test.text {
			t.Errorf("%#v gives %d, %v, %s, %q; want %d, %s, %q", r, r.ExitStatus(), r.Success(), r.Kind, r, test.status, test.kind, test.text)
		}
	}
	if code, has := killed.Code(); has {
		t.Errorf("a killed command has the code %d", code)
	}
	if signal, has := resultOf(t, "exit 137").Signal(); has {
		t.Errorf("exit 137 passes for %s", signal)
	}
}

// The table is compared with a plain list of cohorts, under random events.
func TestTableAgreesWithAList(t *testing.T) {
	type cohort struct {
		lane coalesce.Lane
		host string // once it runs
	}
	random := rand.New(rand.NewPCG(1, 2))
	var table coalesce.Table[*cohort]
	live := map[*cohort]bool{}
	started := 0
	for step := range 20_000 {
		lane := coalesce.Lane{Key: coalesce.Key{byte(1 + random.IntN(2))}, Selector: []string{"", "x", "y"}[random.IntN(3)]}
		host := []string{"one", "two"}[random.IntN(2)]
		var waiting, running *cohort
		blockers := map[*cohort]bool{}
		for c := range live {
			switch {
			case c.lane == lane && c.host == "":
				waiting = c
			case c.lane == lane:
				running, blockers[c] = c, true
			case c.lane.Key == lane.Key && c.host == host:
				blockers[c] = true
			}
		}
		blocker := table.Blocker(lane, host)
		if table.Accumulating(lane) != waiting || table.Blocker(lane, "") != running || !blockers[blocker] && (blocker != nil || len(blockers) > 0) {
			t.Fatalf("step %d: the table has %v waiting and %v blocking; want %v and one of %v", step, table.Accumulating(lane), blocker, waiting, blockers)
		}
		switch event := random.IntN(4); {
		case event == 0 && running != nil:
			table.Finish(lane, running)
			delete(live, running)
		case waiting == nil:
			waiting = &cohort{lane: lane}
			table.Open(lane, waiting)
			live[waiting] = true
		case event == 1:
			table.Abandon(lane)
			delete(live, waiting)
		case blocker == nil:
			table.Start(lane, host, waiting)
			waiting.host = host
			started++
		}
	}
	if started < 1000 {
		t.Errorf("only %d cohorts started", started)
	}
}

func TestNothingJoinsOrBlocksTheZeroKey(t *testing.T) {
	var table coalesce.Table[int]
	var lane coalesce.Lane
	table.Open(lane, 1)
	table.Start(lane, "host", 2)
	if waiting, blocker := table.Accumulating(lane), table.Blocker(lane, "host"); waiting != 0 || blocker != 0 {
		t.Errorf("cohort %d can be joined, and %d blocks", waiting, blocker)
	}
}
