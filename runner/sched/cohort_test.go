package sched_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

const (
	plain   = "agents: {a: {command: x}, b: {command: x}}"
	oneSlot = "hosts: {h: {slots: 1, urgent: 0}}\n"
	success = "exited with code 0"
)

func TestDuplicatesShareOneFurtherRun(t *testing.T) {
	h := start(t, plain)
	first := h.submit("a f")
	var later []model.JobID
	for range 200 {
		later = append(later, h.submit("a f"))
	}
	h.expect("launch a f")
	h.expectReason(later[0], "run 1 of the same key started before it, and has not ended")
	h.end("a f", exited(0))
	h.expect("launch a f")
	h.end("a f", exited(3))
	h.expect()
	h.expectResult(success, first)
	h.expectResult("exited with code 3", later...)
	if tally := h.disk.tallies["a"]; tally.Collapsed != 199 || tally.Submitted != 201 || tally.Jobs[model.Failed] != 200 {
		t.Errorf("tally %+v", tally)
	}
}

func TestOneKeyNeverRunsTwiceOnAHost(t *testing.T) {
	h := start(t, "hosts: {n: {slots: 3}, s: {slots: 3}}\n"+plain)
	h.submit("a f")
	north := h.submit("a f", onHost("n"))
	h.submit("a f", onHost("s"))
	h.submit("a g", onHost("n"))
	h.expect("launch a f", "launch a f", "launch a g")
	h.expectReason(north, "run 1 of the same key is live on host n")
}

func TestAfter(t *testing.T) {
	h := start(t, plain)
	one, two := h.submit("a 1"), h.submit("a 2")
	both := h.submit("b", after(two, one, two))
	chained := h.submit("b next", after(both))
	onlyOne := h.submit("b", after(one))
	h.expectReason(both, "waits for jobs 1-2 to succeed")
	h.end("a 1", exited(0))
	h.expect("launch a 1", "launch a 2", "launch b")
	h.expectReason(both, "waits for job 2 to succeed")
	h.end("a 2", exited(1))
	h.end("b", exited(0))
	h.expectResult(success, onlyOne)
	h.expectResult("did not run: job 2 did not succeed", both, h.submit("b", after(two)))
	h.expectResult("did not run: job 3 did not succeed", chained)
}

func TestACohortFollowsItsCurrentMembers(t *testing.T) {
	h := start(t, oneSlot+plain)
	h.submit("b")
	h.submit("a other", priority(1))
	h.submit("a old", withKey("k"))
	h.submit("a new", withKey("k"))
	h.cancel(h.submit("a newest", withKey("k"), priority(5)))
	h.submit("a low")
	h.submit("a low", priority(2))
	for _, name := range []string{"b", "a low", "a other"} {
		h.expect("launch " + name)
		h.end(name, exited(0))
	}
	h.expect("launch a new")
}

func TestUrgentSlotsAreForUrgentCohorts(t *testing.T) {
	h := start(t, plain)
	h.submit("b 1")
	h.submit("b 2")
	ordinary := h.submit("a f")
	h.expect("launch b 1", "launch b 2")
	h.expectReason(ordinary, "host localhost has no free slot (2 of 2 in use)")
	h.submit("a f", urgent)
	h.expect("launch a f")
	h.expectReason(h.submit("a g", urgent), "host localhost has no free slot (3 of 3 in use)")
}

func TestCancelStopsARunWithItsLastMember(t *testing.T) {
	h := start(t, plain)
	h.submit("a f")
	one, two := h.submit("a f"), h.submit("a f")
	h.end("a f", exited(0))
	h.cancel(one)
	h.expect("launch a f", "launch a f")
	h.cancel(two)
	h.expect("stop a")
	h.expectResult("was cancelled", one, two)
	h.expectReason(h.submit("a f"), "run 2 of the same key started before it, and has not ended")
	h.end("a f", coalesce.Result{Kind: coalesce.Cancelled})
	h.expect("launch a f")
}

func TestAJobThatIsCancelledBeforeItsStartIsSavedNeverRuns(t *testing.T) {
	h := start(t, plain)
	id := h.Submit(spec("a f"), 0, nil).ID
	h.Dispatch()
	h.cancel(id)
	h.expect()
}

func TestARetryMergesWithTheWaitingCohort(t *testing.T) {
	h := start(t, oneSlot+"agents: {a: {command: x, retries: 2, backoff: 1s}}")
	old := h.submit("a f")
	h.submit("a busy")
	h.submit("a between")
	young := h.submit("a f")
	h.end("a f", exited(1))
	h.expectReason(young, "backoff after a failed attempt: 1s left")
	h.pass(time.Second)
	h.end("a busy", exited(0))
	h.expect("launch a f", "launch a busy", "launch a f") // in the older place
	h.end("a f", exited(2))
	h.end("a between", exited(0))
	h.expectReason(young, "backoff after a failed attempt: 2s left") // the later time
	if want := h.now.Add(2 * time.Second); h.Wake() != want {
		t.Fatalf("wakes at %d, not %d", h.Wake(), want)
	}
	h.pass(2 * time.Second)
	h.end("a f", exited(3))
	h.expectResult("exited with code 3", old)
	h.pass(2 * time.Second)
	h.end("a f", exited(0))
	h.expectResult(success, young)
}

func TestRetryByHand(t *testing.T) {
	h := start(t, plain)
	before := h.submit("b")
	id := h.submit("a", after(before))
	h.end("b", exited(0))
	h.end("a", exited(1))
	delete(h.disk.jobs, before) // pruned
	if admission := h.Retry(id, h.history()); admission.Error != nil {
		t.Fatal(admission.Error)
	}
	expectError(t, h.Retry(id, nil).Error, model.Invalid, "job 2 has not finished")
	h.step()
	h.end("a", exited(0))
	h.expectResult(success, id)
	expectError(t, h.Retry(id, h.history()).Error, model.Invalid, "job 2 succeeded")
	expectError(t, h.Retry(9, nil).Error, model.NotFound, "no job 9")
}

func TestDebounce(t *testing.T) {
	h := start(t, "agents: {a: {command: x, coalesce: agent, debounce: 2s, max_delay: 5s}}")
	first := h.submit("a 1")
	for _, left := range []string{"2s", "2s", "500ms"} {
		h.pass(1500 * time.Millisecond)
		h.submit("a 2")
		h.expectReason(first, "debounce: "+left+" left")
	}
	h.pass(500 * time.Millisecond)
	h.expect("launch a")
	if members := h.live[0].Members; len(members) != 4 {
		t.Errorf("the run is told of %d jobs", len(members))
	}
}

func TestWaitsKeepTheirLengthWhenTheClockIsSetBack(t *testing.T) {
	h := start(t, "agents: {a: {command: x, debounce: 5s}}")
	id := h.submit("a")
	h.pass(-time.Hour)
	h.expectReason(id, "debounce: 5s left")
	h.now = h.now.Add(-time.Hour)
	h.restart()
	h.expectReason(id, "debounce: 5s left")
}

func TestThenIsOncePerRun(t *testing.T) {
	h := start(t, "agents: {a: {command: x, debounce: 1s, then: [b, c]}, b: {command: x}, c: {command: x}}")
	one, two := h.submit("a old", withKey("k")), h.submit("a new", withKey("k"))
	h.submit("a bad")
	h.pass(time.Second)
	h.end("a bad", exited(1))
	h.end("a new", exited(0))
	h.expect("launch a new", "launch a bad", "launch b new", "launch c new")
	for _, id := range []model.JobID{one, two} {
		if got := h.disk.jobs[id].Outcome.Triggered; !slices.Equal(got, []model.JobID{4, 5}) {
			t.Errorf("job %d triggered %v", id, got)
		}
	}
}

func TestReload(t *testing.T) {
	h := start(t, "hosts: {h: {slots: 1}}\nagents: {a: {command: x, then: b}, b: {command: x}, c: {command: x}}")
	h.submit("a 1")
	waiting, pinned := h.submit("a 2"), h.submit("c", onHost("h"))
	h.submit("a 3")
	h.reload("agents: {b: {command: x}, c: {command: x}}")
	h.expectReason(waiting, "agent a is not in the configuration")
	h.expectReason(pinned, "agent c no longer runs on host h")
	h.end("a 1", exited(0))
	h.expect("launch a 1", "launch b 1")
	h.reload("agents: {a: {command: x, coalesce: agent}}")
	h.expect("launch a")
	h.end("a", exited(0))
	h.expectResult(success, 2, 4)
}

func TestAVanishedRunIsRepeatedThreeTimes(t *testing.T) {
	h := start(t, "agents: {a: {command: x}, once: {command: x, coalesce: none, retries: 5}}")
	keyed, alone := h.submit("a"), h.submit("once")
	h.gone(h.report("once", sched.Report{Fate: sched.Vanished}))
	h.expectResult("was lost", alone)
	for _, fate := range []sched.Fate{sched.Shutdown, sched.NotBegun, sched.Vanished, sched.Vanished, sched.Vanished, sched.Vanished} {
		h.gone(h.report("a", sched.Report{Fate: fate}))
	}
	h.expectResult("was lost", keyed)
}

func TestLaunchesThatFail(t *testing.T) {
	h := start(t, plain)
	id := h.submit("a")
	h.gone(h.report("a", sched.Report{Fate: sched.Deferred, Result: coalesce.Result{Detail: "no bus"}}))
	h.expectReason(id, "the launcher is unavailable: no bus")
	h.pass(time.Second)
	for range 3 {
		h.gone(h.report("a", sched.Report{Fate: sched.FalseStart, Result: coalesce.Result{Kind: coalesce.ExecFailed}}))
	}
	h.expectResult("could not be executed", id)
}

const sharing = "hosts: {h: {slots: 3}}\nresources: {db: {recover: mend}}\nagents: {a: {command: x, uses: db, coalesce: none}}"

func TestRecoveryRunsOnceAndAlone(t *testing.T) {
	h := start(t, sharing)
	crasher, other := h.submit("a 1"), h.submit("a 2")
	h.submit("a 3")
	h.log = nil
	h.end("a 1", killed(syscall.SIGSEGV))
	h.expect("stop a", "stop a", "stop a")
	stopped := killed(syscall.SIGTERM)
	stopped.Kind = coalesce.Cancelled
	h.end("a 2", stopped)
	h.expectReason(other, "resource db needs recovery, once its users have stopped")
	h.end("a 3", stopped)
	h.expect("launch recover:db")
	h.expectReason(other, "resource db is being recovered")
	h.end("recover", exited(1))
	h.expectReason(other, "resource db needs recovery, which failed (attempt 1); backoff: 1s left")
	h.pass(time.Second)
	h.end("recover", exited(0))
	h.expect("launch recover:db", "launch a 2", "launch a 3")
	h.expectResult("died of SIGSEGV", crasher)
	if !slices.ContainsFunc(h.notices, func(n model.Notice) bool { return n.Text == "recovered resource db" }) {
		t.Errorf("notices %+v", h.notices)
	}
}

func TestNoUserEntersBetweenARebootAndItsReports(t *testing.T) {
	h := start(t, sharing)
	h.submit("a 1")
	h.boot = "second"
	h.restart()
	h.expectReason(h.submit("a 2"), "resource db was in use when the machine went down")
	h.gone(h.report("a 1", sched.Report{Fate: sched.Vanished}))
	h.expect("launch a 1", "stop a", "launch recover:db")
}
