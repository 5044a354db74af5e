package sched

import (
	"slices"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

type unit struct {
	model.Unit // without Runs
	runs       []*cohort
	epoch      uint64 // of its last change
	undone     uint64 // the epoch in which it last lost a run that it was never handed

	// What it counts against. Any of these is nil if a reload removed it.
	host      *host
	share     *quota
	placement *placement

	launched   model.Time
	idleSince  model.Time // 0 unless it is in the idle lists
	turnEnds   model.Time // until then, work of its own comes before eviction
	evictedFor *class
	listed     bool // in Core.reused
	appetite
	offers offering
}

func (u *unit) record() model.Unit {
	record := u.Unit
	for _, co := range u.runs {
		record.Runs = append(record.Runs, model.LiveRun{
			ID: co.id, Key: co.lane.Key, Selector: co.lane.Selector, Args: co.live.args, Started: co.live.started,
		})
	}
	return record
}

func (c *Core) restoreUnit(record model.Unit) *unit {
	u := &unit{Unit: record}
	u.Runs = nil
	for _, run := range record.Runs {
		u.runs = append(u.runs, &cohort{
			id:   run.ID,
			lane: coalesce.Lane{Key: run.Key, Selector: run.Selector},
			live: &liveRun{unit: u, args: run.Args, started: run.Started},
		})
	}
	c.units[u.ID] = u
	for len(c.slotTaken) <= u.Slot {
		c.slotTaken = append(c.slotTaken, false)
	}
	c.slotTaken[u.Slot] = true
	return u
}

// completeRuns finishes restoreUnit, once the runs have their members.
func (c *Core) completeRuns(u *unit, records []model.LiveRun) {
	for i, co := range u.runs {
		if records[i].Unsaved && co.newest != nil {
			co.lane, co.live.args = laneOf(u.Coalesce, &co.newest.Spec), co.argsFor(u.Coalesce)
			c.touchUnit(u)
		}
		c.notice(model.Notice{
			Event: model.EventRecovered, Agent: u.Agent, Host: u.Host, Unit: u.Name, Run: co.id,
			Jobs: idsOf(co.members), Text: "was taken over from the previous daemon",
		})
	}
	if u.Leaving >= model.Abandoned {
		c.atOnce(Effect{Action: Stop, Unit: u.ID})
	}
}

// nameUnit names a unit after its first run.
func (c *Core) nameUnit(record model.Unit, run model.RunID, name string) model.Unit {
	record.ID, record.Boot = model.UnitID(run), c.options.Boot
	record.Name = c.options.UnitName(name, record.ID)
	return record
}

// newUnit takes the lowest free slot number.
func (c *Core) newUnit(record model.Unit, run model.RunID, name string) *unit {
	record = c.nameUnit(record, run, name)
	if record.Slot = slices.Index(c.slotTaken, false); record.Slot < 0 {
		record.Slot = len(c.slotTaken)
	}
	u := c.restoreUnit(record)
	u.launched = c.now
	return u
}

// count adds a unit to, or takes it from, every limit that it is under.
func (c *Core) count(u *unit, n int) {
	if u.host != nil {
		u.host.live += n
	}
	if u.share != nil {
		u.share.live += n
	}
	if u.placement != nil {
		u.placement.own.live += n
	}
	for _, name := range u.Uses {
		r := c.resource(name)
		if r.Users += n; u.Boot != c.options.Boot {
			r.unheard += n
		}
	}
	if u.Recovers != "" {
		c.resource(u.Recovers).Recovering = n > 0
	}
}

func (c *Core) setIdle(u *unit, idle bool) {
	if idle == (u.idleSince != 0) {
		return
	}
	if idle {
		u.idleSince = c.now
		u.host.idle++
		c.idle, u.placement.idle = append(c.idle, u), append(u.placement.idle, u)
		return
	}
	isThis := func(other *unit) bool { return other == u }
	u.idleSince = 0
	u.host.idle--
	c.idle, u.placement.idle = slices.DeleteFunc(c.idle, isThis), slices.DeleteFunc(u.placement.idle, isThis)
}

// markLeaving gives a unit no more work, and reports whether the reason is news.
func (c *Core) markLeaving(u *unit, why model.Leaving) bool {
	if u.Leaving >= why {
		return false
	}
	u.Leaving = why
	c.setIdle(u, false)
	c.touchUnit(u)
	return true
}

// dismiss tells a unit to leave.
func (c *Core) dismiss(u *unit, why model.Leaving, how Effect) {
	if !c.markLeaving(u, why) {
		return
	}
	how.Unit = u.ID
	// A stop that the store knows nothing of reads as a cancellation after a
	// crash, which is wrong for recovery. Other stops must work on a full disk,
	// unless the unit's own launch or run is still to come.
	if why == model.ForRecovery || slices.ContainsFunc(c.changes.effects, func(e Effect) bool { return e.Unit == u.ID }) {
		c.afterSave(how)
	} else {
		c.atOnce(how)
	}
}

// undoStart returns a cohort to the queue, if nothing outside the core has
// heard of its run. Its members are then in another cohort.
func (c *Core) undoStart(co *cohort) {
	if co == nil || co.live == nil || !co.live.pending {
		return
	}
	if id := co.live.unit.ID; id == model.UnitID(co.id) {
		c.UnitGone(id, false)
	} else {
		c.RunEnded(id, co.id, Report{Fate: NotBegun})
	}
}

// UnitLeaving reports that a warm unit is on its way out and takes no more work.
func (c *Core) UnitLeaving(id model.UnitID) {
	if u := c.units[id]; u != nil {
		c.markLeaving(u, model.Retired)
	}
}

// UnitGone reports that no process of a unit is left, after RunEnded for each
// run that it was handed. crashed is set if its process died uncleanly between runs.
func (c *Core) UnitGone(id model.UnitID, crashed bool) {
	u := c.units[id]
	if u == nil {
		return
	}
	for len(u.runs) > 0 { // its Assign was still on the way
		c.RunEnded(id, u.runs[0].id, Report{Fate: NotBegun})
	}
	if crashed {
		c.markResources(u)
	}
	c.setIdle(u, false)
	c.count(u, -1)
	if u.evictedFor != nil {
		u.evictedFor.evicting--
	}
	c.slotTaken[u.Slot] = false
	delete(c.units, id)
	c.touchUnit(u)
}
