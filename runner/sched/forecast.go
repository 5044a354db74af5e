package sched

import "time"

const (
	// A run is brief if starting its unit is a good part of its time.
	briefRun     = 100 * time.Millisecond
	maxLookAhead = 4
)

// Forecast returns the launches that the last Dispatch expects soon: those that
// wait only for a save, and behind brief runs, those that wait for a slot. It is
// a hint. Such a launch may come with other members, or never, and has no Slot yet.
func (c *Core) Forecast() []Effect { return c.forecast }

// foresee adds a launch to the forecast, and those that will follow it on its route.
func (c *Core) foresee(launch Effect, r *route) {
	p := r.placement
	// Setting up or taking down a sandbox can change another run's directories.
	if len(p.Program.Unit) > 0 {
		return
	}
	c.forecast = append(c.forecast, launch)
	if !p.brief || len(r.class.routes) > 1 { // with a choice of hosts, the guess would often be wrong
		return
	}
	left := min(p.own.max, p.host.Slots, maxLookAhead)
	for co := range r.class.ready.inOrder() {
		if c.table.Blocker(co.lane, p.Host) != nil {
			continue
		}
		if left--; left < 0 {
			return
		}
		if !co.foreseen {
			co.foreseen = true
			c.forecast = append(c.forecast, c.launchOf(co, p, c.nameUnit(p.record(), co.id, p.agent.Name)))
		}
	}
}
