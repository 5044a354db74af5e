package sched_test

import (
	"fmt"
	"slices"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// truth is the simulation's own record, which no crash erases.
type truth struct {
	submissions  uint32 // travels as the UID, to tell apart the jobs that were given one id
	serial       int64  // travels as the size of the output, to tell executions apart
	unsaved      map[model.JobID]*trueJob
	jobs         map[model.JobID]*trueJob // those that have reached the disk
	executions   map[model.RunID]*execution
	rebootedRuns map[model.RunID]bool // reported as vanished for want of a ledger
	cancelAsked  map[model.JobID]bool
	damaged      map[string]bool
	paused       []model.Scope // answered, and not resumed
	resumes      int
	highestID    model.JobID
}

func newTruth() truth {
	return truth{
		unsaved: map[model.JobID]*trueJob{}, jobs: map[model.JobID]*trueJob{}, executions: map[model.RunID]*execution{},
		rebootedRuns: map[model.RunID]bool{}, cancelAsked: map[model.JobID]bool{}, damaged: map[string]bool{},
	}
}

type trueJob struct {
	spec       model.Spec
	uid        uint32
	retracted  bool
	everFailed bool
	attempts   []*execution // since it was submitted or retried
}

// execution is a run that was handed to a unit.
type execution struct {
	run       model.RunID
	serial    int64
	unit      *process
	args      []string
	members   []model.JobID // as the store had them at that moment
	lane      lane
	triggered []string

	begun, over bool
	result      *coalesce.Result
	shutDown    bool
	forgotten   bool // a power cut took its result, if it had one, before that was saved
	forRecovery bool // it was live while a resource of its own was known to be damaged
}

// lane is the design's definition of duplicates. A job without a key has none.
type lane struct{ key, selector string }

func laneOf(mode coalesce.Mode, spec *model.Spec) lane {
	l := lane{key: spec.Agent, selector: spec.Host}
	for _, attribute := range spec.Attributes {
		l.selector += " " + attribute
	}
	switch {
	case mode == coalesce.Never || spec.Alone:
		l.key = ""
	case mode == coalesce.ByAgent:
	case spec.Key != "":
		l.key += " key " + spec.Key
	default:
		l.key += " args"
		for _, arg := range spec.Args {
			l.key += "\x00" + arg
		}
	}
	return l
}

// excludes reports whether the execution keeps a lane from running on a host.
func (x *execution) excludes(l lane, host string) bool {
	return x != nil && l.key != "" && x.lane.key == l.key && (x.lane.selector == l.selector || x.unit.Host == host)
}

func (s *sim) accept(id model.JobID, spec model.Spec) *trueJob {
	if s.jobs[id] != nil || s.unsaved[id] != nil {
		s.failf("job id %d is given out twice", id)
	}
	if id <= s.highestID { // harmless: the first was never answered, nor saved
		s.seen["reused id"]++
	}
	s.highestID = max(s.highestID, id)
	s.unsaved[id] = &trueJob{spec: spec, uid: s.submissions}
	return s.unsaved[id]
}

func (s *sim) damage(p *process) {
	for _, name := range p.Uses {
		s.damaged[name] = true
	}
}

// noteReport follows what the core has been told about resources.
func (s *sim) noteReport(unit model.Unit, unclean, succeeded bool) {
	if succeeded {
		delete(s.daemon.mustMend, unit.Recovers)
	}
	if !unclean {
		return
	}
	for _, name := range unit.Uses {
		s.daemon.mustMend[name] = true
		for _, p := range s.machine {
			if p.ID != unit.ID && slices.Contains(p.Uses, name) && len(p.ledger) > 0 {
				p.ledger[len(p.ledger)-1].forRecovery = true
			}
		}
	}
}

// handOut checks and records that a unit is given a run.
func (s *sim) handOut(p *process, e sched.Effect) *execution {
	s.serial++
	x := &execution{run: e.Run, serial: s.serial, unit: p, args: e.Args}
	if earlier := s.executions[e.Run]; earlier != nil {
		if !earlier.forgotten || earlier.lane.key == "" {
			s.failf("Kept: run %d is started twice", e.Run)
		}
		s.seen["forgotten run"]++
	}
	s.executions[e.Run] = x
	if p.current != nil {
		s.failf("unit %d is given run %d while it has run %d", p.ID, e.Run, p.current.run)
	}
	if !slices.ContainsFunc(s.disk.units[p.ID].Runs, func(run model.LiveRun) bool { return run.ID == e.Run }) {
		s.seen["eager assign"]++
	}
	if p.Recovers != "" {
		return x
	}

	members := filter(s.disk.unfinished(), func(job *model.Job) bool { return job.Run == e.Run })
	if len(members) == 0 {
		s.failf("Kept: run %d starts, and no job of it is on disk", e.Run)
	}
	newest := &s.jobs[members[len(members)-1].ID].spec
	x.lane = laneOf(p.Coalesce, newest)
	want := newest.Args
	if p.Coalesce == coalesce.ByAgent && !newest.Alone {
		want = nil
	}
	if !slices.Equal(e.Args, want) {
		s.failf("Literal: run %d gets %q, not %q", e.Run, e.Args, want)
	}
	for _, job := range members {
		s.checkMember(x, job.ID, len(members))
		x.members = append(x.members, job.ID)
		s.jobs[job.ID].attempts = append(s.jobs[job.ID].attempts, x)
	}
	if e.Action == sched.Launch && !slices.EqualFunc(e.Members, members, func(a, b *model.Job) bool { return a.ID == b.ID }) {
		s.failf("run %d is told of other triggers than jobs %v", e.Run, x.members)
	}
	s.checkAdmissible(x)
	return x
}

func (s *sim) checkMember(x *execution, id model.JobID, among int) {
	job := s.jobs[id]
	if l := laneOf(x.unit.Coalesce, &job.spec); l != x.lane || l.key == "" && among > 1 || job.spec.Agent != x.unit.Agent {
		s.failf("job %d is in run %d, whose jobs are not its duplicates", id, x.run)
	}
	if job.spec.Host != "" && job.spec.Host != x.unit.Host {
		s.failf("job %d runs on host %s", id, x.unit.Host)
	}
	for _, after := range job.spec.After {
		if outcome := s.disk.jobs[after].Outcome; outcome == nil || !outcome.Result.Success() {
			s.failf("job %d runs, and job %d has not succeeded", id, after)
		}
	}
	if len(job.attempts) == 0 {
		return
	}
	last, why := job.attempts[len(job.attempts)-1], ""
	switch {
	case !last.over:
		why = "is still live"
	case !last.begun:
	case last.result == nil || last.forgotten:
		if last.lane.key == "" {
			why = "vanished, and is not safe to repeat"
		}
	case last.result.Success():
		why = "succeeded"
	case last.result.Kind == coalesce.Cancelled:
		if !last.forRecovery {
			why = "was cancelled"
		}
	case job.failures(false) > last.unit.Retries:
		why = "was its last attempt"
	}
	if why != "" {
		s.failf("Kept: job %d runs again in run %d, though run %d %s", id, x.run, last.run, why)
	}
}

// failures counts the attempts that the job has spent. A false start may be one.
func (job *trueJob) failures(orFalseStarts bool) int {
	return len(filter(job.attempts, func(x *execution) bool {
		return orFalseStarts && x.unit.launchFault == sched.FalseStart ||
			x.result != nil && !x.forgotten && !x.result.Success() && x.result.Kind != coalesce.Cancelled
	}))
}

func (s *sim) checkAdmissible(x *execution) {
	for _, p := range s.machine {
		if p.current.excludes(x.lane, x.unit.Host) {
			s.failf("Fewest: run %d starts while run %d of its key is live", x.run, p.current.run)
		}
		if p.alive && slices.Contains(x.unit.Uses, p.Recovers) {
			s.failf("run %d starts while %s is being recovered", x.run, p.Recovers)
		}
	}
	for _, name := range x.unit.Uses {
		if s.daemon.mustMend[name] || s.usedBeforeReboot(name) {
			s.failf("run %d starts while %s needs recovery", x.run, name)
		}
	}
	for _, scope := range s.paused {
		if scope.Covers(x.unit.Agent, x.unit.Host) {
			s.failf("run %d starts while %s is paused", x.run, scope)
		}
	}
}

func (s *sim) usedBeforeReboot(name string) bool {
	return slices.ContainsFunc(s.daemon.followers, func(f *follower) bool {
		return f.unit.Boot != fmt.Sprint(s.boot) && slices.Contains(f.unit.Uses, name)
	})
}

// checkUnsaved requires that the store names no run that a ledger skips, so that
// the daemon can read the two in step.
func (s *sim) checkUnsaved(p *process, runs []model.LiveRun) {
	s.seen["unsaved run"]++
	for _, run := range runs {
		if !slices.ContainsFunc(p.ledger, func(x *execution) bool { return x.run == run.ID }) {
			s.failf("the store has run %d in unit %d, whose ledger skips it", run.ID, p.ID)
		}
	}
}

// checkStop allows a stop only for recovery, or if nobody wants the run.
func (s *sim) checkStop(p *process) {
	if p.current == nil || slices.ContainsFunc(p.Uses, func(name string) bool { return s.daemon.mustMend[name] }) {
		return
	}
	for _, id := range p.current.members {
		if !s.cancelAsked[id] {
			s.failf("Kept: run %d is stopped, and job %d still wants it", p.current.run, id)
		}
	}
}

func (x *execution) String() string { return fmt.Sprint("run ", x.run) }
