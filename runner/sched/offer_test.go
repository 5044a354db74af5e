package sched_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// offered returns each offer's arguments, and takes the offers back.
func (h *harness) offered() string {
	var args []string
	var units []model.UnitID
	for _, offer := range h.Offers(100) {
		if args = append(args, offer.Args...); !slices.Contains(units, offer.Unit) {
			units = append(units, offer.Unit)
		}
	}
	for _, unit := range units {
		h.Recalled(unit, 0)
	}
	return strings.Join(args, "")
}

// busyWarm has a warm unit at work on job 2, with jobs 3 to 9 behind it.
func busyWarm(t *testing.T, slots, keys string) *harness {
	h := start(t, "hosts: {localhost: {slots: "+slots+", urgent: 0}}\nagents: {b: {command: x, max: 1}, a: {command: x, protocol: line, max: 1, "+keys+"}}")
	for _, n := range "123456789" {
		h.submit("a " + string(n))
	}
	h.answer("a 1")
	return h
}

func TestOffersAreWhatDispatchWouldDo(t *testing.T) {
	for _, c := range []struct {
		name, slots, keys string
		do                func(*harness)
		want              string
	}{
		{"a backlog", "1", "", func(*harness) {}, "3456"},
		{"a cancelled job", "1", "", func(h *harness) { h.cancel(4) }, "3567"},
		{"a higher priority", "1", "", func(h *harness) { h.submit("a x", priority(1)) }, "x"},
		{"a long run", "1", "", func(h *harness) { h.pass(time.Second) }, ""},
		{"a signal", "1", "", func(h *harness) { h.Linger(h.live[0].Unit) }, ""},
		{"none taken for two runs", "1", "", func(h *harness) { h.answer("a 2"); h.answer("a 3") }, ""},
		{"another try", "1", "", func(h *harness) { h.answer("a 2"); h.answer("a 3"); h.answer("a 4") }, "6789"},
		{"a pause", "1", "", func(h *harness) { _ = h.Pause(model.Scope{Agent: "a"}) }, ""},
		{"a halt", "1", "", func(h *harness) { h.Halt() }, ""},
		{"a rival, within the turn", "1", "", func(h *harness) { h.submit("b") }, "3456"},
		{"a rival, after the turn", "1", "", func(h *harness) { h.pass(time.Minute); h.answer("a 2"); h.submit("b") }, ""},
		{"a rival of higher priority", "1", "", func(h *harness) { h.submit("b", priority(1)) }, ""},
		{"a slow run before", "1", "", func(h *harness) {
			h.report("a 2", sched.Report{Result: exited(0), Started: h.now, Ended: h.now.Add(time.Second)})
		}, ""},
		{"a neighbour at its max", "2", "", func(h *harness) { h.submit("b 1"); h.submit("b 2") }, "3456"},
		{"an urgent job", "1", "", func(h *harness) { h.submit("a x", urgent) }, ""},
		{"a duplicate of the run in hand", "1", "", func(h *harness) { h.submit("a 2", priority(1)) }, ""},
		{"an awaited job", "1", "", func(h *harness) { h.submit("b", after(5)) }, "34"},
		{"an unsaved duplicate", "1", "", func(h *harness) { h.Submit(spec("a 5"), 0, nil) }, "34"},
		{"then", "2", "then: b", func(*harness) {}, "3456"},
		{"no key", "1", "coalesce: none", func(*harness) {}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := busyWarm(t, c.slots, c.keys)
			c.do(h)
			if got := h.offered(); got != c.want {
				t.Errorf("offered %q, want %q", got, c.want)
			}
		})
	}
}

func TestOnlyTakenOffersHaveStarted(t *testing.T) {
	h := busyWarm(t, "1", "")
	offers := h.Offers(100)
	if h.Wake() == 0 {
		t.Error("nothing would recall the offers")
	}
	unit := offers[0].Unit
	h.Recalled(unit, 1)
	h.RunEnded(unit, h.InHand(unit), sched.Report{Result: exited(0)})
	h.log = nil
	h.step()
	h.expect()
	h.expectResult("exited with code 0", 2)
	if taken, waiting := h.Submit(spec("a 3"), 0, nil), h.Submit(spec("a 4"), 0, nil); taken.Joined || !waiting.Joined || h.InHand(unit) != offers[0].Run {
		t.Errorf("duplicates got %+v and %+v, and run %d is in hand", taken, waiting, h.InHand(unit))
	}
}
