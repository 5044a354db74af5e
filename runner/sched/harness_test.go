package sched_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

const epoch = model.Time(1_800_000_000 * time.Second)

func exited(code int) coalesce.Result { return coalesce.FromWaitStatus(syscall.WaitStatus(code << 8)) }

func killed(by syscall.Signal) coalesce.Result {
	return coalesce.FromWaitStatus(syscall.WaitStatus(by))
}

func unitName(agent string, id model.UnitID) string {
	return fmt.Sprintf("runner-%s-%d.service", agent, id)
}

// parse reads YAML, or the scheduler format if the text starts with %. The
// default host has two slots and an urgent one.
func parse(t testing.TB, text string) *config {
	t.Helper()
	name := "agents.yaml"
	if strings.HasPrefix(text, "%") {
		name = "agents.conf"
	}
	c, err := agentconf.Parse([]agentconf.File{{Name: name, Data: []byte(text)}}, agentconf.Options{CPUs: 2})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// harness drives a core by hand, with a store that saves at once.
type harness struct {
	*sched.Core
	t       *testing.T
	now     model.Time
	boot    string
	config  *config
	disk    disk
	notices []model.Notice
	units   map[model.UnitID]model.Unit
	live    []sched.Effect // runs, in the order that they started
	log     []string       // effects since the last expect
}

func start(t *testing.T, text string) *harness {
	t.Helper()
	h := &harness{t: t, now: epoch, config: parse(t, text), disk: newDisk(), units: map[model.UnitID]model.Unit{}}
	h.restart()
	return h
}

func (h *harness) restart() {
	h.Core = sched.New(h.config, h.disk.load(), h.now, sched.Options{Boot: h.boot, UnitName: unitName})
	h.step()
}

func (h *harness) reload(text string) {
	h.config = parse(h.t, text)
	h.Reload(h.config)
	h.step()
}

// step dispatches, saves, and notes the effects.
func (h *harness) step() {
	h.Dispatch()
	if batch := h.Flush(); batch != nil {
		h.disk.apply(batch)
		h.notices = append(h.notices, batch.Notices...)
		h.Saved(batch)
	}
	for _, e := range h.Effects() {
		if e.Action == sched.Launch {
			h.units[e.Unit] = e.Record
		}
		if e.Run != 0 {
			h.live = append(h.live, e)
		}
		h.log = append(h.log, [...]string{"launch ", "assign ", "retire ", "stop "}[e.Action]+h.name(e))
	}
}

// name is the agent and the arguments.
func (h *harness) name(e sched.Effect) string {
	return strings.Join(append([]string{h.units[e.Unit].Agent}, e.Args...), " ")
}

// expect compares the effects since it was last called.
func (h *harness) expect(want ...string) {
	h.t.Helper()
	if !slices.Equal(h.log, want) {
		h.t.Fatalf("effects %q, want %q", h.log, want)
	}
	h.log = nil
}

func (h *harness) pass(d time.Duration) {
	h.now = h.now.Add(d)
	h.Advance(h.now)
	h.step()
}

func (h *harness) history() sched.History {
	past := sched.History{}
	for id, job := range h.disk.jobs {
		past[id] = &job
	}
	return past
}

// spec reads "AGENT ARG...".
func spec(line string) model.Spec {
	words := strings.Fields(line)
	return model.Spec{Agent: words[0], Args: words[1:]}
}

func (h *harness) submit(line string, options ...func(*model.Spec)) model.JobID {
	h.t.Helper()
	job := spec(line)
	for _, option := range options {
		option(&job)
	}
	admission := h.Submit(job, 0, h.history())
	if admission.Error != nil {
		h.t.Fatalf("%s: %v", line, admission.Error)
	}
	h.step()
	return admission.ID
}

func urgent(s *model.Spec)                       { s.Urgent = true }
func priority(n int32) func(*model.Spec)         { return func(s *model.Spec) { s.Priority = n } }
func onHost(name string) func(*model.Spec)       { return func(s *model.Spec) { s.Host = name } }
func withKey(key string) func(*model.Spec)       { return func(s *model.Spec) { s.Key = key } }
func after(ids ...model.JobID) func(*model.Spec) { return func(s *model.Spec) { s.After = ids } }

func (h *harness) cancel(ids ...model.JobID) {
	h.Cancel(ids, 0, 0)
	h.step()
}

// report ends the oldest live run whose name starts so, and leaves its unit alive.
func (h *harness) report(name string, report sched.Report) model.UnitID {
	h.t.Helper()
	at := slices.IndexFunc(h.live, func(e sched.Effect) bool { return strings.HasPrefix(h.name(e), name) })
	if at < 0 {
		h.t.Fatalf("no run of %q is live", name)
	}
	e := h.live[at]
	h.live = slices.Delete(h.live, at, at+1)
	h.RunEnded(e.Unit, e.Run, report)
	h.step()
	return e.Unit
}

func (h *harness) gone(unit model.UnitID) {
	h.UnitGone(unit, false)
	h.step()
}

// answer is a warm agent's OK.
func (h *harness) answer(name string) model.UnitID {
	h.t.Helper()
	return h.report(name, sched.Report{Result: exited(0)})
}

// end ends a run, and its unit.
func (h *harness) end(name string, result coalesce.Result) {
	h.t.Helper()
	h.gone(h.report(name, sched.Report{Result: result}))
}

func (h *harness) expectReason(id model.JobID, want string) {
	h.t.Helper()
	if view, _ := h.Job(id); view.State != model.Waiting || view.Reason != want {
		h.t.Fatalf("job %d is %s because %q, want %q", id, view.State, view.Reason, want)
	}
}

// expectResult compares the saved result of jobs, as a sentence.
func (h *harness) expectResult(want string, ids ...model.JobID) {
	h.t.Helper()
	for _, id := range ids {
		if outcome := h.disk.jobs[id].Outcome; outcome == nil || outcome.Result.String() != want {
			h.t.Fatalf("job %d has the outcome %+v, want %q", id, outcome, want)
		}
	}
}
