package sched

import (
	"maps"
	"slices"
	"strings"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

type host struct {
	agentconf.Host
	live int // units
	idle int
	// routes lists the ways that ready cohorts could run here: ordinary ones,
	// then urgent ones. Dispatch drops those whose class has emptied.
	routes [2][]*route
}

func (h *host) limit(urgent bool) int {
	if urgent {
		return h.Slots + h.Urgent
	}
	return h.Slots
}

type agent struct {
	*agentconf.Agent
	placements []*placement
	shares     map[string]*quota // by host
	classes    map[classKey]*class
	served     uint64 // the turn of its last start

	deaths    int // of warm processes, since the last OK
	holdUntil model.Time
}

// quota counts units against a maximum.
type quota struct{ live, max, urgentMax int }

func (q *quota) limit(urgent bool) int {
	if urgent {
		return q.urgentMax
	}
	return q.max
}

type placement struct {
	*agentconf.Placement
	id    string
	agent *agent
	host  *host
	own   quota
	// share is the agent's total on the host. It also counts units whose
	// definition a reload has changed.
	share     *quota
	resources []*resource
	idle      []*unit
	brief     bool // its last run was
}

// record returns what a unit copies from its placement.
func (p *placement) record() model.Unit {
	return model.Unit{
		Agent: p.agent.Name, Host: p.Host, Placement: p.id, Warm: p.Program.Protocol == agentconf.ProtocolLine,
		Uses: p.Program.Uses, Coalesce: p.agent.Coalesce, Then: p.agent.Then, Retries: p.agent.Retries, Backoff: p.agent.Backoff,
	}
}

// class holds the ready cohorts that can run in the same places, so that only
// the first of each needs a look.
type class struct {
	urgent   bool
	ready    queue
	routes   []*route
	evicting int // units that are leaving to make room for it
}

type classKey struct {
	selector string
	urgent   bool
}

type route struct {
	class     *class
	placement *placement
	listed    bool
}

func (a *agent) classOf(co *cohort) *class {
	key := classKey{co.lane.Selector, co.urgent}
	cl := a.classes[key]
	if cl == nil {
		cl = &class{urgent: co.urgent}
		for _, p := range a.placements {
			if p.Fits(co.newest.Host, co.newest.Attributes) {
				cl.routes = append(cl.routes, &route{class: cl, placement: p})
			}
		}
		a.classes[key] = cl
	}
	return cl
}

func (cl *class) activate() {
	for _, r := range cl.routes {
		if !r.listed {
			r.listed = true
			list := &r.placement.host.routes[0]
			if cl.urgent {
				list = &r.placement.host.routes[1]
			}
			*list = append(*list, r)
		}
	}
}

// Reload replaces the configuration. Live runs keep their definition, warm
// units leave once idle, and waiting jobs regroup under the new rules.
func (c *Core) Reload(config *agentconf.Config) {
	c.config, c.hosts = config, nil
	hosts := map[string]*host{}
	for _, h := range config.Hosts {
		hosts[h.Name] = &host{Host: h}
		c.hosts = append(c.hosts, hosts[h.Name])
	}
	units := c.sortedUnits()
	for _, u := range units {
		if u.Warm {
			c.dismiss(u, model.Retired, Effect{Action: Retire})
		}
	}
	c.loadResources(config)
	c.agents = make(map[string]*agent, len(config.Agents))
	for _, definition := range config.Agents {
		c.agents[definition.Name] = c.newAgent(definition, hosts)
	}
	for _, u := range units {
		u.host, u.share, u.placement, u.evictedFor = hosts[u.Host], nil, nil, nil
		if a := c.agents[u.Agent]; a != nil {
			u.share = a.shares[u.Host]
			if i := slices.IndexFunc(a.placements, func(p *placement) bool { return p.id == u.Placement }); i >= 0 {
				u.placement = a.placements[i]
			}
		}
		c.count(u, +1)
	}
	c.regroup(units)
}

func (c *Core) newAgent(definition *agentconf.Agent, hosts map[string]*host) *agent {
	a := &agent{Agent: definition, shares: map[string]*quota{}, classes: map[classKey]*class{}}
	for _, p := range definition.Placements {
		if a.shares[p.Host] == nil {
			a.shares[p.Host] = &quota{}
		}
		placed := &placement{
			Placement: p, agent: a, host: hosts[p.Host], share: a.shares[p.Host],
			id:  strings.Join(slices.Concat([]string{p.Host}, p.Attributes, []string{"|"}, p.Program.Command), "\x00"),
			own: quota{max: p.Max, urgentMax: p.UrgentMax},
		}
		placed.share.max += p.Max
		placed.share.urgentMax += p.UrgentMax
		for _, name := range p.Program.Uses {
			placed.resources = append(placed.resources, c.resource(name))
		}
		a.placements = append(a.placements, placed)
	}
	return a
}

// regroup rebuilds the waiting cohorts. They keep their ids where they can.
// None starts before that is saved, since no unit from before takes more work.
func (c *Core) regroup(units []*unit) {
	c.table, c.delayed, c.stale = coalesce.Table[*cohort]{}, queue{byTime: true}, nil
	for _, u := range units {
		for _, co := range u.runs {
			c.table.Start(co.lane, u.Host, co)
		}
	}
	taken := map[model.RunID]bool{}
	for _, j := range c.sortedJobs() {
		if j.Outcome != nil || len(j.Awaits) > 0 || j.cohort != nil && j.cohort.live != nil {
			continue
		}
		id := j.Run
		if taken[id] {
			id = 0
		}
		if !c.join(j, id) {
			taken[id] = true
		}
	}
}

func (c *Core) sortedJobs() []*job {
	return slices.SortedFunc(maps.Values(c.jobs), func(a, b *job) int { return int(a.ID - b.ID) })
}

func (c *Core) sortedUnits() []*unit {
	return slices.SortedFunc(maps.Values(c.units), func(a, b *unit) int { return int(a.ID - b.ID) })
}
