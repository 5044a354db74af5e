package sched_test

import (
	"fmt"
	"slices"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// daemon is everything that a crash loses.
type daemon struct {
	core      *sched.Core
	followers []*follower
	configs   []*config // those under which a pending start may have been decided

	batches    []*model.Batch // flushed, and not known to be saved
	saving     bool
	saved      uint64
	replies    []reply
	unanswered []model.JobID
	retried    []retried
	mustMend   map[string]bool // resources that the core has been told are damaged
}

// follower watches a unit. It knows only of the runs that it was handed.
type follower struct {
	unit model.Unit
	runs []model.RunID
}

type reply struct {
	epoch uint64
	send  func()
}

type retried struct {
	id    model.JobID
	epoch uint64
}

func (d *daemon) whenSaved(send func()) { d.replies = append(d.replies, reply{d.core.Epoch(), send}) }

func (d *daemon) follower(id model.UnitID) *follower {
	if i := slices.IndexFunc(d.followers, func(f *follower) bool { return f.unit.ID == id }); i >= 0 {
		return d.followers[i]
	}
	return nil
}

func (s *sim) startDaemon() {
	d := &daemon{configs: []*config{s.config}, mustMend: map[string]bool{}}
	snapshot := s.disk.load()
	for _, name := range snapshot.Meta.Marked {
		d.mustMend[name] = true
	}
	for i := range snapshot.Units {
		unit := &snapshot.Units[i]
		if p := s.process(unit.ID); p != nil && unit.Leaving == model.Staying {
			for _, x := range p.ledger[min(int(unit.Cursor), len(p.ledger)):] {
				if !slices.ContainsFunc(unit.Runs, func(run model.LiveRun) bool { return run.ID == x.run }) {
					unit.Runs = append(unit.Runs, model.LiveRun{ID: x.run, Started: s.now, Unsaved: true})
					s.checkUnsaved(p, unit.Runs)
				}
			}
		}
		f := &follower{unit: *unit}
		for _, run := range unit.Runs {
			f.runs = append(f.runs, run.ID)
		}
		s.logf("found unit %d with runs %v", unit.ID, f.runs)
		d.followers = append(d.followers, f)
	}
	d.core = sched.New(s.config, snapshot, s.now, sched.Options{Boot: fmt.Sprint(s.boot), UnitName: unitName})
	s.daemon = d
	s.event(func() {})
}

// interruptCommit lets a commit that is under way reach the disk, or not.
func (s *sim) interruptCommit() {
	if s.daemon.saving && s.oneIn(2) {
		s.commit()
	}
	s.daemon.saving = false
}

func (s *sim) crash() {
	s.interruptCommit()
	s.logf("the daemon crashes")
	for _, p := range s.machine {
		if x := p.current; x != nil && !x.begun && s.oneIn(2) { // it had not heard of the run
			s.logf("run %d never reaches unit %d", x.run, p.ID)
			if p.die(); p.taken > 0 { // or it records an offer, and gives it back, only under the next daemon
				s.seen["offer given back"]++
				delete(s.executions, x.run)
				p.ledger = p.ledger[:len(p.ledger)-1]
				defer func() { p.ledger = append(p.ledger, x) }()
			}
		}
		p.retiring, p.offers, p.taken = true, nil, 0
	}
	clear(s.unsaved)
	if s.oneIn(6) {
		s.reconfigure()
	}
	s.startDaemon()
}

// event is one turn under the daemon's lock.
func (s *sim) event(do func()) {
	d := s.daemon
	s.recall()
	d.core.Advance(s.now)
	do()
	d.core.Dispatch()
	for _, effect := range d.core.Effects() {
		s.carryOut(effect)
	}
	for _, offer := range d.core.Offers(3) {
		p := s.process(offer.Unit)
		p.offers = append(p.offers, offer)
	}
	for len(d.replies) > 0 && d.replies[0].epoch <= d.saved {
		d.replies[0].send()
		d.replies = d.replies[1:]
	}
	if !d.core.Blocked() {
		d.configs = d.configs[len(d.configs)-1:]
	}
	s.checkQueue()
}

func (s *sim) recall() {
	offered := filter(s.machine, func(p *process) bool { return len(p.offers) > 0 })
	for _, p := range offered {
		s.daemon.core.Recalled(p.ID, p.taken)
	}
	for _, p := range offered {
		f := s.daemon.follower(p.ID)
		for _, offer := range p.offers[:p.taken] {
			s.daemon.core.RunEnded(p.ID, f.runs[0], s.readLedger(p, f.runs[0], false))
			f.runs = append(f.runs[1:], offer.Run)
		}
		p.offers, p.taken = nil, 0
	}
}

func (s *sim) carryOut(e sched.Effect) {
	s.logf("%s unit %d, run %d %q %s %s", [...]string{"launch", "assign", "retire", "stop"}[e.Action], e.Unit, e.Run, e.Args, e.Record.Agent, e.Record.Host)
	d, p := s.daemon, s.process(e.Unit)
	switch {
	case e.Action == sched.Launch:
		s.checkLaunch(e)
		p = &process{Unit: e.Record, placement: s.placementOf(e), alive: true, launchFault: sched.NotBegun}
		s.machine, d.followers = append(s.machine, p), append(d.followers, &follower{unit: e.Record})
	case d.follower(e.Unit) == nil:
		s.failf("an effect names unit %d, which was never launched, or is gone", e.Unit)
	case p == nil: // the last daemon never launched it
		return
	case e.Action == sched.Retire:
		p.retiring = true
		return
	case e.Action == sched.Stop:
		s.checkStop(p)
		p.stopping = true
		return
	}
	x, f := s.handOut(p, e), d.follower(e.Unit)
	p.ledger, f.runs = append(p.ledger, x), append(f.runs, e.Run)
	if x.over = !p.alive || p.retiring || p.stopping; !x.over {
		p.current = x
	}
}

func (s *sim) stepCommitter() {
	d := s.daemon
	if !d.saving {
		if batch := d.core.Flush(); batch != nil {
			s.logf("flush %d", batch.Epoch)
			d.batches = append(d.batches, batch)
		}
		d.saving = len(d.batches) > 0
		return
	}
	s.commit()
	s.event(func() {
		for _, batch := range d.batches {
			d.core.Saved(batch)
			d.saved = batch.Epoch
		}
		d.batches, d.saving = nil, false
	})
}

func (s *sim) commit() {
	s.logf("commit")
	for _, batch := range s.daemon.batches {
		s.checkAndApply(batch)
	}
	for id, job := range s.jobs {
		if job.retracted {
			s.failf("Kept: job %d is on disk, though it was refused", id)
		}
	}
	s.machine = filter(s.machine, func(p *process) bool {
		_, stored := s.disk.units[p.ID]
		if p.alive && !stored {
			s.failf("Bounded: unit %d is alive, and the store has forgotten it", p.ID)
		}
		return stored
	})
}

func (s *sim) failCommit() {
	d := s.daemon
	if !d.saving {
		return
	}
	s.logf("the commit fails; retract %v", d.unanswered)
	s.event(func() {
		d.core.Retract(d.unanswered)
		for _, id := range d.unanswered {
			s.unsaved[id].retracted = true
			s.seen["retracted"]++
		}
		d.unanswered, d.saving = nil, false
	})
}

func (s *sim) hasNews(f *follower) bool {
	p := s.process(f.unit.ID)
	return p == nil || !p.alive || len(f.runs) > 0 && slices.ContainsFunc(p.ledger, func(x *execution) bool {
		return x.run == f.runs[0] && x.result != nil
	})
}

// collect reports one thing that a follower can see in its ledger.
func (s *sim) collect() {
	d := s.daemon
	among := filter(d.followers, s.hasNews)
	if len(among) == 0 {
		return
	}
	f := pick(s, among...)
	if p := s.process(f.unit.ID); p != nil && p.taken > 0 {
		s.event(func() {})
		return
	}
	p, rebooted := s.process(f.unit.ID), f.unit.Boot != fmt.Sprint(s.boot)
	if len(f.runs) == 0 {
		crashed := f.unit.Warm && (rebooted || p != nil && p.crashed)
		s.logf("report unit %d gone (crashed: %t)", f.unit.ID, crashed)
		d.followers = filter(d.followers, func(other *follower) bool { return other != f })
		s.event(func() {
			d.core.UnitGone(f.unit.ID, crashed)
			s.noteReport(f.unit, crashed, false)
		})
		return
	}
	run := f.runs[0]
	f.runs = f.runs[1:]
	report := s.readLedger(p, run, rebooted)
	s.logf("report run %d: fate %d, %s", run, report.Fate, report.Result)
	s.event(func() {
		d.core.RunEnded(f.unit.ID, run, report)
		_, signaled := report.Result.Signal()
		s.noteReport(f.unit, signaled || report.Fate == sched.Vanished || report.Fate == sched.Shutdown, report.Result.Success())
	})
}

func (s *sim) readLedger(p *process, run model.RunID, rebooted bool) sched.Report {
	report := sched.Report{Fate: sched.NotBegun}
	if rebooted {
		report.Fate = sched.Vanished
		s.rebootedRuns[run] = true
	}
	if p == nil {
		return report
	}
	at := slices.IndexFunc(p.ledger, func(x *execution) bool { return x.run == run })
	if at < 0 {
		return report
	}
	report.Cursor = int64(at + 1)
	switch x := p.ledger[at]; {
	case x.result != nil && !x.forgotten:
		report.Fate, report.Result, report.Output = sched.Ended, *x.result, model.Output{Size: x.serial}
	case rebooted:
	case x.shutDown:
		report.Fate = sched.Shutdown
	case x.begun:
		report.Fate = sched.Vanished
	case p.launchFault != sched.NotBegun:
		report.Fate, report.Result = p.launchFault, coalesce.Result{Kind: coalesce.ExecFailed, Detail: "no supervisor"}
	}
	return report
}
