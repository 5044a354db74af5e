package sched_test

import (
	"maps"
	"slices"
	"syscall"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// disk is the fake store.
type disk struct {
	meta    model.Meta
	jobs    map[model.JobID]model.Job
	units   map[model.UnitID]model.Unit
	runs    map[model.RunID]model.Run
	tallies map[string]model.Tally
}

func newDisk() disk {
	return disk{
		jobs: map[model.JobID]model.Job{}, units: map[model.UnitID]model.Unit{},
		runs: map[model.RunID]model.Run{}, tallies: map[string]model.Tally{},
	}
}

func (d *disk) apply(batch *model.Batch) {
	d.meta = batch.Meta
	for _, job := range batch.Jobs {
		d.jobs[job.ID] = job
	}
	for _, id := range batch.Erased {
		delete(d.jobs, id)
	}
	for _, unit := range batch.Units {
		d.units[unit.ID] = unit
	}
	for _, id := range batch.GoneUnits {
		delete(d.units, id)
	}
	for _, run := range batch.Runs {
		d.runs[run.ID] = run
	}
	for _, tally := range batch.Tallies {
		d.tallies[tally.Agent] = tally
	}
}

func (d *disk) unfinished() (jobs []*model.Job) {
	for id := range d.meta.LastJob + 1 {
		if job, ok := d.jobs[id]; ok && job.Outcome == nil {
			copied := job
			jobs = append(jobs, &copied)
		}
	}
	return jobs
}

func (d *disk) load() model.Snapshot {
	snapshot := model.Snapshot{Meta: d.meta, Jobs: d.unfinished(), Tallies: slices.Collect(maps.Values(d.tallies))}
	for _, id := range slices.Sorted(maps.Keys(d.units)) {
		unit := d.units[id]
		unit.Runs = slices.Clone(unit.Runs)
		snapshot.Units = append(snapshot.Units, unit)
	}
	return snapshot
}

// process is a fake supervisor, with its ledger.
type process struct {
	model.Unit
	ledger    []*execution // a cursor is an index into it
	current   *execution   // in hand
	alive     bool
	placement *agentconf.Placement
	offers    []sched.Offer
	taken     int

	retiring, stopping, crashed bool
	launchFault                 sched.Fate // why it never began, if it did not
}

// busy reports whether the process does anything by itself.
func (p *process) busy() bool {
	return p.alive && (p.current != nil || !p.Warm || p.retiring || p.stopping)
}

func (p *process) die() {
	if p.current != nil {
		p.current.over = true
	}
	p.alive, p.current = false, nil
}

func (s *sim) process(id model.UnitID) *process {
	if i := slices.IndexFunc(s.machine, func(p *process) bool { return p.ID == id }); i >= 0 {
		return s.machine[i]
	}
	return nil
}

func (s *sim) someProcess(wanted func(*process) bool) *process {
	if among := filter(s.machine, wanted); len(among) > 0 {
		return pick(s, among...)
	}
	return nil
}

func filter[T any](all []T, wanted func(T) bool) (some []T) {
	for _, item := range all {
		if wanted(item) {
			some = append(some, item)
		}
	}
	return some
}

func (s *sim) stepProcess() {
	p := s.someProcess((*process).busy)
	if p == nil {
		return
	}
	switch x := p.current; {
	case x == nil:
		s.logf("unit %d leaves", p.ID)
		p.die()
	case !x.begun && (s.mishap(8) || s.faults && s.falseStarted(x) && s.oneIn(2)):
		if len(p.ledger) == 1 {
			p.launchFault = pick(s, sched.NotBegun, sched.Deferred, sched.FalseStart, sched.FalseStart)
		}
		s.logf("unit %d does not begin run %d (fate %d)", p.ID, x.run, p.launchFault)
		p.die()
	case !x.begun:
		s.logf("run %d begins", x.run)
		x.begun = true
	case p.stopping && !s.oneIn(4):
		result := killed(syscall.SIGTERM)
		result.Kind = coalesce.Cancelled
		s.end(p, result)
	case s.mishap(4):
		result := pick(s, exited(1+s.IntN(200)), exited(1), killed(syscall.SIGSEGV))
		result.Unanswered = p.Warm && result.Kind == coalesce.Exited
		s.end(p, result)
	default:
		s.end(p, exited(0))
	}
}

// falseStarted reports whether a member's supervisor has failed to come up before.
func (s *sim) falseStarted(x *execution) bool {
	return slices.ContainsFunc(x.members, func(id model.JobID) bool { return s.disk.jobs[id].FalseStarts > 0 })
}

func (s *sim) end(p *process, result coalesce.Result) {
	x := p.current
	s.logf("run %d %s", x.run, result)
	x.result, x.over, p.current = &result, true, nil
	p.retiring = p.retiring || !result.Success()
	if _, signaled := result.Signal(); signaled {
		s.damage(p)
		p.crashed = p.Warm
	}
	if p.Recovers != "" && result.Success() {
		delete(s.damaged, p.Recovers)
	}
	if p.taken < len(p.offers) && !p.retiring && !p.stopping && !s.oneIn(10) {
		offer := p.offers[p.taken]
		s.logf("unit %d takes run %d", p.ID, offer.Run)
		s.seen["offer taken"]++
		p.current = s.handOut(p, sched.Effect{Action: sched.Assign, Unit: p.ID, Run: offer.Run, Args: offer.Args})
		p.ledger, p.taken = append(p.ledger, p.current), p.taken+1
	}
}

// harmProcess kills a supervisor, or lets an idle agent leave by itself.
func (s *sim) harmProcess() {
	p := s.someProcess(func(p *process) bool { return p.alive })
	if p == nil {
		return
	}
	switch x := p.current; {
	case x == nil && p.Warm && s.oneIn(2):
		s.logf("the agent of unit %d leaves", p.ID)
		p.retiring = true
		if s.oneIn(2) && s.daemon.follower(p.ID) != nil {
			s.event(func() { s.daemon.core.UnitLeaving(p.ID) })
		}
		return
	case x == nil && p.Warm, x != nil && x.begun:
		s.damage(p)
		p.crashed = p.Warm
		if x != nil {
			x.shutDown = s.oneIn(4)
		}
	}
	s.logf("unit %d is killed", p.ID)
	p.die()
}

// cutPower ends every process, and loses any tail of every ledger.
func (s *sim) cutPower() {
	s.interruptCommit()
	s.logf("power cut")
	s.boot++
	for _, p := range s.machine {
		if p.alive && (p.Warm || p.current != nil && p.current.begun) {
			s.damage(p)
		}
		p.die()
		kept := s.IntN(2*len(p.ledger) + 1) // each run has two halves: its assignment and its result
		for _, x := range p.ledger[kept/2:] {
			if _, saved := s.disk.runs[x.run]; !saved {
				x.forgotten = true
			}
		}
		p.ledger = p.ledger[:(kept+1)/2]
	}
	s.crash()
}
