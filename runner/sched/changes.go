package sched

import (
	"slices"
	"syscall"
	"time"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/model"
)

// changes collects what the next Flush returns.
type changes struct {
	epoch uint64 // of the batch being collected
	saved uint64 // the newest epoch on disk
	any   bool

	jobs     []*job
	units    []*unit
	accounts []*account
	batch    model.Batch
	effects  []Effect
}

// Action is the kind of an Effect.
type Action uint8

// The actions.
const (
	Launch Action = iota // start the unit, with its first run
	Assign               // give an idle warm unit a run
	Retire               // let a warm unit finish its work and leave
	Stop                 // end the unit's processes
)

// Effect is something for the caller to do.
type Effect struct {
	Action Action
	Unit   model.UnitID

	// For Launch and Assign.
	Run  model.RunID
	Args []string

	// For Launch. Only the Spec and ID of Members may be read.
	Record    model.Unit
	Program   *agentconf.Program
	Members   []*model.Job
	MaxOutput int64

	// For Stop; zero values mean SIGTERM and the agent's own grace.
	Signal syscall.Signal
	Grace  time.Duration

	needs uint64 // the epoch that must be saved first
}

func (c *Core) touchJob(j *job) {
	c.changes.any = true
	if j.epoch != c.changes.epoch {
		j.epoch = c.changes.epoch
		c.changes.jobs = append(c.changes.jobs, j)
	}
}

func (c *Core) touchUnit(u *unit) {
	c.changes.any = true
	if u.epoch != c.changes.epoch {
		u.epoch = c.changes.epoch
		c.changes.units = append(c.changes.units, u)
	}
}

// tally returns an agent's counters, for changing.
func (c *Core) tally(agent string) *model.Tally {
	a := c.account(agent)
	if !a.changed {
		a.changed = true
		c.changes.accounts = append(c.changes.accounts, a)
	}
	return &a.Tally
}

func (c *Core) notice(n model.Notice) {
	c.changes.any = true
	c.changes.batch.Notices = append(c.changes.batch.Notices, n)
}

// afterSave queues an effect for when everything up to now is on disk.
func (c *Core) afterSave(e Effect) {
	e.needs = c.changes.epoch
	c.changes.any = true
	c.changes.effects = append(c.changes.effects, e)
}

// atOnce queues an effect that is safe even if no further change is saved.
func (c *Core) atOnce(e Effect) { c.changes.effects = append(c.changes.effects, e) }

// Epoch returns the batch that must be saved for the present state to be on disk.
func (c *Core) Epoch() uint64 {
	if c.changes.any {
		return c.changes.epoch
	}
	return c.changes.epoch - 1
}

// Blocked reports whether an effect is waiting for a batch to be saved.
func (c *Core) Blocked() bool { return len(c.changes.effects) > 0 }

// Flush returns the changes since the last Flush, or nil if there are none.
// Batches must be saved in order. After a failure, save the failed ones and
// the next together.
func (c *Core) Flush() *model.Batch {
	pending := &c.changes
	if !pending.any {
		return nil
	}
	c.meta.Clock = c.now
	batch := pending.batch
	batch.Epoch, batch.Meta = pending.epoch, c.meta
	batch.Jobs = make([]model.Job, 0, len(pending.jobs))
	for _, j := range pending.jobs {
		if c.jobs[j.ID] == j {
			batch.Jobs = append(batch.Jobs, *j.Job)
		}
	}
	for _, u := range pending.units {
		if c.units[u.ID] == u {
			batch.Units = append(batch.Units, u.record())
		} else {
			batch.GoneUnits = append(batch.GoneUnits, u.ID)
		}
	}
	for _, a := range pending.accounts {
		a.changed = false
		batch.Tallies = append(batch.Tallies, a.Tally)
	}
	*pending = changes{epoch: pending.epoch + 1, saved: pending.saved, effects: pending.effects}
	pending.batch.Notices, pending.batch.Runs = roomLike(batch.Notices), roomLike(batch.Runs)
	return &batch
}

// roomLike returns an empty list with room for about as much, since a busy queue's batches are alike.
func roomLike[T any](last []T) []T { return make([]T, 0, min(len(last)+len(last)/4, 1024)) }

// Saved reports that a batch is on disk. The core then forgets its finished jobs.
func (c *Core) Saved(batch *model.Batch) {
	c.changes.saved = batch.Epoch
	for i := range batch.Jobs {
		if record := &batch.Jobs[i]; record.Outcome != nil {
			if j := c.jobs[record.ID]; j != nil && j.epoch == batch.Epoch {
				delete(c.jobs, record.ID)
			}
		}
	}
	if len(c.jobs) == 0 && c.peak > worthShrinking {
		c.shrink()
	}
}

const worthShrinking = 1000 // jobs

// shrink gives back the room that a burst took, which maps and slices would keep.
func (c *Core) shrink() {
	c.peak, c.jobs, c.dependants = 0, map[model.JobID]*job{}, map[model.JobID][]*job{}
	c.regroup(c.sortedUnits())
	for _, a := range c.accounts {
		a.waiting = nil
	}
	for _, a := range c.agents {
		for _, cl := range a.classes {
			cl.ready.cohorts = nil
		}
	}
}

// Effects returns the effects that may be carried out now, each once.
func (c *Core) Effects() (ready []Effect) {
	c.changes.effects = slices.DeleteFunc(c.changes.effects, func(e Effect) bool {
		u := c.units[e.Unit]
		switch {
		case u == nil:
			return true
		case e.needs > c.changes.saved:
			return false
		case e.Run != 0:
			u.runs[0].live.pending = false
		}
		ready = append(ready, e)
		return true
	})
	return ready
}
