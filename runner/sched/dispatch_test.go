package sched_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// order ends n runs, oldest first, and returns the first letters of their agents.
func (h *harness) order(n int) (agents string) {
	for range n {
		agents += h.name(h.live[0])[:1]
		h.end("", exited(0))
	}
	return agents
}

func (h *harness) flood(agent string, n int) {
	for i := range n {
		h.submit(fmt.Sprint(agent, " ", i))
	}
}

func TestLaterStagesAreNotStarved(t *testing.T) {
	h := start(t, oneSlot+"agents: {a: {command: x, then: b}, b: {command: x, then: c}, c: {command: x}}")
	h.flood("a", 100)
	if got := h.order(9); got != "abcabcabc" {
		t.Errorf("ran %s", got)
	}
}

func TestAgentsTakeTurnsWithinAPriority(t *testing.T) {
	h := start(t, oneSlot+"agents: {a: {command: x}, b: {command: x}, c: {command: x}}")
	h.flood("a", 100)
	h.flood("b", 3)
	h.submit("c low", priority(-1))
	h.submit("c 1", priority(1))
	h.submit("c 2", priority(1))
	if got := h.order(10); got != "accbababaa" {
		t.Errorf("ran %s", got)
	}
}

func TestNoJobHoldsUpOneThatCanStart(t *testing.T) {
	h := start(t, "hosts: {n: {slots: 1}, s: {slots: 3}}\nagents: {a: {command: x, max: 1}, b: {command: x}}")
	h.submit("b 1", onHost("n"))
	h.submit("b 2", onHost("n"), priority(9))
	h.submit("a 1")
	full := h.submit("a 2", priority(9))
	h.submit("b 3")
	h.expect("launch b 1", "launch a 1", "launch b 3")
	h.expectReason(full, "host n has no free slot (1 of 1 in use); agent a is at its max of 1 on host s")
}

func TestAReasonNamesOnlyAFewHosts(t *testing.T) {
	h := start(t, lines(50, 1, 50, 1))
	h.flood("a0", 51)
	if view, _ := h.Job(51); !strings.HasSuffix(view.Reason, "on host h3; and so on, in 46 more places") {
		t.Error(view.Reason)
	}
}

func TestASlotIsFreeOnlyWhenItsUnitIsGone(t *testing.T) {
	h := start(t, oneSlot+plain)
	h.flood("a", 2)
	unit := h.report("a 0", sched.Report{Result: exited(0)})
	h.restart()
	h.expect("launch a 0")
	h.gone(unit)
	h.expect("launch a 1")
}

func TestAttributesPickALine(t *testing.T) {
	h := start(t, "%Host h 9\nagent=a host=h | slow\nagent=a host=h fast | quick\n")
	h.Submit(model.Spec{Attributes: []string{"fast"}, Args: []string{"1"}}, 0, nil)
	h.step()
	h.submit("a 2")
	h.expect("launch a 1", "launch a 2")
	if got := h.live[0].Program.Command[0] + " " + h.live[1].Program.Command[0]; got != "quick slow" {
		t.Errorf("ran %s", got)
	}
}

func TestPause(t *testing.T) {
	h := start(t, oneSlot+plain)
	for _, scope := range []model.Scope{{}, {Host: "h"}, {Agent: "a"}, {Host: "h", Agent: "a"}} {
		if err := h.Pause(scope); err != nil {
			t.Fatal(err)
		}
		id := h.submit("a")
		h.restart()
		h.expectReason(id, scope.String()+" is paused")
		if err := h.Resume(scope); err != nil {
			t.Fatal(err)
		}
		h.step()
		h.expect("launch a")
		h.end("a", exited(0))
	}
	expectError(t, h.Pause(model.Scope{Agent: "zebra"}), model.NotFound, "unknown agent")
}

func TestStatus(t *testing.T) {
	h := start(t, oneSlot+plain)
	for i := range 4 {
		h.submit(fmt.Sprint("a ", i))
		h.pass(time.Second)
	}
	h.cancel(2)
	status := h.Status(true)
	a := status.Agents[0]
	if status.Waiting != 2 || status.Running != 1 || status.Hosts[0].Used != 1 || a.LiveRuns != 1 || a.OldestWaiting != epoch.Add(2*time.Second) {
		t.Errorf("%+v", status)
	}
}

const warm = "agents: {a: {command: x, protocol: line, idle_timeout: 1h}, b: {command: x, protocol: line}, e: {command: x}}"

func TestWarmOrder(t *testing.T) {
	h := start(t, warm)
	h.submit("a 1")
	h.answer("a 1")
	h.submit("a 2")
	h.submit("a 3")
	h.expect("launch a 1", "assign a 2", "launch a 3") // reuse; else start
	longestIdle := h.answer("a 3")
	h.pass(time.Millisecond)
	h.answer("a 2")
	h.submit("b 1")
	h.expect("retire a") // else retire one of another kind, and only one
	h.gone(longestIdle)
	h.submit("a 4")
	h.expect("launch b 1", "assign a 4")
	h.expectReason(h.submit("e"), "host localhost has no free slot (2 of 2 in use)") // else wait
	h.expect()
}

func TestABusyWarmAgentGivesWayAfterItsTurn(t *testing.T) {
	h := start(t, oneSlot+warm)
	h.flood("a", 100)
	h.submit("e")
	h.answer("a")
	h.expect("launch a 0", "assign a 1")
	h.pass(time.Second)
	h.gone(h.answer("a"))
	h.end("e", exited(0))
	h.expect("retire a", "launch e", "launch a 2")
}

func TestNoWarmUnitIsRetiredInVain(t *testing.T) {
	h := start(t, warm)
	h.flood("e", 2)
	h.submit("a 1", urgent)
	h.answer("a 1")
	h.submit("b")
	h.submit("a 2")
	h.expect("launch e 0", "launch e 1", "launch a 1")
}

func TestAnIdleWarmUnitIsRetiredInTime(t *testing.T) {
	h := start(t, warm)
	h.submit("a")
	h.answer("a")
	if h.Wake() != h.now.Add(time.Hour) || h.Busy(model.Scope{}) {
		t.Errorf("wakes after %s", h.Wake().Sub(h.now))
	}
	h.pass(time.Hour)
	h.expect("launch a", "retire a")
}

func TestADyingAgentBacksOff(t *testing.T) {
	h := start(t, oneSlot+warm)
	h.flood("a", 10)
	left := exited(0)
	left.Unanswered = true
	for range 4 {
		h.end("a", left)
	}
	h.expectResult("exited with code 0 before it answered OK", 1, 2, 3, 4)
	h.expectReason(10, "agent a died 4 times in a row; backoff: 100ms left")
	h.pass(100 * time.Millisecond)
	h.end("a", left)
	h.expectReason(10, "agent a died 5 times in a row; backoff: 200ms left")
	h.pass(200 * time.Millisecond)
	h.answer("a")
	h.end("a", left)
	if !h.Running(8) {
		t.Error("an OK did not end the backoff")
	}
}

func TestOnlyASavedCohortWithAKeyIsAssignedAheadOfTheSave(t *testing.T) {
	for mode, want := range map[string][]sched.Action{"args": {sched.Assign}, "none": nil} {
		h := start(t, oneSlot+"agents: {a: {command: x, protocol: line, coalesce: "+mode+"}}")
		h.flood("a", 2)
		h.RunEnded(1, 1, sched.Report{Result: exited(0)})
		h.Dispatch()
		var got []sched.Action
		for _, e := range h.Effects() {
			got = append(got, e.Action)
		}
		if !slices.Equal(got, want) {
			t.Errorf("coalesce: %s gives the effects %v before the save", mode, got)
		}
	}
}

func TestCancellingARunThatIsOverSparesTheNext(t *testing.T) {
	h := start(t, oneSlot+warm)
	h.flood("a", 2)
	unit := h.disk.units[1]
	unit.Runs = append(unit.Runs, model.LiveRun{ID: 2, Unsaved: true})
	h.disk.units[1] = unit
	h.restart()
	h.cancel(1)
	h.expect("launch a 0", "retire a")
	h.cancel(2)
	h.expect("stop a")
}
