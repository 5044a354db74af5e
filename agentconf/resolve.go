package agentconf

import (
	"cmp"
	"slices"
	"strings"
)

const (
	defaultHost = "localhost"
	// unlimited is the slots of a %Host without a maximum, until they are counted.
	unlimited = -1
	// maxPlacements bounds agents times hosts, which a small file can make huge.
	maxPlacements = 1_000_000
)

type hostDraft struct {
	Host
	at     Position
	demand int // the sum of its placements' maxima
}

// agentDraft is an agent with its YAML definition or its scheduler lines.
type agentDraft struct {
	*Agent
	drafts []*draft
}

func (l *loader) addHost(host Host, at Position) {
	l.check(at, "", CheckName("host", host.Name))
	switch first := l.hosts.byName[host.Name]; {
	case first == nil:
		l.hosts.add(host.Name, &hostDraft{Host: host, at: at})
	case first.at.File == at.File: // a repeated %Host replaces the limits
		first.Host, first.at = host, at
	case first.Host != host:
		l.report(at, "host "+quote(host.Name)+" has other limits at "+first.at.String(), "make the two agree, or remove one")
	}
}

func (l *loader) addAgent(d *draft) {
	name, at := d.agent.Name, d.agent.At
	l.check(at, "", CheckName("agent", name))
	if first := l.agents.byName[name]; first != nil {
		l.redefined("agent", name, at, first.At)
		return
	}
	agent := d.agent // a copy, so that the configuration does not keep the draft alive
	l.agents.add(name, &agentDraft{Agent: &agent, drafts: []*draft{d}})
}

func (l *loader) redefined(kind, name string, at, first Position) {
	l.report(at, kind+" "+quote(name)+" is already defined at "+first.String(), "rename or remove one of the two")
}

// resolve checks the names that definitions refer to, and builds the model.
func (l *loader) resolve() {
	if l.hosts.names == nil {
		l.addHost(Host{Name: defaultHost, Slots: l.options.CPUs, Urgent: defaultUrgent}, Position{})
	}
	placements := 0
	for _, name := range l.agents.names {
		for _, d := range l.agents.byName[name].drafts {
			l.checkReferences(d)
			within := placements <= maxPlacements
			if placements += len(l.hostsOf(d)); within && placements > maxPlacements {
				l.report(d.agent.At, "there are more than 1,000,000 pairs of an agent and a host", "list the hosts of each agent")
			}
		}
	}
	l.checkCycles()
	if len(l.problems) == 0 {
		l.build()
	}
}

func (l *loader) checkReferences(d *draft) {
	hostHint := "declare it under the top-level hosts"
	if d.oneHost {
		hostHint = `declare it with "%Host NAME MAX"`
	}
	checkKnown(l, "host", d.hosts, &l.hosts, hostHint)
	checkKnown(l, "agent", d.then, &l.agents, "then takes the names of agents")
	checkKnown(l, "resource", d.uses, &l.resources, "declare it under the top-level resources")
}

func checkKnown[T any](l *loader, kind string, references []reference, known *registry[T], hint string) {
	for _, r := range references {
		if _, found := known.byName[r.name]; !found && !l.incomplete {
			l.report(r.at, "unknown "+kind+" "+quote(r.name), l.suggest(r.name, known.names, hint))
		}
	}
}

func (l *loader) hostsOf(d *draft) []string {
	switch {
	case d.hosts != nil:
		return namesOf(d.hosts)
	case !d.oneHost:
		return l.hosts.names
	case l.hosts.byName[defaultHost] != nil:
		return []string{defaultHost}
	}
	return l.hosts.names[:1]
}

// checkCycles reports each then that leads back to an agent before it.
func (l *loader) checkCycles() {
	const done = -1
	var path []string
	place := make(map[string]int, len(l.agents.names)) // on the path, or done
	var visit func(name string)
	visit = func(name string) {
		agent := l.agents.byName[name]
		if _, seen := place[name]; seen || agent == nil {
			return
		}
		place[name], path = len(path), append(path, name)
		for _, next := range agent.drafts[0].then {
			if start, seen := place[next.name]; seen && start != done {
				l.report(next.at, "then makes a cycle: "+describeCycle(path[start:]), "its jobs would never end; remove one step")
			}
			visit(next.name)
		}
		place[name], path = done, path[:len(path)-1]
	}
	for _, name := range l.agents.names {
		visit(name)
	}
}

func describeCycle(names []string) string {
	const shown = 8
	if len(names) > shown {
		names = slices.Concat(names[:shown-2], []string{"..."}, names[len(names)-1:])
	}
	return printable(strings.Join(names, " -> ") + " -> " + names[0])
}

func (l *loader) build() {
	c := l.config
	c.agents = make(map[string]*Agent, len(l.agents.names))
	for _, name := range l.agents.names {
		agent := l.agents.byName[name]
		if first := agent.drafts[0]; first.oneHost {
			agent.Placements = l.placeLines(agent.drafts)
		} else {
			agent.Placements = l.placeAgent(first)
		}
		c.Agents, c.agents[name] = append(c.Agents, agent.Agent), agent.Agent
	}
	c.hosts = make(map[string]Host, len(l.hosts.names))
	for _, name := range l.hosts.names {
		host := l.hosts.byName[name]
		if host.Slots == unlimited {
			host.Slots = max(host.demand, 1)
		}
		c.Hosts, c.hosts[name] = append(c.Hosts, host.Host), host.Host
	}
	for _, name := range l.resources.names {
		c.Resources = append(c.Resources, &Resource{Name: name, Recover: l.resources.byName[name].program})
	}
}

// placeAgent places a YAML agent on each of its hosts.
func (l *loader) placeAgent(d *draft) []*Placement {
	names := l.hostsOf(d)
	values, placements := make([]Placement, len(names)), make([]*Placement, len(names))
	for i, name := range names {
		host := l.hosts.byName[name]
		slots := host.Slots
		if slots == unlimited {
			slots = l.options.CPUs
		}
		values[i] = Placement{Host: name, Max: cmp.Or(d.max, slots), UrgentMax: cmp.Or(d.max, slots+host.Urgent), Program: d.program}
		placements[i] = &values[i]
		host.demand += values[i].Max
	}
	return placements
}

// placeLines makes one placement of each set of identical scheduler lines.
func (l *loader) placeLines(lines []*draft) []*Placement {
	type identity struct{ host, attributes, command string }
	var placements []*Placement
	seen := map[identity]*Placement{}
	for _, d := range lines {
		id := identity{l.hostsOf(d)[0], strings.Join(d.attributes, " "), strings.Join(d.program.Command, "\x00")}
		p := seen[id]
		if p == nil {
			p = &Placement{Host: id.host, Attributes: d.attributes, Program: d.program}
			seen[id], placements = p, append(placements, p)
		}
		slots := cmp.Or(d.max, p.Max+1)
		l.hosts.byName[id.host].demand += slots - p.Max
		p.Max, p.UrgentMax = slots, slots
	}
	return placements
}
