package sched_test

import (
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/runner/model"
)

func expectError(t *testing.T, err *model.Error, code model.Code, text string) {
	t.Helper()
	if err == nil || err.Code != code || !strings.Contains(err.Message, text) {
		t.Errorf("got the error %#v, want %s: %s", err, code, text)
	}
}

func TestRefusalsQueueNothing(t *testing.T) {
	h := start(t, `
hosts: {north: {slots: 1}, south: {slots: 1}}
agents:
  scan: {command: x, hosts: north}
  reader: {command: x, input: stdin}
  each: {command: x, coalesce: none}`)
	for _, c := range []struct {
		spec model.Spec
		code model.Code
		text string
	}{
		{model.Spec{Agent: "scna"}, model.NotFound, `unknown agent "scna" (did you mean scan?)`},
		{model.Spec{Agent: "scan", Host: "elsewhere"}, model.NotFound, `unknown host "elsewhere" (known: north, south)`},
		{model.Spec{Agent: "scan", Host: "south"}, model.Invalid, "agent scan does not run on host south"},
		{model.Spec{Attributes: []string{"gpu"}}, model.NotFound, "no agent runs with the attributes gpu"},
		{model.Spec{}, model.Invalid, "names no agent"},
		{model.Spec{Agent: "each", Key: "k"}, model.Invalid, "cannot have a key"},
		{model.Spec{Agent: "scan", After: []model.JobID{1}}, model.NotFound, "no job 1"},
		{model.Spec{Agent: "scan", Args: []string{"a", "b\x00"}}, model.Invalid, "argument 2 holds a NUL"},
		{model.Spec{Agent: "reader", Args: []string{"a\nb"}}, model.Invalid, "argument 1 holds a newline"},
		{model.Spec{Agent: "scan", Args: []string{strings.Repeat("x", 128<<10)}}, model.Invalid, "the kernel's limit"},
		{model.Spec{Agent: "scan", Args: slices.Repeat([]string{"x"}, 300_000)}, model.Invalid, "more than the kernel takes"},
		{model.Spec{Agent: "reader", Args: []string{strings.Repeat("x", 1<<20)}}, model.Invalid, "the limit is 1 MiB"},
	} {
		expectError(t, h.Submit(c.spec, 0, nil).Error, c.code, c.text)
	}
	if batch := h.Flush(); batch != nil || h.Unfinished() != 0 {
		t.Errorf("refusals made the changes %+v", batch)
	}
}

// A row of the queue passes its arguments even under coalesce: agent.
func TestArgumentsNeverReachARemoteShell(t *testing.T) {
	const host = "%Host localhost 1\n"
	for _, command := range []string{`ssh h x`, `cd /srv && ssh h x "$@"`} {
		h := start(t, host+"agent=a input=args | x")
		alone := func(s *model.Spec) { s.Alone = true }
		h.submit("a first", alone)
		waiting := h.submit("a $(second)", alone)
		h.submit("a third")
		h.reload(host + "agent=a input=args coalesce=agent | " + command)
		h.end("a first", exited(0))
		h.expect("launch a first", "launch a")
		h.expectResult("could not be executed: agent a runs ssh, whose remote shell would interpret the arguments; set its input to stdin", waiting)
		expectError(t, h.Submit(model.Spec{Agent: "a", Args: []string{"x"}, Alone: true}, 0, nil).Error, model.Invalid, "remote shell")
	}
}

func TestMaxQueueBindsSubmitsAndNotThen(t *testing.T) {
	h := start(t, "max_queue: 2\nagents: {a: {command: x, then: [b, c]}, b: {command: x}, c: {command: x}}")
	h.submit("a")
	h.submit("a")
	expectError(t, h.Submit(spec("a"), 0, nil).Error, model.QueueFull, "max_queue is 2")
	h.end("a", exited(0))
	if h.Unfinished() != 3 {
		t.Errorf("%d jobs are unfinished", h.Unfinished())
	}
}

func TestABurstOfDuplicatesMakesOneNotice(t *testing.T) {
	h := start(t, plain)
	for range 3 {
		h.Submit(spec("a"), 0, nil)
	}
	h.step()
	var got []string
	for _, n := range h.notices {
		got = append(got, n.Event.String()+" "+model.DescribeJobs(n.Jobs))
	}
	if want := []string{"queued job 1", "joined jobs 2-3", "started jobs 1-3"}; !slices.Equal(got, want) {
		t.Errorf("notices %q", got)
	}
}

func TestContextCountsAsArguments(t *testing.T) {
	h := start(t, plain)
	var joined []bool
	for _, context := range []*model.Context{
		nil, {Payload: []byte("p")}, {Meta: map[string]string{"a": "1", "b": "2"}}, {Meta: map[string]string{"b": "2", "a": "1"}},
	} {
		joined = append(joined, h.Submit(model.Spec{Agent: "a", Context: context}, 0, nil).Joined)
	}
	if !slices.Equal(joined, []bool{false, false, false, true}) {
		t.Errorf("joined %v", joined)
	}
}

func TestReceiptsAndHoldsAreSaved(t *testing.T) {
	h := start(t, plain)
	held := h.Submit(model.Spec{Agent: "a", Hold: true}, 0, nil)
	h.Remember(model.Receipt{Token: "t", Admissions: []model.Admission{held, h.Submit(spec("nobody"), 0, nil)}})
	h.step()
	h.end("a", exited(0))
	if job := h.disk.jobs[held.ID]; job.Token != "t" || !job.Hold {
		t.Errorf("saved %+v", job)
	}
	h.Release(held.ID, h.history())
	h.step()
	if job := h.disk.jobs[held.ID]; job.Hold || job.Outcome == nil || h.Knows(held.ID) {
		t.Errorf("saved %+v", job)
	}
}
