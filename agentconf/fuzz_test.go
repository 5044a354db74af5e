package agentconf

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func FuzzYAML(f *testing.F) {
	fuzzSyntax(f, "agents.yaml", "a: &a [*a]", "agents: {a: {<<: [{command: x}]}}")
}

func FuzzScheduler(f *testing.F) { fuzzSyntax(f, "two-hosts.conf", "agent=a then=a,b | $'\\x41' \"") }

// fuzzSyntax checks that any text gives a sound model or printable problems.
func fuzzSyntax(f *testing.F, name string, seeds ...string) {
	for _, seed := range append(seeds, fixture(f, name)) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse(name, text)
		if err == nil {
			checkModel(t, c)
			return
		}
		problems, _ := errors.AsType[Problems](err)
		if len(problems) == 0 {
			t.Fatalf("an error without problems: %v", err)
		}
		for _, problem := range problems {
			if problem.At.File != name || !isPrintable(problem.Error()) {
				t.Fatalf("bad problem %q", problem.Error())
			}
		}
	})
}

func checkModel(t *testing.T, c *Config) {
	t.Helper()
	for _, agent := range c.Agents {
		if len(agent.Placements) == 0 || agent.MaxDelay < agent.Debounce ||
			slices.ContainsFunc(agent.Then, func(name string) bool { return c.Agent(name) == nil }) {
			t.Fatalf("bad agent %+v", agent)
		}
		for _, p := range agent.Placements {
			if host, _ := c.Host(p.Host); host.Slots < 1 || p.Max < 1 || p.UrgentMax < p.Max || !p.Fits(p.Host, p.Attributes) {
				t.Fatalf("bad placement %+v", p)
			}
		}
	}
	for p := range c.Programs() {
		if len(p.Command) == 0 || strings.Contains(strings.Join(slices.Concat(p.Command, p.Env), ""), "\x00") ||
			p.Protocol == ProtocolLine && p.Input != InputStdin {
			t.Fatalf("bad program %+v", p)
		}
	}
}

func FuzzJobLine(f *testing.F) {
	for _, seed := range []string{`scan 'a|b' "c" $'\xe9'`, "!agent=a host=h x | it's", "scheduler=wait |"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		job, err := ParseJobLine(line)
		if err != nil {
			if !isPrintable(err.Error()) {
				t.Fatalf("unprintable error %q", err)
			}
			return
		}
		requoted := "scan " + QuoteWords(job.Args)
		if again, err := ParseJobLine(requoted); err != nil || !slices.Equal(again.Args, job.Args) {
			t.Fatalf("%q became %q, then %q, %v", job.Args, requoted, again.Args, err)
		}
	})
}
