// Package sched is the scheduling core: a state machine with no clock and no
// I/O. Its caller repeats these steps, one at a time:
//
//  1. Advance tells it the time, and Submit, RunEnded, Cancel and so on tell it
//     what happened.
//  2. Dispatch starts whatever can start.
//  3. Flush returns the changes to save; Saved reports that they are on disk.
//  4. Effects returns what to do now. An effect is held back until the changes
//     that it depends on are saved.
//  5. Offers returns what warm units may start by themselves, until the next event.
//
// No event costs a scan of the backlog, except Reload and a step of the clock.
package sched

import (
	"time"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

// Options are the facts about the machine that the core copies into units.
type Options struct {
	Boot     string
	UnitName func(agent string, id model.UnitID) string
}

// Core is the scheduler's state. It is not safe for concurrent use.
type Core struct {
	options Options
	now     model.Time
	meta    model.Meta

	// Derived from the configuration, and rebuilt by Reload.
	config    *agentconf.Config
	hosts     []*host
	agents    map[string]*agent
	resources map[string]*resource

	jobs       map[model.JobID]*job // unfinished, or finished and not yet saved
	unfinished int
	peak       int // of unfinished, since the last shrink
	dependants map[model.JobID][]*job
	table      coalesce.Table[*cohort]
	delayed    queue     // cohorts that wait for a time
	stale      []*cohort // cohorts that lost a member since the last Dispatch

	units     map[model.UnitID]*unit
	idle      []*unit // warm units without a run, longest idle first
	reused    []*unit // warm units that have lately been given a run
	offers    []Offer
	offered   int // runs that are yet to be recalled
	slotTaken []bool
	turn      uint64 // counts starts, to serve agents in turn
	halted    bool
	wake      model.Time
	forecast  []Effect
	deferred  string // why the launcher last put a start off

	accounts map[string]*account
	changes  changes
}

// New returns a core that continues from a snapshot. Warm units in it take no
// more work: their supervisors leave when their daemon does.
func New(config *agentconf.Config, from model.Snapshot, now model.Time, options Options) *Core {
	c := &Core{
		options:    options,
		now:        max(now, from.Meta.Clock),
		meta:       from.Meta,
		jobs:       make(map[model.JobID]*job, len(from.Jobs)),
		dependants: map[model.JobID][]*job{},
		units:      map[model.UnitID]*unit{},
		accounts:   map[string]*account{},
		changes:    changes{epoch: 1},
	}
	for _, tally := range from.Tallies {
		c.account(tally.Agent).Tally = tally
	}
	live := map[model.RunID]*cohort{}
	for _, record := range from.Units {
		for _, run := range c.restoreUnit(record).runs {
			live[run.id] = run
		}
	}
	for _, record := range from.Jobs {
		j := &job{Job: record}
		c.open(j)
		if run := live[j.Run]; run != nil {
			run.add(j)
			c.account(j.Agent).start(j)
		}
	}
	for _, record := range from.Units {
		c.completeRuns(c.units[record.ID], record.Runs)
	}
	c.Reload(config)
	c.Advance(now)
	return c
}

// Advance sets the time. If the clock was set back, waits keep their length. That
// regroups the queue, and so is put off while offers are out.
func (c *Core) Advance(now model.Time) {
	if step := now.Sub(c.now); step < -time.Second && c.offered == 0 {
		c.now = now
		c.shiftWaits(step)
	}
	c.now = max(c.now, now)
}

// Wake returns when Dispatch is next due if nothing else happens, or 0.
func (c *Core) Wake() model.Time { return c.wake }

func (c *Core) wakeAt(at model.Time) {
	if c.wake == 0 || at < c.wake {
		c.wake = at
	}
}

// due reports whether a time has come, and otherwise asks to be woken then.
func (c *Core) due(at model.Time) bool {
	if at > c.now {
		c.wakeAt(at)
	}
	return at <= c.now
}
