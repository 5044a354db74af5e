package pgqueue

import (
	"slices"
	"time"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/model"
)

// A scheduler claims only what it can start, so that the rest stays open to other
// schedulers and to rows of higher priority. But a slot would then idle for a
// round trip after every row, so quick rows are claimed ahead: as many as should
// be done within the horizon.
const (
	horizon = 50 * time.Millisecond
	// wholeSlot is what a row costs that takes the horizon or longer. The least is 1.
	wholeSlot = 64

	// maxFanOuts is how many query rows of an agent may wait for one host. It is
	// also how many results of the largest size the agent may hold in all, where
	// none counts as less than leastResult.
	maxFanOuts  = 3
	leastResult = maxResult / 16
	// rivalsTurn is how long rows are left to other schedulers before they queue behind other jobs here.
	rivalsTurn = 2 * tick

	urgentPriority = 100
)

// paces says how long each agent's recent rows took.
type paces map[string]time.Duration

func (p paces) of(agent string) time.Duration {
	if pace, known := p[agent]; known {
		return pace
	}
	return horizon
}

// observe believes a slow row at once, and quick ones by and by.
func (p paces) observe(agent string, took time.Duration) {
	p[agent] = min(max(took, (3*p.of(agent)+took)/4), 4*horizon)
}

func (p paces) cost(agent string) int {
	return int(min(1+wholeSlot*p.of(agent)/horizon, wholeSlot))
}

// room counts claims against the slots. It only decides what to claim: the
// daemon places the jobs, and enforces the limits.
type room struct {
	config *agentconf.Config
	paused []model.Scope
	used   map[model.Scope]int // by host, and by agent and host
	// others is the same for the runs of jobs that are not plain rows, and backlog
	// is set if more such jobs wait.
	others  map[model.Scope]int
	backlog bool
	fanOuts map[model.Scope]int // by agent, and a host that they need
	results map[string]int      // bytes, by agent
}

// room counts the claims that are not over, but for any that skip picks.
func (q *Queue) room(status model.Status, skip func(*claim) bool) *room {
	r := &room{
		config: q.config, paused: status.Paused, used: map[model.Scope]int{}, others: map[model.Scope]int{},
		fanOuts: map[model.Scope]int{}, results: map[string]int{},
	}
	waiting := status.Waiting
	for _, slot := range q.daemon.Occupants() {
		if j, ours := q.jobs[slot.Job]; ours && !j.claim.fansOut {
			waiting++ // or it would be subtracted below
		} else {
			r.others[model.Scope{Host: slot.Host}] += wholeSlot
			r.others[slot.Scope] += wholeSlot
		}
	}
	for _, c := range q.claims {
		if !c.fansOut {
			waiting -= len(c.jobs)
		}
		switch {
		case c.over() || skip(c):
		case c.fansOut && c.fan.stopQuery == nil:
			r.addResult(c)
		case time.Since(c.taken) > horizon: // it is not one of the quick ones
			r.add(c.kind, c.host, c.progress, wholeSlot)
		default:
			r.add(c.kind, c.host, c.progress, q.paces.cost(c.agent))
		}
	}
	r.backlog = waiting > 0
	return r
}

// addResult counts a query row only on the hosts that its items need, so that it holds up no other.
func (r *room) addResult(c *claim) {
	r.results[c.agent] += max(c.fan.bytes, leastResult)
	for _, h := range r.config.Hosts {
		if c.needs("") || c.needs(h.Name) {
			r.fanOuts[model.Scope{Agent: c.agent, Host: h.Name}]++
		}
	}
}

func (r *room) add(k kind, host string, p progress, cost int) {
	switch {
	case k.fansOut: // its result is not known yet
		r.results[k.agent] += maxResult
		for _, h := range r.config.Hosts {
			r.fanOuts[model.Scope{Agent: k.agent, Host: h.Name}]++
		}
	case p == moving:
		r.used[model.Scope{Host: host}] += cost
		fallthrough
	case p == stuck:
		r.used[model.Scope{Host: host, Agent: k.agent}] += cost
	}
}

// find returns the emptiest host that has room for a row. Behind a backlog no
// slot is ever seen free, so there a row that has waited queues with the rest.
func (r *room) find(k kind, priority int32, waited bool) (host string, found bool) {
	agent := r.config.Agent(k.agent)
	if agent == nil {
		return "", false
	}
	used := func(scope model.Scope) int {
		if waited && r.backlog {
			return r.used[scope]
		}
		return r.used[scope] + r.others[scope]
	}
	urgent, slots, most := priority >= urgentPriority, map[string]int{}, 0
	for _, p := range agent.Placements {
		if slices.ContainsFunc(r.paused, func(s model.Scope) bool { return s.Covers(k.agent, p.Host) }) {
			continue
		}
		own := model.Scope{Host: p.Host, Agent: k.agent}
		if k.fansOut {
			if r.fanOuts[own] < maxFanOuts {
				return "", r.results[k.agent] < maxFanOuts*maxResult
			}
			continue
		}
		h, _ := r.config.Host(p.Host)
		if slots[p.Host] += p.Max; urgent {
			slots[p.Host] += p.UrgentMax - p.Max
			h.Slots += h.Urgent
		}
		free := h.Slots*wholeSlot - used(model.Scope{Host: p.Host})
		if free > most && slots[p.Host]*wholeSlot > used(own) {
			host, most = p.Host, free
		}
	}
	return host, most > 0
}

// progress says which limits a claim counts against.
type progress uint8

const (
	moving  progress = iota // it runs or is about to: its agent's and its host's
	stuck                   // it waits for something other than rows: its agent's
	resting                 // it waits for a retry: none
)

// review corrects the count by what the daemon has really done, and gives back
// the rows that have waited in vain.
func (q *Queue) review() error {
	var ids []model.JobID
	busy := map[string]bool{}
	for id, job := range q.jobs {
		if busy[job.claim.agent] = true; !job.claim.fansOut {
			ids = append(ids, id)
		}
	}
	for agent := range q.paces {
		if !busy[agent] {
			delete(q.paces, agent)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	status, err := q.client.Status(q.calls, false)
	if err != nil {
		return err
	}
	views, err := q.client.ShowAll(q.calls, ids...)
	var waiting []*claim
	for _, view := range views {
		switch c := q.jobs[view.Job.ID].claim; {
		case view.State == model.Running:
			c.host, c.progress = view.RunsOn, moving
		case view.State != model.Waiting:
		case view.Job.Failures > 0:
			c.progress = resting
		case status.Now.Sub(view.Job.Submitted) > tick/2:
			c.progress = stuck
			waiting = append(waiting, c)
		}
	}
	slices.SortFunc(waiting, func(a, b *claim) int { return a.candidate().compare(b.candidate()) })
	r := q.room(status, func(c *claim) bool { return c.progress == stuck })
	waiting = slices.DeleteFunc(waiting, func(c *claim) bool {
		host, fits := r.find(c.kind, c.priority, true)
		if fits {
			c.host = host
			r.add(c.kind, host, stuck, wholeSlot)
		}
		return fits
	})
	q.withdraw(waiting, "its scheduler had no room for it after all")
	return err
}
