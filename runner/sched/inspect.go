package sched

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/recovery"
)

// Knows reports whether the core, rather than the store, has the last word on a job.
func (c *Core) Knows(id model.JobID) bool { return c.jobs[id] != nil }

// Unfinished counts the jobs that wait or run.
func (c *Core) Unfinished() int { return c.unfinished }

// Job describes a job that the core Knows.
func (c *Core) Job(id model.JobID) (view model.JobView, ok bool) {
	j := c.jobs[id]
	if j == nil {
		return view, false
	}
	view.Job = *j.Job
	switch co := j.cohort; {
	case j.Outcome != nil:
		view.State = j.Outcome.State()
	case co != nil && co.live != nil:
		u := co.live.unit
		view.State, view.Unit, view.RunsOn = model.Running, u.Name, u.Host
		view.Started, view.CohortSize = co.live.started, len(co.members)
	case co != nil:
		view.Reason, view.CohortSize = c.reason(co), len(co.members)
	default:
		view.Reason = "waits for " + model.DescribeJobs(j.Awaits) + " to succeed"
	}
	return view, true
}

// Running reports whether a job is in a live run.
func (c *Core) Running(id model.JobID) bool {
	j := c.jobs[id]
	return j != nil && j.cohort != nil && j.cohort.live != nil
}

// RunningJobs returns the jobs that are in a live run.
func (c *Core) RunningJobs() map[model.JobID]bool {
	running := map[model.JobID]bool{}
	for _, u := range c.units {
		for _, co := range u.runs {
			for _, j := range co.members {
				running[j.ID] = true
			}
		}
	}
	return running
}

// LiveRun describes a run that has started and not ended.
type LiveRun struct {
	Unit    model.UnitID
	Cursor  int64
	Members int
}

// LiveRun finds the live run that a job is in, or was cancelled out of.
func (c *Core) LiveRun(job *model.Job) (LiveRun, bool) {
	describe := func(co *cohort) LiveRun { return LiveRun{co.live.unit.ID, co.live.unit.Cursor, len(co.members)} }
	if c.Running(job.ID) {
		return describe(c.jobs[job.ID].cohort), true
	}
	if job.Outcome != nil && job.Outcome.Record != job.Run {
		for _, u := range c.units {
			if len(u.runs) > 0 && u.runs[0].id == job.Run {
				return describe(u.runs[0]), true
			}
		}
	}
	return LiveRun{}, false
}

// Busy reports whether any unit in scope has a run in hand or is on its way out.
func (c *Core) Busy(scope model.Scope) bool {
	for _, u := range c.units {
		if u.idleSince == 0 && scope.Covers(u.Agent, u.Host) {
			return true
		}
	}
	return false
}

// maxReasons keeps a reason readable for an agent with many hosts.
const maxReasons = 4

// reason says why a cohort waits.
func (c *Core) reason(co *cohort) string {
	a := c.agents[co.newest.Agent]
	if a == nil {
		return "agent " + co.newest.Agent + " is not in the configuration"
	}
	if blocker := c.table.Blocker(co.lane, ""); blocker != nil {
		return fmt.Sprintf("run %d of the same key started before it, and has not ended", blocker.id)
	}
	if co.readyAt > c.now {
		left := roundUp(co.readyAt.Sub(c.now))
		switch {
		case co.readyAt != co.notBefore:
			return fmt.Sprintf("debounce: %s left", left)
		case co.retrying:
			return fmt.Sprintf("backoff after a failed attempt: %s left", left)
		default:
			return "the launcher is unavailable: " + c.deferred
		}
	}
	var reasons []string
	routes := a.classOf(co).routes
	for i, r := range routes {
		if len(reasons) == maxReasons && len(routes)-i > 1 {
			reasons = append(reasons, fmt.Sprintf("and so on, in %d more places", len(routes)-i))
			break
		}
		if reason := c.reasonOn(r.placement, co); !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	if len(reasons) == 0 {
		return "agent " + a.Name + " no longer runs " + describeSelector(&co.newest.Spec)
	}
	return strings.Join(reasons, "; ")
}

func (c *Core) reasonOn(p *placement, co *cohort) string {
	switch c.obstacle(p, co.urgent) {
	case paused:
		scope, _ := c.pauseOf(p)
		return scope.String() + " is paused"
	case resourceMarked:
		at := slices.IndexFunc(p.resources, (*resource).closed)
		return "resource " + p.resources[at].name + " " + c.describeResource(p.resources[at])
	case agentFull:
		return fmt.Sprintf("agent %s is at its max of %d on host %s", p.agent.Name, p.own.limit(co.urgent), p.Host)
	case agentHeld:
		return fmt.Sprintf("agent %s died %d times in a row; backoff: %s left", p.agent.Name, p.agent.deaths, roundUp(p.agent.holdUntil.Sub(c.now)))
	case hostFull:
		return fmt.Sprintf("host %s has no free slot (%d of %d in use)", p.Host, p.host.live, p.host.limit(co.urgent))
	}
	if blocker := c.table.Blocker(co.lane, p.Host); blocker != nil {
		return fmt.Sprintf("run %d of the same key is live on host %s", blocker.id, p.Host)
	}
	return "it is about to start"
}

func (c *Core) describeResource(r *resource) string {
	switch step := r.Next(); {
	case step == recovery.Admit:
		return "was in use when the machine went down"
	case step == recovery.Wait:
		return "is being recovered"
	case step == recovery.StopUsers:
		return "needs recovery, once its users have stopped"
	case r.program == nil:
		return "needs recovery, but is not in the configuration"
	case r.failures > 0:
		return fmt.Sprintf("needs recovery, which failed (attempt %d); backoff: %s left", r.failures, roundUp(r.notBefore.Sub(c.now)))
	}
	return "needs recovery"
}

func roundUp(d time.Duration) time.Duration {
	const step = 100 * time.Millisecond
	return (max(d, 0) + step - 1).Truncate(step)
}

// Status summarises the queue. With ages, it also says when each agent's oldest
// waiting job was submitted.
func (c *Core) Status(ages bool) model.Status {
	status := model.Status{Now: c.now, Paused: c.meta.Paused}
	for _, h := range c.hosts {
		status.Hosts = append(status.Hosts, model.HostStatus{Name: h.Name, Slots: h.Slots, Urgent: h.Urgent, Used: h.live, Idle: h.idle})
	}
	for _, name := range c.meta.Marked {
		status.Resources = append(status.Resources, model.ResourceStatus{Name: name, State: c.describeResource(c.resource(name))})
	}
	runs := map[string]int{}
	for _, u := range c.units {
		runs[u.Agent] += len(u.runs)
	}
	add := func(name string, configured bool) {
		a := c.account(name)
		var oldest model.Time
		if ages && len(a.waiting) > 0 {
			oldest = a.waiting[0].Submitted
		}
		status.Waiting += len(a.waiting)
		status.Running += a.running
		status.Agents = append(status.Agents, model.AgentStatus{
			Tally: a.Tally, Configured: configured, Waiting: len(a.waiting), Running: a.running,
			LiveRuns: runs[name], OldestWaiting: oldest,
		})
	}
	for _, a := range c.config.Agents {
		add(a.Name, true)
	}
	for _, name := range slices.Sorted(maps.Keys(c.accounts)) {
		if c.agents[name] == nil && len(c.accounts[name].waiting)+c.accounts[name].running > 0 {
			add(name, false)
		}
	}
	return status
}
