package sched

import (
	"cmp"
	"slices"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

// way is how a cohort gets a process, from the best to the worst.
type way uint8

const (
	reuse way = iota // an idle warm unit of its own kind
	spawn            // a new unit
	evict            // a new unit, once an idle one of another kind has left
)

// move is a possible step for one cohort.
type move struct {
	cohort *cohort
	route  *route
	way    way
	victim *unit
	early  bool // it would cut the victim's turn short
}

// compare orders moves: by priority, then agents in turn, then by age; and for
// one cohort, the best way on the emptiest host.
func (m *move) compare(other *move) int {
	mine, theirs := m.route.placement, other.route.placement
	return cmp.Or(
		cmp.Compare(other.cohort.priority, m.cohort.priority),
		compareFalseFirst(m.early, other.early),
		cmp.Compare(mine.agent.served, theirs.agent.served),
		cmp.Compare(m.cohort.oldest, other.cohort.oldest),
		cmp.Compare(m.way, other.way),
		cmp.Compare(mine.host.live-mine.host.Slots, theirs.host.live-theirs.host.Slots),
	)
}

func compareFalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// Halt keeps any further run from starting. Unlike a pause, it is not saved.
func (c *Core) Halt() { c.halted = true }

// Dispatch starts everything that can start.
func (c *Core) Dispatch() {
	c.wake, c.forecast = 0, nil
	c.tendResources()
	c.refreshStale()
	for c.delayed.Len() > 0 && c.due(c.delayed.cohorts[0].readyAt) {
		c.place(c.delayed.cohorts[0])
	}
	for best, ok := c.bestMove(); ok && !c.halted; best, ok = c.bestMove() {
		j := best.cohort.newest
		switch refusal := checkRemote(&j.Spec, best.route.placement.Program); {
		case refusal != nil: // the configuration has changed since its submit
			c.leave(j)
			j.Run = 0
			c.finishUnrun([]*job{j}, coalesce.Result{Kind: coalesce.ExecFailed, Detail: refusal.Message})
		case best.way == evict:
			best.victim.evictedFor = best.route.class
			best.route.class.evicting++
			c.dismiss(best.victim, model.Retired, Effect{Action: Retire})
		default:
			c.start(best)
		}
	}
	for _, u := range slices.Clone(c.idle) {
		if timeout := u.placement.Program.IdleTimeout; timeout > 0 && c.due(u.idleSince.Add(timeout)) {
			c.dismiss(u, model.Retired, Effect{Action: Retire})
		}
	}
}

func (c *Core) bestMove() (best move, found bool) {
	for _, h := range c.hosts {
		for i := range h.routes {
			if h.idle == 0 && h.live >= h.limit(i == 1) {
				continue
			}
			h.routes[i] = slices.DeleteFunc(h.routes[i], func(r *route) bool {
				r.listed = r.class.ready.Len() > 0
				return !r.listed
			})
			for _, r := range h.routes[i] {
				if m, ok := c.moveOn(r); ok && (!found || m.compare(&best) < 0) {
					best, found = m, true
				}
			}
		}
	}
	return best, found
}

// moveOn returns what the first cohort that can take a route would do there.
func (c *Core) moveOn(r *route) (m move, ok bool) {
	p, cl := r.placement, r.class
	m = move{route: r, way: spawn}
	switch c.obstacle(p, cl.urgent) {
	case unobstructed:
		if len(p.idle) > 0 {
			m.way = reuse
		}
	case hostFull:
		if p.host.live-p.host.idle >= p.host.limit(cl.urgent) || cl.evicting >= min(cl.ready.Len(), p.own.limit(cl.urgent)-p.own.live) {
			return m, false
		}
		victim := slices.IndexFunc(c.idle, func(u *unit) bool { return u.host == p.host })
		m.way, m.victim = evict, c.idle[victim]
		m.early = c.now < m.victim.turnEnds
	default:
		return m, false
	}
	for m.cohort = range cl.ready.inOrder() {
		if c.table.Blocker(m.cohort.lane, p.Host) == nil {
			return m, true
		}
	}
	return m, false
}

// obstacle is what keeps a placement from taking a run.
type obstacle uint8

const (
	unobstructed obstacle = iota
	paused
	resourceMarked
	agentFull
	agentHeld
	hostFull
)

func (c *Core) obstacle(p *placement, urgent bool) obstacle {
	if _, is := c.pauseOf(p); is {
		return paused
	}
	if slices.ContainsFunc(p.resources, (*resource).closed) {
		return resourceMarked
	}
	// An idle unit may sit in an urgent slot, so it is not enough that there is one.
	warm := min(len(p.idle), 1)
	switch {
	case p.own.live-len(p.idle) >= p.own.limit(urgent), warm == 0 && p.share.live >= p.share.limit(urgent):
		return agentFull
	case warm == 0 && !c.due(p.agent.holdUntil):
		return agentHeld
	case p.host.live-warm*p.host.idle >= p.host.limit(urgent):
		return hostFull
	}
	return unobstructed
}

func (c *Core) pauseOf(p *placement) (model.Scope, bool) {
	for _, scope := range c.meta.Paused {
		if scope.Covers(p.agent.Name, p.Host) {
			return scope, true
		}
	}
	return model.Scope{}, false
}

// admit takes a cohort from the queue, and closes it to new jobs.
func (c *Core) admit(co *cohort, p *placement) {
	co.dequeue()
	c.table.Start(co.lane, p.Host, co)
	c.turn++
	p.agent.served = c.turn
	members, account := co.sortedMembers(), c.account(p.agent.Name)
	for _, j := range members {
		account.start(j)
	}
}

func (c *Core) start(m move) {
	co, p := m.cohort, m.route.placement
	c.admit(co, p)
	var u *unit
	if m.way == reuse {
		u = p.idle[len(p.idle)-1] // the warmest, so that spare ones time out
		if c.setIdle(u, false); !u.listed {
			u.listed, c.reused = true, append(c.reused, u)
		}
	} else {
		u = c.newUnit(p.record(), co.id, p.agent.Name)
		u.host, u.share, u.placement = p.host, p.share, p
		c.count(u, +1)
	}
	c.attach(u, co, co.argsFor(u.Coalesce))

	effect := Effect{Action: Assign, Unit: u.ID, Run: co.id, Args: co.live.args}
	switch {
	case m.way == spawn:
		effect = c.launchOf(co, p, u.Unit)
		effect.Args = co.live.args
		c.afterSave(effect)
		c.foresee(effect, m.route)
	case c.startsUnsaved(co, u):
		c.atOnce(effect)
	default:
		c.afterSave(effect)
	}
}

// startsUnsaved reports whether a warm unit may begin a cohort before that is saved.
// The store must already hold exactly this cohort, and no run that the unit's ledger
// lacks, so that after a crash the ledger says the rest. A power cut may take the
// ledger too, and the run is then repeated, which is safe for a job that has a key.
func (c *Core) startsUnsaved(co *cohort, u *unit) bool {
	return max(co.epoch, u.undone) <= c.changes.saved && co.lane.Key != coalesce.Key{}
}

func (c *Core) launchOf(co *cohort, p *placement, record model.Unit) Effect {
	launch := Effect{Action: Launch, Unit: record.ID, Run: co.id, Record: record, Program: p.Program, MaxOutput: c.config.MaxOutput}
	for _, j := range co.sortedMembers() {
		launch.Members = append(launch.Members, j.Job)
	}
	return launch
}

// attach records that a cohort runs in a unit.
func (c *Core) attach(u *unit, co *cohort, args []string) {
	co.live = &liveRun{unit: u, args: args, started: c.now, pending: true}
	u.runs = append(u.runs, co)
	c.touchUnit(u)
	c.notice(model.Notice{
		Event: model.EventStarted, Agent: u.Agent, Host: u.Host, Unit: u.Name, Run: co.id, Jobs: idsOf(co.members),
	})
}
