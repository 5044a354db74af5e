package launch

import (
	"slices"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/unitgen"
)

// Preview is an agent's unit, as a unit file.
type Preview struct {
	Agent string `json:"agent"`
	Host  string `json:"host"`
	Unit  string `json:"unit"` // its name, with stand-ins for the daemon and the run
	Text  string `json:"text"`
}

// PreviewUnit renders the unit of an agent on a host, or on its first for "".
func PreviewUnit(config *agentconf.Config, agent, host string) (Preview, error) {
	definition := config.Agent(agent)
	if definition == nil {
		names := make([]string, len(config.Agents))
		for i, known := range config.Agents {
			names[i] = known.Name
		}
		if nearest := agentconf.Nearest(agent, names); nearest != "" {
			return Preview{}, model.NotFound.Errorf("unknown agent %q (did you mean %q?)", agent, nearest)
		}
		return Preview{}, model.NotFound.Errorf("unknown agent %q (runner check lists the agents)", agent)
	}
	at := slices.IndexFunc(definition.Placements, func(p *agentconf.Placement) bool { return p.Fits(host, nil) })
	if at < 0 {
		return Preview{}, model.NotFound.Errorf("agent %q does not run on host %q (runner check lists its hosts)", agent, host)
	}
	placement := definition.Placements[at]
	unit, err := UnitFor(Request{
		Name: unitgen.Name(agent, "INSTANCE", 1), Description: "runner: " + agent + " on " + placement.Host,
		Identifier: agent, Program: placement.Program,
	})
	if err != nil {
		return Preview{}, err
	}
	text, err := unit.Render()
	return Preview{Agent: agent, Host: placement.Host, Unit: unit.Name, Text: text}, err
}
