package sched

import (
	"math"
	"slices"
	"time"

	"example.org/unit-runner/runner/model"
)

const (
	// offerLife bounds how long a result goes unheard because its unit took an offer.
	offerLife = 10 * time.Millisecond
	minOffers = 4
	maxRest   = 64 // runs
)

// Offer is a run that a warm unit may start by itself, once it has answered the one before.
type Offer struct {
	Unit model.UnitID
	Run  model.RunID
	Args []string
}

// offering is a warm unit's share of the offers.
type offering struct {
	cohorts []*cohort
	wanted  int // twice what it has lately taken between two events
	took    bool
}

// appetite keeps offers from a unit that does not take them, whatever its reason.
type appetite struct {
	misses int  // runs since it last took one
	slow   bool // its last run took longer than offers last
}

// keen is true ever more rarely as misses mount.
func (a appetite) keen() bool {
	return !a.slow && (a.misses&(a.misses-1) == 0 || a.misses%maxRest == 0)
}

// Offers returns, in order, the runs that Dispatch would give to busy warm units if
// nothing happened but their answers, and at most most for each. Their jobs go on
// waiting. Before the next event, the caller takes the offers back, and tells Recalled.
// The list is valid until the next call.
func (c *Core) Offers(most int) []Offer {
	clear(c.offers)
	c.offers = c.offers[:0]
	c.reused = slices.DeleteFunc(c.reused, func(u *unit) bool {
		u.listed = len(u.runs) == 1 && u.Leaving == model.Staying && u.keen() && (u.offers.took || c.now < u.runs[0].live.started.Add(offerLife))
		return !u.listed
	})
	takers := map[*class][]*unit{}
	var classes []*class
	for _, u := range c.reused {
		if cl := c.soleClass(u); cl != nil {
			if takers[cl] = append(takers[cl], u); len(takers[cl]) == 1 {
				classes = append(classes, cl)
			}
		}
		u.offers.took = false
	}
	for _, cl := range classes {
		c.deal(cl, takers[cl], most)
	}
	if len(c.offers) > 0 {
		c.wakeAt(c.now.Add(offerLife))
	}
	return c.offers
}

// soleClass returns the class from which a unit's next run is sure to come, or nil.
func (c *Core) soleClass(u *unit) (sole *class) {
	p, inHand := u.placement, u.runs[0]
	if c.halted || inHand.live.pending || len(u.Uses) > 0 || c.awaited(inHand) || c.table.Accumulating(inHand.lane) != nil {
		return nil
	}
	rival := int64(math.MinInt64) // the highest priority that waits for a slot
	for _, routes := range p.host.routes {
		for _, r := range routes {
			switch {
			case r.class.ready.Len() == 0:
			case r.placement == p && sole == nil:
				sole = r.class
			case r.placement.agent == p.agent:
				return nil
			case c.obstacle(r.placement, r.class.urgent) != hostFull:
			case c.now.Add(offerLife) >= u.turnEnds:
				return nil
			default:
				rival = max(rival, int64(r.class.ready.cohorts[0].priority))
			}
		}
	}
	if _, paused := c.pauseOf(p); paused || sole == nil || rival > int64(sole.ready.cohorts[0].priority) {
		return nil
	}
	// A unit in an urgent slot takes no ordinary work.
	if p.own.live > p.own.limit(sole.urgent) || p.host.live > p.host.limit(sole.urgent) {
		return nil
	}
	return sole
}

// awaited reports whether a cohort's end may change the queue.
func (c *Core) awaited(co *cohort) bool {
	return slices.ContainsFunc(co.members, func(j *job) bool { return len(c.dependants[j.ID]) > 0 })
}

// deal offers the front of a class to its units in turn.
func (c *Core) deal(cl *class, units []*unit, most int) {
	turn := 0
	for co := range cl.ready.inOrder() {
		u := units[turn]
		if co.priority != cl.ready.cohorts[0].priority || !c.startsUnsaved(co, u) || c.table.Blocker(co.lane, u.Host) != nil || c.awaited(co) {
			break
		}
		c.offered++
		u.offers.cohorts = append(u.offers.cohorts, co)
		c.offers = append(c.offers, Offer{Unit: u.ID, Run: co.id, Args: co.argsFor(u.Coalesce)})
		if len(u.offers.cohorts) < min(max(u.offers.wanted, minOffers), most) {
			turn++
		} else if units = slices.Delete(units, turn, turn+1); len(units) == 0 {
			break
		}
		turn %= len(units)
	}
}

// Linger keeps a unit from going on by itself after the run in hand.
func (c *Core) Linger(id model.UnitID) { c.units[id].slow = true }

// Recalled reports how many of its offers a unit took. As many runs have then ended,
// which the caller reports once every unit is recalled: their then must join no run that has begun.
func (c *Core) Recalled(id model.UnitID, taken int) {
	u := c.units[id]
	for _, co := range u.offers.cohorts[:taken] {
		c.admit(co, u.placement)
		c.attach(u, co, co.argsFor(u.Coalesce))
		co.live.pending = false
	}
	if taken > 0 {
		u.misses = 0
	}
	c.offered -= len(u.offers.cohorts)
	clear(u.offers.cohorts)
	u.offers = offering{cohorts: u.offers.cohorts[:0], wanted: max(2*taken, u.offers.wanted*7/8), took: taken > 0}
}
