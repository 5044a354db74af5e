package sched

import "example.org/unit-runner/runner/model"

// InHand returns the first of a unit's runs that has not ended, or 0.
func (c *Core) InHand(id model.UnitID) model.RunID {
	if u := c.units[id]; u != nil && len(u.runs) > 0 {
		return u.runs[0].id
	}
	return 0
}

// DependedOn returns every job that is named in the After of a job that still awaits some.
func (c *Core) DependedOn() map[model.JobID]bool {
	named, seen := map[model.JobID]bool{}, map[*job]bool{}
	for _, dependants := range c.dependants {
		for _, j := range dependants {
			if !seen[j] && j.Outcome == nil {
				seen[j] = true
				for _, id := range j.After {
					named[id] = true
				}
			}
		}
	}
	return named
}

// Record returns a job that the core Knows, or nil. It is valid until the next event.
func (c *Core) Record(id model.JobID) *model.Job { return c.lookUp(id, nil) }
