package sched_test

import (
	"fmt"
	"slices"
	"strings"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

type config = agentconf.Config

var (
	simAgents = []string{"a", "b", "c", "lines"}
	simHosts  = []string{"north", "south"}
)

// reconfigure writes a random configuration. Once faults stop, it has a place
// for every job that any earlier one accepted.
func (s *sim) reconfigure() {
	var yaml, lines strings.Builder
	fmt.Fprintf(&yaml, "max_queue: %d\nhosts:\n", pick(s, 8, 30))
	for _, host := range simHosts {
		fmt.Fprintf(&yaml, "  %s: {slots: %d, urgent: %d}\n", host, 1+s.IntN(3), s.IntN(2))
	}
	yaml.WriteString("resources: {db: {recover: mend}, index: {recover: mend}}\nagents:\n")
	later := []string{"lines"}
	for _, name := range []string{"c", "b", "a"} {
		if s.faults && name != "c" && s.oneIn(8) {
			continue
		}
		keys := []string{
			"command: " + pick(s, "work", "work", "other"), "protocol: " + pick(s, "exec", "line"),
			"coalesce: " + pick(s, "args", "args", "agent", "none"),
		}
		for _, key := range []string{
			"max: " + pick(s, "1", "2"), "retries: 2, backoff: 1s", "debounce: 200ms, max_delay: 2s",
			"then: " + pick(s, later...), "uses: " + pick(s, "db", "db", "index"),
		} {
			if s.oneIn(3) {
				keys = append(keys, key)
			}
		}
		if s.faults && s.oneIn(3) {
			keys = append(keys, "hosts: "+pick(s, simHosts...))
		}
		if s.warmth && name == "c" {
			keys = []string{"command: work, protocol: line", pick(s, "max: 1", "max: 1", "max: 2"), "coalesce: " + pick(s, "args", "args", "args", "agent", "none")}
			if s.oneIn(3) {
				keys = append(keys, "then: lines")
			}
		}
		fmt.Fprintf(&yaml, "  %s: {%s}\n", name, strings.Join(keys, ", "))
		later = append(later, name)
	}
	for _, line := range []string{"host=north", "host=north fast", "host=south fast", "host=south"} {
		if !s.faults || line == "host=north" || !s.oneIn(4) {
			lines.WriteString(strings.Repeat("agent=lines "+line+pick(s, "", " protocol=line")+" | work\n", 1+s.IntN(2)))
		}
	}
	s.logf("configuration:\n%s%s", &yaml, &lines)
	var err error
	s.config, err = agentconf.Parse([]agentconf.File{
		{Name: "a.yaml", Data: []byte(yaml.String())}, {Name: "b.conf", Data: []byte(lines.String())},
	}, agentconf.Options{})
	if err != nil {
		panic(err)
	}
}

func (s *sim) reload() {
	s.reconfigure()
	s.event(func() {
		s.daemon.core.Reload(s.config)
		s.daemon.configs = append(s.daemon.configs, s.config)
	})
}

func (s *sim) submit() {
	s.event(func() {
		for range pick(s, 1, 1, 1, 5) {
			s.submitOne(s.randomSpec())
		}
	})
}

func (s *sim) randomSpec() model.Spec {
	spec := model.Spec{
		Agent: pick(s, simAgents...), Args: pick(s, nil, []string{"caf\xe9"}, []string{"caf\xe8"}, []string{"$x y"}, []string{"$x", "y"}),
		Urgent: s.oneIn(6), Alone: s.oneIn(12), Priority: pick[int32](s, 0, 0, 0, 0, 1, -1),
	}
	if s.oneIn(8) {
		spec.Key = "k"
	}
	if s.oneIn(4) {
		spec.Host = pick(s, simHosts...)
	}
	if spec.Agent == "lines" && s.oneIn(3) {
		spec.Attributes = []string{"fast"}
	}
	if s.warmth && !s.oneIn(10) {
		return model.Spec{Agent: "c", Args: []string{fmt.Sprint(s.IntN(8))}, Key: pick(s, "", "", "k", "l"), Host: "north"}
	}
	for s.oneIn(6) {
		spec.After = append(spec.After, s.someJob())
	}
	return spec
}

// someJob guesses a recent id, which may be unanswered, or nobody's.
func (s *sim) someJob() model.JobID {
	return max(s.disk.meta.LastJob+3, 12) - model.JobID(s.IntN(12))
}

func (s *sim) submitOne(spec model.Spec) {
	d := s.daemon
	s.submissions++
	admission := d.core.Submit(spec, s.submissions, s.history(spec.After...))
	s.logf("submit %q key %q on %q %v after %v, priority %d, urgent %t, alone %t: %v", append([]string{spec.Agent}, spec.Args...),
		spec.Key, spec.Host, spec.Attributes, spec.After, spec.Priority, spec.Urgent, spec.Alone, admission)
	if admission.Error != nil {
		return
	}
	job := s.accept(admission.ID, spec)
	d.unanswered = append(d.unanswered, admission.ID)
	d.whenSaved(func() {
		d.unanswered = slices.DeleteFunc(d.unanswered, func(id model.JobID) bool { return id == admission.ID })
		if !job.retracted && s.jobs[admission.ID] != job {
			s.failf("Kept: job %d is answered, and is not on disk", admission.ID)
		}
	})
}

// history looks up the jobs that the core has forgotten, as the daemon does.
func (s *sim) history(ids ...model.JobID) sched.History {
	past := sched.History{}
	for _, id := range ids {
		if job, ok := s.disk.jobs[id]; ok && !s.daemon.core.Knows(id) && job.Outcome != nil {
			past[id] = &job
		}
	}
	return past
}

func (s *sim) cancel() {
	ids := []model.JobID{s.someJob(), s.someJob()}[:1+s.IntN(2)]
	s.logf("cancel %v", ids)
	s.event(func() {
		for _, id := range ids {
			s.cancelAsked[id] = true
		}
		s.daemon.core.Cancel(ids, 0, 0)
		for _, id := range ids {
			if view, ok := s.daemon.core.Job(id); ok && view.Job.Outcome == nil {
				s.failf("job %d is %s after its cancellation", id, view.State)
			}
		}
	})
}

func (s *sim) retry() {
	id := s.someJob()
	s.event(func() {
		admission := s.daemon.core.Retry(id, s.history(append(slices.Clone(s.disk.jobs[id].After), id)...))
		s.logf("retry %d: %+v", id, admission)
		if admission.Error == nil {
			// The job's new life starts with the batch that holds it.
			s.daemon.retried = append(s.daemon.retried, retried{id, s.daemon.core.Epoch()})
		}
	})
}

func (s *sim) someScope() model.Scope {
	return pick(s, model.Scope{}, model.Scope{Agent: pick(s, simAgents...)}, model.Scope{Host: pick(s, simHosts...)})
}

func (s *sim) pause() {
	scope := s.someScope()
	if !s.oneIn(3) {
		s.resume(pick(s, scope, model.Scope{}))
		return
	}
	s.logf("pause %s", scope)
	s.event(func() {
		if resumes := s.resumes; s.daemon.core.Pause(scope) == nil {
			s.daemon.whenSaved(func() {
				if s.resumes == resumes {
					s.paused = append(s.paused, scope)
				}
			})
		}
	})
}

func (s *sim) resume(scope model.Scope) {
	s.logf("resume %s", scope)
	s.resumes++
	s.paused = slices.DeleteFunc(s.paused, func(p model.Scope) bool { return scope.Covers(p.Agent, p.Host) })
	s.event(func() { _ = s.daemon.core.Resume(scope) })
}

func (s *sim) retireWarm() {
	scope := s.someScope()
	s.logf("retire the warm units of %s", scope)
	s.event(func() { s.daemon.core.RetireWarm(scope) })
}
