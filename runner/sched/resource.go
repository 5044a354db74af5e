package sched

import (
	"slices"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/recovery"
)

type resource struct {
	recovery.Resource
	name      string
	program   *agentconf.Program // nil if the configuration no longer has it
	failures  int
	notBefore model.Time
	stopped   bool // its users have been told to stop
	// unheard counts its users from before a reboot, whose fates are yet to be reported.
	unheard int
}

func (r *resource) closed() bool { return r.Next() != recovery.Admit || r.unheard > 0 }

func (c *Core) resource(name string) *resource {
	r := c.resources[name]
	if r == nil {
		r = &resource{name: name}
		r.Marked = slices.Contains(c.meta.Marked, name)
		c.resources[name] = r
	}
	return r
}

func (c *Core) loadResources(config *agentconf.Config) {
	c.resources = map[string]*resource{}
	for _, definition := range config.Resources {
		c.resource(definition.Name).program = definition.Recover
	}
}

// markResources records that a unit may have damaged what it uses.
func (c *Core) markResources(u *unit) {
	if u.Leaving == model.ForRecovery {
		return
	}
	for _, name := range u.Uses {
		if r := c.resource(name); !r.Marked {
			r.Marked = true
			c.meta.Marked = append(slices.Clip(c.meta.Marked), name)
			c.changes.any = true
		}
	}
}

func (c *Core) tendResources() {
	for _, name := range c.meta.Marked {
		r := c.resource(name)
		if r.Next() == recovery.StopUsers && !r.stopped {
			c.stopUsers(r)
		}
		if r.Next() == recovery.Recover && r.program != nil && !c.halted && c.due(r.notBefore) {
			co := &cohort{id: c.nextRun()}
			u := c.newUnit(model.Unit{Agent: "recover:" + name, Recovers: name}, co.id, "recover-"+name)
			c.count(u, +1)
			c.attach(u, co, nil)
			c.afterSave(Effect{
				Action: Launch, Unit: u.ID, Run: co.id, Record: u.Unit, Program: r.program, MaxOutput: c.config.MaxOutput,
			})
		}
	}
}

func (c *Core) stopUsers(r *resource) {
	r.stopped = true
	for _, u := range c.sortedUnits() {
		if !slices.Contains(u.Uses, r.name) {
			continue
		}
		if len(u.runs) > 0 {
			c.undoStart(u.runs[0])
		}
		if c.units[u.ID] == u {
			c.dismiss(u, model.ForRecovery, Effect{Action: Stop})
		}
	}
}

func (c *Core) recoverEnded(u *unit, run model.RunID, succeeded bool) {
	r := c.resource(u.Recovers)
	if !succeeded {
		r.failures++
		r.notBefore = c.now.Add(recovery.Backoff(recovery.DefaultBackoff, recovery.MaxBackoff, r.failures))
		return
	}
	r.Marked, r.stopped, r.failures = false, false, 0
	c.meta.Marked = slices.DeleteFunc(slices.Clone(c.meta.Marked), func(name string) bool { return name == r.name })
	c.notice(model.Notice{
		Event: model.EventRecovered, Agent: u.Agent, Unit: u.Name, Run: run, Text: "recovered resource " + r.name,
	})
}
