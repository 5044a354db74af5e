package sched_test

import (
	"reflect"
	"slices"
	"strings"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

func (s *sim) checkLaunch(e sched.Effect) {
	if _, stored := s.disk.units[e.Unit]; !stored || s.executions[model.RunID(e.Unit)] != nil && s.process(e.Unit) != nil {
		s.failf("Kept: unit %d is launched twice, or before it is saved", e.Unit)
	}
	for _, p := range s.machine {
		if p.alive && p.Slot == e.Record.Slot {
			s.failf("units %d and %d have one slot number", p.ID, e.Unit)
		}
		if name := e.Record.Recovers; name != "" && p.alive && (p.Recovers == name || slices.Contains(p.Uses, name)) {
			s.failf("%s is recovered while unit %d is alive", name, p.ID)
		}
	}
	if name := e.Record.Recovers; name != "" {
		if s.seen["recovery"]++; !s.daemon.mustMend[name] {
			s.failf("%s is recovered without need", name)
		}
		return
	}
	urgent := slices.ContainsFunc(e.Members, func(job *model.Job) bool { return job.Urgent })
	for _, c := range s.daemon.configs {
		if a := c.Agent(e.Record.Agent); a != nil && slices.ContainsFunc(a.Placements, func(p *agentconf.Placement) bool {
			return p.Program == e.Program && p.Host == e.Record.Host && p.Fits("", e.Members[0].Attributes) && s.hasRoom(c, a, p, urgent)
		}) {
			if host, _ := c.Host(e.Record.Host); s.alive(func(p *process) bool { return p.Host == host.Name }) >= host.Slots {
				s.seen["urgent slot"]++
			}
			return
		}
	}
	s.failf("Bounded: there is no room for unit %d", e.Unit)
}

func (s *sim) alive(counts func(*process) bool) int {
	return len(filter(s.machine, func(p *process) bool { return p.alive && counts(p) }))
}

// hasRoom counts the processes that really exist against the limits of a placement.
func (s *sim) hasRoom(c *config, a *agentconf.Agent, at *agentconf.Placement, urgent bool) bool {
	host, _ := c.Host(at.Host)
	most := func(p *agentconf.Placement) int { return p.Max }
	if urgent {
		host.Slots, most = host.Slots+host.Urgent, func(p *agentconf.Placement) int { return p.UrgentMax }
	}
	agentMost := 0
	for _, p := range a.Placements {
		if p.Host == at.Host {
			agentMost += most(p)
		}
	}
	ofAgent := func(p *process) bool { return p.Host == at.Host && p.Agent == a.Name }
	return s.alive(func(p *process) bool { return p.Host == at.Host }) < host.Slots && s.alive(ofAgent) < agentMost &&
		s.alive(func(p *process) bool { return ofAgent(p) && p.sameAs(at) }) < most(at)
}

func (p *process) sameAs(at *agentconf.Placement) bool {
	return slices.Equal(p.placement.Attributes, at.Attributes) && slices.Equal(p.placement.Program.Command, at.Program.Command)
}

// placementOf finds the line of a configuration that a launch comes from.
func (s *sim) placementOf(e sched.Effect) *agentconf.Placement {
	for _, c := range s.daemon.configs {
		if a := c.Agent(e.Record.Agent); a != nil {
			if i := slices.IndexFunc(a.Placements, func(p *agentconf.Placement) bool { return p.Program == e.Program }); i >= 0 {
				return a.Placements[i]
			}
		}
	}
	return nil
}

// checkNothingCanStart requires, of a daemon that is up to date, that no job
// waits beside a free slot or an idle unit that it could have.
func (s *sim) checkNothingCanStart() {
	s.seen["settled"]++
	for _, job := range s.disk.unfinished() {
		view, _ := s.daemon.core.Job(job.ID)
		a := s.config.Agent(job.Agent)
		if view.State != model.Waiting || a == nil || len(job.Awaits) > 0 || s.daemon.core.Wake() != 0 && waitsForTime(view.Reason) {
			continue
		}
		l := laneOf(a.Coalesce, &job.Spec)
		for _, at := range a.Placements {
			barred := !at.Fits(job.Host, job.Attributes) ||
				slices.ContainsFunc(s.disk.meta.Paused, func(p model.Scope) bool { return p.Covers(a.Name, at.Host) }) ||
				slices.ContainsFunc(at.Program.Uses, func(name string) bool { return s.daemon.mustMend[name] }) ||
				s.alive(func(p *process) bool {
					return slices.Contains(at.Program.Uses, p.Recovers) || s.holdsKey(p, l, at.Host)
				}) > 0
			if !barred && s.hasRoom(s.config, a, at, job.Urgent) {
				s.failf("Bounded: job %d could start on %s, but: %s", job.ID, at.Host, view.Reason)
			}
		}
	}
}

// holdsKey includes a run that the last daemon saved and never handed out, which
// counts as live until its unit has left.
func (s *sim) holdsKey(p *process, l lane, host string) bool {
	runs := s.daemon.follower(p.ID).runs
	return len(runs) > 0 && p.ledger[len(p.ledger)-1].excludes(l, host) || slices.ContainsFunc(s.disk.unfinished(), func(job *model.Job) bool {
		return slices.Contains(runs, job.Run) && (&execution{unit: p, lane: laneOf(p.Coalesce, &job.Spec)}).excludes(l, host)
	})
}

func waitsForTime(reason string) bool {
	return strings.Contains(reason, " left") || strings.Contains(reason, "launcher is unavailable")
}

// checkQueue looks at the core as a user does, after every event.
func (s *sim) checkQueue() {
	core := s.daemon.core
	cohorts := map[lane]model.RunID{}
	var waiting, running int
	for id := s.lowestOpen(); waiting+running < core.Unfinished(); id++ {
		view, known := core.Job(id)
		switch job := &view.Job; {
		case id > max(s.highestID, s.disk.meta.LastJob)+1000:
			s.failf("the core counts %d unfinished jobs, and knows %d", core.Unfinished(), waiting+running)
		case !known || job.Outcome != nil:
		case view.State == model.Running:
			running++
		case view.Reason == "" || strings.Contains(view.Reason, "about to start"):
			s.failf("Explained: job %d waits, because %q", id, view.Reason)
		default:
			waiting++
			if a := s.config.Agent(job.Agent); a != nil && len(job.Awaits) == 0 {
				l := laneOf(a.Coalesce, &job.Spec)
				if other := cohorts[l]; other != 0 && other != job.Run && l.key != "" {
					s.failf("Fewest: cohorts %d and %d wait with one key", other, job.Run)
				}
				cohorts[l] = job.Run
			}
		}
	}
	if status := core.Status(true); status.Waiting != waiting || status.Running != running {
		s.failf("the status has %d waiting and %d running, not %d and %d", status.Waiting, status.Running, waiting, running)
	}
}

func (s *sim) lowestOpen() (id model.JobID) {
	for id = 1; id <= s.disk.meta.LastJob && !s.daemon.core.Knows(id); {
		id++
	}
	return id
}

// checkAndApply holds what a batch says against what happened, and saves it.
func (s *sim) checkAndApply(batch *model.Batch) {
	again := map[model.JobID]bool{}
	for _, r := range s.daemon.retried {
		again[r.id] = again[r.id] || r.epoch == batch.Epoch
	}
	for _, run := range batch.Runs {
		if _, exists := s.disk.runs[run.ID]; exists {
			s.failf("run %d is recorded twice", run.ID)
		}
	}
	var finished []*model.Job
	for i := range batch.Jobs {
		job := &batch.Jobs[i]
		if old := s.disk.jobs[job.ID].Outcome; old != nil && !again[job.ID] {
			s.failf("True: job %d changes after it has finished", job.ID)
		}
		if s.jobs[job.ID] == nil {
			s.jobs[job.ID] = s.firstSight(job)
		}
		if want := s.jobs[job.ID]; job.Parent == 0 && job.UID != want.uid || !reflect.DeepEqual(job.Spec, want.spec) {
			s.failf("Literal: job %d is saved as %+v", job.ID, job.Spec)
		}
		if job.Outcome != nil {
			finished = append(finished, job)
		}
	}
	s.disk.apply(batch)
	for _, run := range batch.Runs {
		for _, id := range run.Jobs {
			if job := s.jobs[id]; job != nil && !run.Result.Success() && run.Requeued < len(run.Jobs) {
				job.everFailed = true
			}
		}
	}
	for id, retried := range again {
		if job := s.jobs[id]; job != nil && retried {
			job.attempts = nil
		}
	}
	for _, job := range finished {
		s.checkOutcome(job)
	}
	for _, id := range batch.Erased {
		if job := s.jobs[id]; job != nil && (!job.retracted || len(job.attempts) > 0) {
			s.failf("Kept: job %d is erased", id)
		}
		delete(s.jobs, id)
	}
}

// firstSight returns the truth of a job that is saved for the first time.
func (s *sim) firstSight(job *model.Job) *trueJob {
	if job.Parent == 0 {
		return s.unsaved[job.ID]
	}
	s.seen["triggered"]++
	parent := s.executions[job.Parent]
	if parent == nil || parent.result == nil || !parent.result.Success() || !slices.Equal(job.Args, parent.args) ||
		!slices.Contains(parent.unit.Then, job.Agent) || slices.Contains(parent.triggered, job.Agent) {
		s.failf("job %d is not what run %d should trigger", job.ID, job.Parent)
	}
	parent.triggered = append(parent.triggered, job.Agent)
	return &trueJob{spec: job.Spec}
}

func (s *sim) checkOutcome(saved *model.Job) {
	job, result := s.jobs[saved.ID], saved.Outcome.Result
	run := s.disk.runs[saved.Outcome.Record]
	if s.seen[result.Kind.String()]++; run.Result != result || !slices.Contains(run.Jobs, saved.ID) {
		s.failf("Explained: no record reports that job %d %s", saved.ID, result)
	}
	x, ok := s.executions[run.ID], false
	switch {
	case job.retracted:
		ok = !result.Success()
	case result.Kind == coalesce.DependencyFailed:
		ok = slices.ContainsFunc(job.spec.After, func(id model.JobID) bool { return s.jobs[id].everFailed })
	case result.Kind == coalesce.Cancelled:
		ok = s.cancelAsked[saved.ID]
	case result.Kind == coalesce.Lost:
		vanishes := len(filter(job.attempts, func(x *execution) bool { return x.begun && x.result == nil || x.forgotten }))
		ok = s.rebootedRuns[run.ID] && (x == nil || x.forgotten) ||
			x != nil && x.over && x.result == nil && (x.lane.key == "" || vanishes > 3 || s.boot > 0)
	case x == nil || !slices.Contains(job.attempts, x):
		s.failf("Fresh: job %d is answered by run %d, which started without it", saved.ID, run.ID)
	case result.Kind == coalesce.ExecFailed:
		ok = x.unit.launchFault == sched.FalseStart
	case x.result == nil || *x.result != result || run.Output.Size != x.serial:
	case result.Success():
		ok = len(x.triggered) == len(x.unit.Then) && len(saved.Outcome.Triggered) == len(x.unit.Then)
		s.seen["shared run"] += len(x.members) - 1
	default:
		ok = job.failures(true) > x.unit.Retries
	}
	if !ok {
		s.failf("True: job %d %s, by run %d; its attempts were %v", saved.ID, result, run.ID, job.attempts)
	}
}

func (s *sim) checkDrained() {
	for _, job := range s.disk.unfinished() {
		view, _ := s.daemon.core.Job(job.ID)
		s.failf("job %d is left %s: %s", job.ID, view.State, view.Reason)
	}
	if len(s.disk.units) > 0 || len(s.damaged) > 0 || len(s.disk.meta.Marked) > 0 {
		s.failf("units %v and damaged resources %v are left", s.disk.units, s.damaged)
	}
	var submitted uint64
	for _, tally := range s.disk.tallies {
		submitted += tally.Submitted
	}
	if submitted != uint64(len(s.jobs)) {
		s.failf("the tallies count %d jobs, not %d", submitted, len(s.jobs))
	}
	for id := range s.disk.meta.LastJob + 1 {
		if _, stored := s.disk.jobs[id]; s.daemon.core.Knows(id) || stored != (s.jobs[id] != nil) {
			s.failf("job %d is still in memory, or is not on disk", id)
		}
	}
	for id := range s.disk.meta.LastRun + 1 {
		x := s.executions[id]
		if x == nil || !x.begun || x.forgotten {
			continue
		}
		if run, recorded := s.disk.runs[id]; !recorded || x.result != nil && run.Result.Status != x.result.Status {
			s.failf("Explained: the result of run %d is not recorded", id)
		}
	}
}
