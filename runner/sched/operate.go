package sched

import (
	"slices"
	"syscall"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

// Cancel ends the unfinished jobs among ids. It stops each run that is left
// without members, with signal and grace if they are not zero.
func (c *Core) Cancel(ids []model.JobID, signal syscall.Signal, grace time.Duration) {
	var jobs []*job
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		j := c.jobs[id]
		if j == nil || j.Outcome != nil {
			continue
		}
		c.undoStart(j.cohort)
		co := j.cohort
		c.leave(j)
		if co == nil || co.live == nil {
			j.Run = 0
		} else if u := co.live.unit; len(co.members) == 0 && co == u.runs[len(u.runs)-1] { // any earlier one is over
			c.dismiss(u, model.Abandoned, Effect{Action: Stop, Signal: signal, Grace: grace})
		}
		jobs = append(jobs, j)
	}
	c.finishUnrun(jobs, coalesce.Result{Kind: coalesce.Cancelled})
}

// Retract erases jobs that could not be saved, as if they had been refused.
// Their runs cannot have begun, since a run waits for its members to be saved.
// The store drops their receipts.
func (c *Core) Retract(ids []model.JobID) {
	batch := &c.changes.batch
	for _, id := range ids {
		j := c.jobs[id]
		if j == nil {
			continue
		}
		if j.Outcome == nil {
			c.undoStart(j.cohort)
			c.leave(j)
			c.close(j)
		} else {
			c.tally(j.Agent).Jobs[j.Outcome.State()]--
		}
		c.tally(j.Agent).Submitted--
		delete(c.jobs, id)
		delete(c.dependants, id)
		batch.Erased = append(batch.Erased, id)
		c.changes.any = true
	}
	batch.Receipts = nil
	batch.Notices = slices.DeleteFunc(batch.Notices, func(n model.Notice) bool {
		return len(n.Jobs) > 0 && !slices.ContainsFunc(n.Jobs, c.Knows)
	})
}

// Retry puts a failed or cancelled job back in the queue, under its own id and
// with fresh attempts. past must hold the job and its After, unless the core
// Knows them.
func (c *Core) Retry(id model.JobID, past History) model.Admission {
	refuse := func(err *model.Error) model.Admission { return model.Admission{ID: id, Error: err} }
	old := c.lookUp(id, past)
	switch {
	case old == nil:
		return refuse(model.NoSuchJob(id))
	case old.Outcome == nil:
		return refuse(model.Invalid.Errorf("job %d has not finished", id))
	case old.Outcome.Result.Success():
		return refuse(model.Invalid.Errorf("job %d succeeded; submit a new one to run it again", id))
	case c.unfinished >= c.config.MaxQueue:
		return refuse(model.QueueFull.Errorf("the queue is full (max_queue is %d jobs)", c.config.MaxQueue))
	}
	after := old.After
	if old.Joined != 0 { // they succeeded, and may have been pruned since
		after = nil
	}
	awaits, failed, err := c.dependencies(after, past)
	if err != nil {
		return refuse(err)
	}
	if failed != 0 {
		return refuse(model.Invalid.Errorf("job %d runs after job %d, which did not succeed; retry that first", id, failed))
	}
	j := &job{Job: &model.Job{
		Spec: old.Spec, ID: id, Submitted: old.Submitted, UID: old.UID, Parent: old.Parent, Token: old.Token,
		Awaits: awaits, LastRun: old.LastRun, Earlier: old.Earlier, Retried: true,
	}}
	j.AddPastRun(old.Run)
	c.open(j)
	c.touchJob(j)
	joined := c.enqueue(j)
	return model.Admission{ID: id, Run: j.Run, Joined: joined}
}

// Release lets a held job be pruned. past is as for Retry.
func (c *Core) Release(id model.JobID, past History) {
	j := c.jobs[id]
	if j == nil && past[id] != nil && past[id].Hold {
		j = &job{Job: past[id]}
		c.jobs[id] = j
	}
	if j != nil {
		// A copy, because a launch may be reading the Spec.
		released := *j.Job
		released.Hold = false
		j.Job = &released
		c.touchJob(j)
	}
}

// Pause keeps runs in scope from starting. Live runs go on.
func (c *Core) Pause(scope model.Scope) *model.Error {
	if err := c.checkScope(scope); err != nil {
		return err
	}
	if !slices.Contains(c.meta.Paused, scope) {
		c.meta.Paused = append(slices.Clip(c.meta.Paused), scope)
		c.changes.any = true
	}
	return nil
}

// Resume lifts every pause that lies within scope.
func (c *Core) Resume(scope model.Scope) *model.Error {
	rest := slices.DeleteFunc(slices.Clone(c.meta.Paused), func(p model.Scope) bool { return scope.Covers(p.Agent, p.Host) })
	if len(rest) == len(c.meta.Paused) {
		return c.checkScope(scope)
	}
	c.meta.Paused, c.changes.any = rest, true
	return nil
}

// RetireWarm lets the warm units in scope leave once they are idle.
func (c *Core) RetireWarm(scope model.Scope) {
	for _, u := range c.sortedUnits() {
		if u.Warm && scope.Covers(u.Agent, u.Host) {
			c.dismiss(u, model.Retired, Effect{Action: Retire})
		}
	}
}
