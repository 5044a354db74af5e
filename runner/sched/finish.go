package sched

import (
	"fmt"
	"slices"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/recovery"
)

// Fate says what became of a run.
type Fate uint8

// The fates. The command may have started only in the first three.
const (
	Ended      Fate = iota // Result is what the supervisor recorded
	Vanished               // it left no result
	Shutdown               // the system stopped it on the way down
	NotBegun               // through no fault of its own
	Deferred               // the launcher is out of order; Result.Detail says how
	FalseStart             // its supervisor did not come up; Result is for when that lasts
)

// Report is the end of a run.
type Report struct {
	Fate           Fate
	Result         coalesce.Result
	Started, Ended model.Time // 0 if unknown
	Usage          model.Usage
	Output         model.Output
	Cursor         int64 // where the run's records end in the unit's ledger
}

const (
	maxVanishes    = 3
	maxFalseStarts = 2
	deferDelay     = 500 * time.Millisecond
	maxBackoff     = time.Hour

	// A warm agent that dies more often in a row waits before each new process.
	freeDeaths   = 3
	deathBackoff = 100 * time.Millisecond
	maxDeathWait = 30 * time.Second
)

// RunEnded reports the end of a unit's run.
func (c *Core) RunEnded(id model.UnitID, run model.RunID, report Report) {
	u := c.units[id]
	if u == nil || len(u.runs) == 0 || u.runs[0].id != run {
		return
	}
	co := u.runs[0]
	u.runs, u.Cursor = u.runs[1:], max(u.Cursor, report.Cursor)
	c.touchUnit(u)
	c.table.Finish(co.lane, co)
	if co.live.pending {
		c.forgetStart(run)
		u.undone = c.changes.epoch
	}
	members := co.sortedMembers()
	co.summarise()
	for _, j := range members {
		j.cohort = nil
	}

	began := report.Fate <= Shutdown
	if report.Fate == Vanished || report.Fate == Shutdown || began && recovery.Unclean(report.Result) {
		c.markResources(u)
	}
	if u.Recovers != "" && report.Fate != NotBegun {
		c.recoverEnded(u, run, report.Fate == Ended && report.Result.Success())
	}
	c.settle(u, co, members, report)
	if next := c.table.Accumulating(co.lane); next != nil {
		c.place(next)
	}
	switch {
	case u.Warm && co.live.pending && report.Fate == NotBegun:
		c.setIdle(u, u.Leaving == model.Staying)
	case u.Warm:
		c.afterWarmRun(u, report)
	case u.placement != nil && began:
		u.placement.brief = report.Fate == Ended && report.Ended.Sub(report.Started) < briefRun
	}
}

// forgetStart drops the effect of a run that ended before it was handed out.
func (c *Core) forgetStart(run model.RunID) {
	pending := &c.changes
	pending.effects = slices.DeleteFunc(pending.effects, func(e Effect) bool { return e.Run == run })
	pending.batch.Notices = slices.DeleteFunc(pending.batch.Notices, func(n model.Notice) bool {
		return n.Event == model.EventStarted && n.Run == run
	})
}

// settle finishes or requeues each member, and records the run.
func (c *Core) settle(u *unit, co *cohort, members []*job, report Report) {
	record := model.Run{
		ID: co.id, Agent: u.Agent, Host: u.Host, Unit: u.Name, Recovers: u.Recovers, Jobs: idsOf(members),
		Result: report.Result, Usage: report.Usage, Output: report.Output, Started: report.Started, Ended: report.Ended,
	}
	if record.Started == 0 {
		record.Started = co.live.started
	}
	if record.Ended == 0 {
		record.Ended = c.now
	}
	if co.newest != nil {
		record.Waited = max(record.Started.Sub(co.firstJoin), 0)
	}
	if u.Leaving == model.ForRecovery && record.Result.Kind == coalesce.Cancelled {
		record.Result.Detail = "stopped so that a resource can be recovered"
	}
	if report.Fate == Deferred {
		c.deferred = report.Result.Detail
	}

	var done []*job
	for _, j := range members {
		delay, again := c.another(j, u, co, report)
		if !again {
			done = append(done, j)
			continue
		}
		record.Requeued++
		if j.NotBefore = 0; delay > 0 {
			j.NotBefore = c.now.Add(delay)
		}
		if report.Fate <= Shutdown {
			j.AddPastRun(co.id)
		}
		c.touchJob(j)
		c.account(j.Agent).requeue(j)
		c.join(j, 0)
	}
	if report.Fate > Shutdown && len(done) == 0 && (u.Recovers == "" || report.Fate != FalseStart) {
		return // nothing ran, so there is nothing to tell
	}
	if record.Requeued > 0 && (report.Fate == Vanished || report.Fate == Shutdown) {
		c.notice(model.Notice{
			Event: model.EventRecovered, Agent: u.Agent, Host: u.Host, Unit: u.Name, Run: co.id, Jobs: record.Jobs,
			Text: "vanished, and its jobs wait for another run",
		})
	}

	outcome := &model.Outcome{At: record.Ended, Result: record.Result, Record: co.id}
	if record.Result.Success() && len(done) > 0 {
		outcome.Triggered = c.trigger(u, co)
	}
	c.changes.batch.Runs = append(c.changes.batch.Runs, record)
	tally := c.tally(u.Agent)
	tally.Runs[record.Result.Kind]++
	tally.Collapsed += uint64(max(len(done)-1, 0))
	tally.Waited.Observe(record.Waited)
	tally.Ran.Observe(record.Ended.Sub(record.Started))
	for _, j := range done {
		c.finish(j, outcome)
	}
	c.wakeDependants(done)
}

// another decides whether a member gets another run, and spends its attempt.
func (c *Core) another(j *job, u *unit, co *cohort, report Report) (delay time.Duration, again bool) {
	repeatable := co.lane.Key != coalesce.Key{}
	result := report.Result
	switch {
	case report.Fate == NotBegun:
		return 0, true
	case report.Fate == Deferred:
		return deferDelay, true
	case report.Fate == FalseStart && j.FalseStarts < maxFalseStarts:
		j.FalseStarts++
		return 0, true
	case report.Fate == Ended && u.Leaving == model.ForRecovery && result.Kind == coalesce.Cancelled:
		return 0, true
	case report.Fate == Shutdown, report.Fate == Vanished && u.Leaving == model.ForRecovery:
		return 0, repeatable
	case report.Fate == Vanished:
		j.Vanishes++
		return 0, repeatable && j.Vanishes <= maxVanishes
	case result.Success() || result.Kind == coalesce.Cancelled:
		return 0, false
	}
	j.Failures++
	return recovery.Backoff(u.Backoff, maxBackoff, int(j.Failures)), int(j.Failures) <= u.Retries
}

// trigger submits the jobs that a successful run's then calls for.
func (c *Core) trigger(u *unit, co *cohort) (ids []model.JobID) {
	for _, name := range u.Then {
		j := c.create(&model.Job{
			Spec:   model.Spec{Agent: name, Args: co.live.args, Priority: co.priority, Urgent: co.urgent},
			Parent: co.id, UID: co.newest.UID,
		})
		c.enqueue(j)
		ids = append(ids, j.ID)
	}
	return ids
}

func (c *Core) afterWarmRun(u *unit, report Report) {
	answered := report.Fate == Ended && !report.Result.Unanswered && report.Result.Kind == coalesce.Exited
	if a := c.agents[u.Agent]; a != nil && answered {
		a.deaths, a.holdUntil = 0, 0
	} else if a != nil && report.Fate != NotBegun && report.Fate != Deferred && u.Leaving <= model.Retired {
		if a.deaths++; a.deaths > freeDeaths {
			a.holdUntil = c.now.Add(recovery.Backoff(deathBackoff, maxDeathWait, a.deaths-freeDeaths))
		}
	}
	if !answered {
		c.dismiss(u, model.Retired, Effect{Action: Retire})
	}
	if u.Leaving != model.Staying {
		return
	}
	if u.turnEnds == 0 {
		// A turn of ten times the start-up keeps the cost of switching near a tenth.
		u.turnEnds = c.now.Add(min(max(10*c.now.Sub(u.launched), time.Second), time.Minute))
	}
	if u.slow = report.Ended.Sub(report.Started) >= offerLife; len(u.runs) == 0 {
		u.misses++
		c.setIdle(u, true)
	}
}

func (c *Core) finish(j *job, outcome *model.Outcome) {
	j.Outcome, j.Awaits = outcome, nil
	c.touchJob(j)
	c.close(j)
	c.tally(j.Agent).Jobs[outcome.State()]++
}

// finishUnrun ends jobs that no run answers, and then those that await them.
func (c *Core) finishUnrun(jobs []*job, result coalesce.Result) {
	c.recordUnrun(jobs, result)
	c.wakeDependants(jobs)
}

func (c *Core) recordUnrun(jobs []*job, result coalesce.Result) {
	for len(jobs) > 0 {
		agent := jobs[0].Agent
		same := slices.IndexFunc(jobs, func(j *job) bool { return j.Agent != agent })
		if same < 0 {
			same = len(jobs)
		}
		outcome := &model.Outcome{At: c.now, Result: result, Record: c.nextRun()}
		c.changes.batch.Runs = append(c.changes.batch.Runs, model.Run{
			ID: outcome.Record, Agent: agent, Jobs: idsOf(jobs[:same]), Result: result, Ended: c.now,
		})
		for _, j := range jobs[:same] {
			c.finish(j, outcome)
		}
		jobs = jobs[same:]
	}
}

// wakeDependants acts on the jobs that await some that have just finished.
func (c *Core) wakeDependants(finished []*job) {
	if len(c.dependants) == 0 {
		return
	}
	for todo := slices.Clone(finished); len(todo) > 0; todo = todo[1:] {
		done := todo[0]
		var doomed []*job
		for _, j := range c.dependants[done.ID] {
			at, awaited := slices.BinarySearch(j.Awaits, done.ID)
			switch {
			case !awaited || c.jobs[j.ID] != j:
			case done.Outcome.Result.Success():
				j.Awaits = without(j.Awaits, at)
				c.touchJob(j)
				if len(j.Awaits) == 0 {
					c.enqueue(j)
				}
			default:
				doomed = append(doomed, j)
			}
		}
		delete(c.dependants, done.ID)
		if len(doomed) > 0 {
			c.recordUnrun(doomed, dependencyFailed(done.ID))
			todo = append(todo, doomed...)
		}
	}
}

// without leaves ids as they are, since a batch may share them. Jobs mostly
// finish in order, and then it copies nothing.
func without(ids []model.JobID, at int) []model.JobID {
	if at == 0 {
		return ids[1:]
	}
	return slices.Concat(ids[:at], ids[at+1:])
}

func dependencyFailed(id model.JobID) coalesce.Result {
	return coalesce.Result{Kind: coalesce.DependencyFailed, Detail: fmt.Sprintf("job %d did not succeed", id)}
}
