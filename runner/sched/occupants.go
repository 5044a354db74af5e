package sched

import "example.org/unit-runner/runner/model"

// Occupant is a run that holds a slot. Job is one of its members, or 0 if it has none left.
type Occupant struct {
	model.Scope
	Job model.JobID
}

// Occupants describes each unit that has a run in hand.
func (c *Core) Occupants() (occupants []Occupant) {
	for _, u := range c.units {
		if len(u.runs) == 0 {
			continue
		}
		o := Occupant{Scope: model.Scope{Agent: u.Agent, Host: u.Host}}
		if members := u.runs[0].members; len(members) > 0 {
			o.Job = members[0].ID
		}
		occupants = append(occupants, o)
	}
	return occupants
}
