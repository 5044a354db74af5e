package agentconf

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
)

func TestYAMLSetsEveryKey(t *testing.T) {
	c := mustParse(t, "a.yaml", fixture(t, "agents.yaml"))
	equal(t, "limits", []int64{int64(c.MaxQueue), c.MaxOutput, int64(c.Keep), c.MaxDisk}, []int64{5000, 3 << 19, int64(36 * time.Hour), 2 << 30})
	equal(t, "hosts", c.Hosts, []Host{{"localhost", 4, 1}, {"big", 8, 2}})
	equal(t, "placements", placements(c), []string{
		"unpack@localhost 4/5 []", "unpack@big 8/10 []", "scan@big 2/2 []", "reindex@localhost 4/5 []", "warm@localhost 4/5 []",
	})
	equal(t, "spelling", programOf(c, "unpack").Command, []string{"/opt/unpack", "010", "yes", ""})
	at := func(line int) Position { return Position{"a.yaml", line} }
	equal(t, "scan", *programOf(c, "scan"), Program{
		At: at(25), Command: []string{"/opt/scan", "--name", "two words", "--"},
		Timeout: 90 * time.Second, Grace: time.Second,
		StartTimeout: time.Minute, SilenceTimeout: 3 * time.Minute, IdleTimeout: 15 * time.Minute,
		User: "scanner", Dir: "/srv", Env: []string{"A=yes", "Z=1.10"}, Memory: 512 << 20, CPUPercent: 150, Tasks: 20,
		Unit: []UnitSetting{{at(40), "ProtectSystem", "strict"}, {at(41), "ReadWritePaths", "/srv/a"}, {at(41), "ReadWritePaths", "/srv/b"}},
	})
	scan, reindex := *c.Agent("scan"), *c.Agent("reindex")
	scan.Placements, reindex.Placements = nil, nil
	equal(t, "scan", scan, Agent{Name: "scan", At: at(25), Retries: 2, Backoff: 3 * time.Second, Then: []string{"reindex"}})
	equal(t, "reindex", reindex, Agent{
		Name: "reindex", At: at(43), Coalesce: coalesce.ByAgent, Debounce: 2 * time.Second, MaxDelay: time.Minute, Backoff: time.Second,
	})
	equal(t, "uses", programOf(c, "reindex").Uses, []string{"index"})
	warm := programOf(c, "warm")
	equal(t, "protocol", warm.Protocol, ProtocolLine)
	equal(t, "warm times", []time.Duration{warm.StartTimeout, warm.SilenceTimeout, warm.IdleTimeout, c.Agent("warm").MaxDelay},
		[]time.Duration{5 * time.Second, 0, time.Hour, 4 * time.Second})
	equal(t, "recover timeout", c.Resources[0].Recover.Timeout, 10*time.Minute)

	var programs []string
	for p := range c.Programs() {
		programs = append(programs, p.Command[0]+" "+p.User)
		equal(t, "spare capacity, which concurrent appends would share", cap(p.Command), len(p.Command))
	}
	equal(t, "programs", programs, []string{"/opt/unpack jobs", "/opt/scan scanner", "/opt/reindex jobs", "/opt/warm jobs", "/opt/repair root"})
}

func TestEmptyFilesHaveDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "agents:\nhosts:\n", "agents: {}\n---\n"} {
		c := mustParse(t, "a.YML", text)
		equal(t, "limits", []int64{int64(c.MaxQueue), c.MaxOutput, int64(c.Keep), c.MaxDisk}, []int64{1e6, 64 << 20, int64(7 * day), 1 << 30})
		equal(t, "hosts", c.Hosts, []Host{{"localhost", 3, 1}})
		host, found := c.Host("localhost")
		if _, other := c.Host("x"); !found || other || host != c.Hosts[0] || c.Agent("x") != nil {
			t.Errorf("%q: wrong look-ups", text)
		}
	}
}

func TestOptionsFillDefaults(t *testing.T) {
	c, err := Parse([]File{{"a.yaml", []byte("agents: {y: {command: x}}")}, {"b", []byte("agent=s | x")}},
		Options{DefaultUser: "nobody", DefaultDir: "/here", DefaultProtocol: ProtocolLine})
	if err != nil {
		t.Fatal(err)
	}
	y, s := programOf(c, "y"), programOf(c, "s")
	equal(t, "defaults", []string{y.User, y.Dir, s.User, s.Dir}, []string{"nobody", "/here", "nobody", "/here"})
	equal(t, "protocols", []Protocol{y.Protocol, s.Protocol}, []Protocol{ProtocolExec, ProtocolLine})
}

func TestMergesAndLetterCase(t *testing.T) {
	c := mustParse(t, "a.yaml", `
x-a: &a {retries: 1, tasks: 1, command: x}
x-b: &b {<<: *a, Retries: 2, max: 2}
x-c: &c {max: 3, timeout: 3s}
Agents:
  one: {TASKS: 9, <<: [*b, *c], Coalesce: NONE, protocol: Line}
`)
	agent, p := c.Agent("one"), programOf(c, "one")
	equal(t, "merged", []int{agent.Retries, agent.Placements[0].Max, p.Tasks, int(p.Timeout.Seconds())}, []int{2, 2, 9, 3})
	equal(t, "coalesce", agent.Coalesce, coalesce.Never)
	equal(t, "input", p.Input, InputStdin)
}

func TestAgentKeyErrors(t *testing.T) {
	for keys, want := range map[string]string{
		`command: x, timout: 1s`:                       `unknown key "timout" (did you mean "timeout"?)`,
		`command: x, mxa: 1`:                           `unknown key "mxa" (did you mean "max"?)`,
		`command: x, colour: red`:                      `unknown key "colour" (the keys here are command, `,
		`command: x, max:2`:                            `unknown key…space after`,
		`command: x, "\e[2J": 1`:                       `unknown key "\x1b[2j"`,
		`command: x, max: 1, Max: 2`:                   `"Max" is already set on line 2`,
		`max: 1`:                                       `"a" has no command`,
		`command: []`:                                  `command names no program`,
		`command: `:                                    `command names no program`,
		`command: "x | y"`:                             `command: unquoted "|"…sh, -c`,
		`command: x $HOME`:                             `command: unquoted "$"`,
		`command: "x\ny"`:                              `command: unquoted "\n"`,
		`command: A=1 x`:                               `command: "A=1" sets a variable`,
		`command: [x, {a: b}]`:                         `command: expected a single value`,
		`command: [x, "a\0"]`:                          `command: a NUL byte`,
		`command: [test, !x y]`:                        `YAML tag "!x"`,
		`command: [x, &y , z]`:                         `command: a list item is empty`,
		`command: /usr/bin/ssh h x`:                    `ssh would let`,
		`command: timeout 5 ssh h x`:                   `ssh would let`,
		`command: ssh h x, input: stdni`:               `input: unknown value "stdni" (write args or stdin)`,
		`command: x, protocol: line, input: args`:      `input args contradicts`,
		`command: x, idle_timeout: 1s`:                 `idle_timeout has no effect`,
		`command: x, protocol: ln, idle_timeout: 1s`:   `protocol: unknown value`,
		`command: x, max_delay: 1s`:                    `max_delay has no effect`,
		`command: x, max_delay: 1s, debounce: 2s`:      `max_delay is shorter`,
		`command: x, max_delay: soon, debounce: 2s`:    `max_delay: "soon" is not a duration`,
		`command: x, timeout: 30`:                      `timeout: "30" has no unit (write 30s`,
		`command: x, timeout: `:                        `timeout has no value`,
		`command: x, max: 0`:                           `max: "0" is not a whole number from 1`,
		`command: x, memory: 512`:                      `memory: "512" is less than 1M`,
		`command: x, cpu: 0.1%`:                        `cpu: "0.1%" is not a CPU limit`,
		`command: x, dir: ~/x`:                         `dir: "~/x" is not an absolute path`,
		`command: x, user: a b`:                        `user: "a b" is not an account name`,
		`command: x, env: [A=b]`:                       `expected keys and values under "env"`,
		`command: x, env: {1A: b}`:                     `env: "1A" is not a valid variable name`,
		`command: x, env: {THREAD_UNIQUE: b}`:          `env: THREAD_UNIQUE is set by runner`,
		`command: x, unit: {A: []}`:                    `unit: "A" has an empty list`,
		`command: x, hosts: []`:                        `hosts names no host`,
		`command: x, hosts: localhots`:                 `unknown host "localhots" (did you mean "localhost"?)`,
		`command: x, then: "a, b"`:                     `then: "a, b" is not one name`,
		`command: x, then: A`:                          `unknown agent "A" (did you mean "a"?)`,
		`command: x, then: a`:                          `then makes a cycle: a -> a`,
		`command: x, uses: db`:                         `unknown resource "db"`,
		`command: x, <<: 3`:                            `expected keys and values under "<<"`,
		`command: x, protocol: line, idle_timeout: 0s`: `idle_timeout: must be more than 0`,
	} {
		_, err := parse("a.yaml", "agents:\n  a: {"+keys+"}\n")
		wantProblems(t, err, "a.yaml:2: "+want)
	}
}

func TestSSHWithoutArgumentsIsAllowed(t *testing.T) {
	for _, keys := range []string{"ssh h x, input: stdin", "ssh h x, coalesce: agent", "ssh h x, protocol: line", "sudo systemctl reload ssh"} {
		if _, err := parse("a.yaml", "agents: {a: {command: "+keys+"}}"); err != nil {
			t.Errorf("%s: %v", keys, err)
		}
	}
}

func TestAllErrorsComeAtOnceInOrder(t *testing.T) {
	_, err := parse("a.yaml", `x-bad: &bad {command: x, retries: many}
agents:
  a: {<<: *bad, then: b}
  b: {<<: *bad, then: a}
  -c: {command: x}
  d: /bin/true
hosts: {h: {slot: 1}}
keep: 0
resources:
  r: {recover: x, timeout: 0, then: a}
agnets: {}
`)
	wantProblems(t, err, "a.yaml:1: retries:", "a.yaml:4: then makes a cycle: a -> b -> a", `a.yaml:5: "-c" is not a valid agent name`,
		"a.yaml:6: expected keys", `a.yaml:7: …"slots"?`, "a.yaml:8: keep: must be more",
		`a.yaml:10: unknown key "then"`, "a.yaml:10: timeout: must be more", `a.yaml:11: …"agents"?`)
}

func TestUnreadableYAML(t *testing.T) {
	const start = "agents:\n  a:\n    command: x\n"
	for text, want := range map[string]string{
		start + "\tmax: 1\n    retries: 1\n":                                "a.yaml:4: invalid YAML…tabs",
		start + "    max: 1\n   retries: 1\n  b: \n":                        "a.yaml:5: invalid YAML",
		start + "    then: [b\n    max: 1\n":                                "a.yaml:4: invalid YAML",
		start + "    dir: /caf\xe9\n    max: 1\n":                           "a.yaml:4: invalid YAML…UTF-8",
		start + "    <<: *none\n    max: 1\n":                               "a.yaml:4: invalid YAML…anchor",
		start + "    dir: \x1b\n":                                           "a.yaml:4: invalid YAML…control",
		start + "\x00":                                                      "a.yaml:4: the file holds a NUL",
		start + "---\nuser: x\n":                                            "a.yaml:5: a second YAML document",
		"%Host h 1\nagent=a | x\n":                                          "a.yaml:1: invalid YAML…scheduler format",
		"- a\n":                                                             "a.yaml:1: expected keys and values",
		"agents: &a {b: *a}":                                                `a.yaml:1: alias "a" refers to itself`,
		"x-: " + strings.Repeat("[", 100) + strings.Repeat("]", 100):        "a.yaml:1: values are nested",
		strings.Repeat("[", 1<<20):                                          "a.yaml…64 deep",
		"x-0: &a0 {}\n" + numbered("x-{next}: &a{next} {<<: *a{i}}\n", 100): "a.yaml:65: values are nested",
		"x-0: &a0 x\n" + numbered("x-{next}: &a{next} [*a{i}, *a{i}, *a{i}, *a{i}]\n", 50):                         "a.yaml:12: aliases make",
		"x-0: &a " + strings.Repeat("x", 1<<20) + "\nagents: {a: {command: [" + strings.Repeat("*a,", 100) + "]}}": "a.yaml:2: aliases make",
		strings.Repeat("#", maxFileBytes+1): "a.yaml: the file is larger than 4 MiB",
	} {
		_, err := parse("a.yaml", text)
		wantProblems(t, err, want)
	}
}

func TestTooManyPlacements(t *testing.T) {
	_, err := parse("a.yaml", "hosts:\n"+numbered("  h{i}:\n", 2000)+"agents:\n"+numbered("  a{i}: {command: x}\n", 2000))
	wantProblems(t, err, "a.yaml:2503: there are more than 1,000,000 pairs")
}

func TestLongCycleIsShortened(t *testing.T) {
	_, err := parse("a.yaml", "agents:\n"+numbered("  a{i}: {command: x, then: a{next}}\n", 999)+"  a999: {command: x, then: a0}\n")
	wantProblems(t, err, "a.yaml:1001: then makes a cycle: a0 -> a1 -> a2 -> a3 -> a4 -> a5 -> ... -> a999 -> a0 (")
}

func TestDiamondIsNoCycle(t *testing.T) {
	c := mustParse(t, "a.yaml", "agents: {a: {command: x, then: [b, c, b]}, b: {command: x, then: c}, c: {command: x}}")
	if then := c.Agent("a").Then; !slices.Equal(then, []string{"b", "c"}) {
		t.Errorf("then = %v", then)
	}
}
