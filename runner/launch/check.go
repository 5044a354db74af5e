package launch

import (
	"fmt"
	"slices"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/unitgen"
)

// obstacle says why a setting cannot be enforced. The zero value is none.
type obstacle struct{ reason, hint string }

// check adds to unitgen's problems those of accounts, and those that a launcher
// finds with the settings that are well formed.
func check(config *agentconf.Config, self *identity, find func(*agentconf.Program, agentconf.UnitSetting) obstacle) agentconf.Problems {
	problems := unitgen.Validate(config)
	reported := map[agentconf.Problem]bool{} // programs can share their settings
	report := func(at agentconf.Position, what string, o obstacle) {
		p := agentconf.Problem{At: at, Message: what + ": " + o.reason, Hint: o.hint}
		if o != (obstacle{}) && !reported[p] {
			reported[p] = true
			problems = append(problems, p)
		}
	}
	for program := range config.Programs() {
		report(program.At, fmt.Sprintf("cannot run as %q", program.User), self.accountObstacle(program))
		for _, s := range unitgen.Settings(program) {
			if _, err := unitgen.Convert(s); err == nil {
				report(s.At, spelling(program, s)+" cannot be enforced here", find(program, s))
			}
		}
	}
	return problems
}

// spelling names a setting as the configuration does.
func spelling(p *agentconf.Program, s agentconf.UnitSetting) string {
	if slices.Contains(p.Unit, s) {
		return s.Name
	}
	return map[string]string{"MemoryMax": "memory", "CPUQuota": "cpu", "TasksMax": "tasks"}[s.Name]
}

func (me *identity) accountObstacle(p *agentconf.Program) obstacle {
	switch {
	case !me.is(p.User) && !me.isRoot():
		return obstacle{"only root can change account", "remove user, or run as root"}
	case !me.runnable && (!me.is(p.User) || unitgen.Enables(p, "DynamicUser")):
		return obstacle{"other accounts may not execute " + me.executable, "chmod o+x it"}
	}
	return obstacle{}
}
