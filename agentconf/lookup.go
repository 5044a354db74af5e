package agentconf

import (
	"iter"
	"slices"
)

// Agent returns the agent of that name, or nil.
func (c *Config) Agent(name string) *Agent { return c.agents[name] }

// Host returns the host of that name.
func (c *Config) Host(name string) (Host, bool) {
	host, ok := c.hosts[name]
	return host, ok
}

// Programs yields every program once: the agents', then the recover programs.
func (c *Config) Programs() iter.Seq[*Program] {
	return func(yield func(*Program) bool) {
		var last *Program // placements that share a program are adjacent
		for _, agent := range c.Agents {
			for _, placement := range agent.Placements {
				if placement.Program != last && !yield(placement.Program) {
					return
				}
				last = placement.Program
			}
		}
		for _, resource := range c.Resources {
			if !yield(resource.Recover) {
				return
			}
		}
	}
}

// Fits reports whether a job that asks for a host ("" for any) and for
// attributes may run here.
func (p *Placement) Fits(host string, attributes []string) bool {
	if host != "" && host != p.Host {
		return false
	}
	for _, attribute := range attributes {
		if _, found := slices.BinarySearch(p.Attributes, attribute); !found {
			return false
		}
	}
	return true
}
