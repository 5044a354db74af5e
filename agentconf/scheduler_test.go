package agentconf

import (
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
)

func TestSchedulerFormat(t *testing.T) {
	c := mustParse(t, "s.conf", fixture(t, "two-hosts.conf"))
	equal(t, "verbose", c.Verbose, 2)
	equal(t, "hosts", c.Hosts, []Host{{"north", 3, 2}, {"south", 4, 1}})
	equal(t, "placements", placements(c), []string{
		"fetch@north 2/2 []", "fetch@north 1/1 [fast]", "fetch@south 1/1 []", "count@north 1/1 []",
		"index@south 3/3 [coalesce=agent max=3 protocol=line]",
	})
	remote, index := c.Agent("fetch").Placements[2].Program, programOf(c, "index")
	equal(t, "ssh", remote.Command, []string{"ssh", "south.invalid", "/opt/wrap '/opt/fetch %{U} %{*}'"})
	equal(t, "input", remote.Input, InputStdin)
	equal(t, "second OK", []bool{remote.SecondOK, index.SecondOK}, []bool{true, false})
	equal(t, "protocol", index.Protocol, ProtocolLine)
	equal(t, "coalesce", c.Agent("index").Coalesce, coalesce.ByAgent)
}

func TestSchedulerHosts(t *testing.T) {
	for text, want := range map[string]Host{
		"agent=a | x":                                     {"localhost", 3, 1},
		"agent=a host=localhost | x":                      {"localhost", 3, 1},
		"agent=a | x\n%Host h 2\n%Host g 5":               {"h", 2, 1},
		"%Host h 2\n%Host localhost 5 0\nagent=a | x":     {"localhost", 5, 0},
		"%Host h -1 4\nagent=a | x\nagent=a | y":          {"h", 2, 4},
		"%Host h 2\n%Host h 7 # replaces\nagent=a | x":    {"h", 7, 1},
		"%HOST\th\t2\n%Host g\nAgent=a HOST=g max=6 | x ": {"g", 6, 1},
	} {
		c := mustParse(t, "s", text)
		host, _ := c.Host(c.Agent("a").Placements[0].Host)
		equal(t, text, host, want)
	}
	c := mustParse(t, "a.yaml", "agents: {y: {command: x}}", "s", "%Host h\nagent=a | x")
	equal(t, "a YAML agent on a host without a limit", placements(c), []string{"y@h 3/4 []", "a@h 1/1 []"})
	equal(t, "its slots", c.Hosts[0].Slots, 4)
}

func TestSchedulerCommands(t *testing.T) {
	for command, want := range map[string][]string{
		`x -d 'a %{U} %{*}' "b c"`: {"x", "-d", "a %{U} %{*}", "b c"},
		`x a=b a#b a~ {} \$ '$|'`:  {"x", "a=b", "a#b", "a~", "{}", "$", "$|"},
		"x\tcaf\xe9":               {"x", "caf\xe9"},
	} {
		equal(t, command, programOf(mustParse(t, "s", "agent=a|"+command), "a").Command, want)
	}
	for _, command := range []string{
		"a | b", "a > f", "a; b", "a && b", "a $X", `a "$X"`, "a \"`b`\"", "A=1 a", "a *.c", "a ?", "a [b]", "a ~/f",
		"exit 3", "cd /", "! a", "(a)",
	} {
		equal(t, command, programOf(mustParse(t, "s", "agent=a | "+command), "a").Command, []string{"/bin/sh", "-c", command})
	}
	equal(t, "with arguments", programOf(mustParse(t, "s", `agent=a input=args | x "$@"`), "a").Command, []string{"/bin/sh", "-c", `x "$@"`, "sh"})
	for _, line := range []string{`coalesce=agent | ssh h x 2>&1`, `| x "it's ${1}" >f`, `| tar c $* | ssh h tar x`} {
		mustParse(t, "s", "agent=a input=args "+line)
	}
}

func TestAttributesSetKeys(t *testing.T) {
	c := mustParse(t, "s", `
agent=a Timeout=5m user=root cpu=50% retries=2 then=b,c env=prod | x
agent=a timeout=1m retries=02 then=b,c | x
agent=b | x
agent=c | x`)
	a := c.Agent("a")
	first, second := a.Placements[0].Program, a.Placements[1].Program
	equal(t, "timeouts", []time.Duration{first.Timeout, second.Timeout}, []time.Duration{5 * time.Minute, time.Minute})
	equal(t, "users", []string{first.User, second.User}, []string{"root", ""})
	equal(t, "numbers", []int{first.CPUPercent, a.Retries}, []int{50, 2})
	equal(t, "then", a.Then, []string{"b", "c"})
}

func TestSchedulerErrors(t *testing.T) {
	for line, want := range map[string]string{
		"agent=b x":                       `no "|"`,
		"agents:":                         `no "|"…*.yaml`,
		"host=alpha | x":                  "no agent=",
		"agent= b | x":                    "agent= has no value",
		"agent=b host = alpha | x":        `attribute "=" has no name`,
		"agent=b agent=c | x":             "agent= is given twice",
		"agent=b/c | x":                   `"b/c" is not a valid agent name`,
		"agent=b dir='/a b' | x":          "attribute…holds a quote",
		"agent=b |":                       "command: no program",
		"agent=b | x 'y":                  "command: a single quote is never closed",
		`agent=b | x \`:                   "command: the line ends in a backslash",
		"agent=b host=alpah | x":          `unknown host "alpah" (did you mean "alpha"?)`,
		"agent=b host=localhost | x":      `unknown host "localhost"…%Host`,
		"agent=b timeout=5 | x":           `timeout: "5" has no unit`,
		"agent=b max=1 max=2 | x":         "max= is given twice",
		"agent=b hosts=alpha | x":         "hosts= is not an attribute",
		"agent=b unit=Nice=5 | x":         "unit cannot be set",
		"agent=b input=args | ssh h":      "ssh would let",
		`agent=b input=args | ssh h "$@"`: "ssh would let",
		`agent=b input=args | cd /; exec ssh h "a; b $1"`: "ssh would let",
		"agent=b input=args | x 2>&1":                     `the job's arguments would be dropped…"$@"`,
		`agent=b input=args | x '$1' \$2 >f`:              "the job's arguments would be dropped",
		"agent=a coalesce=none | x":                       `coalesce of agent "a" differs from line 2`,
		"agent=a retries=1 | x":                           `retries of agent "a" differs`,
		"%Hots h 1":                                       `unknown setting "%Hots" (did you mean "%Host"?)`,
		"%Host":                                           "%Host takes a name",
		"%Host h 1 1 1":                                   "%Host takes a name",
		"%Host h four":                                    `%Host max: "four" is not a whole number`,
		"%Host h 1 -1":                                    "%Host urgent:",
		"%Verbose":                                        "%Verbose takes one number",
		"%Host " + strings.Repeat("h", 65):                "…is not a valid host name",
	} {
		_, err := parse("s", "%Host alpha 2\nagent=a | x\n"+line+"\n")
		wantProblems(t, err, "s:3: "+want)
	}
}

func TestFits(t *testing.T) {
	p := mustParse(t, "s", "agent=a gpu fast big | x").Agent("a").Placements[0]
	equal(t, "fits", []bool{
		p.Fits("", nil), p.Fits("localhost", []string{"gpu", "big"}), p.Fits("other", nil), p.Fits("", []string{"gpu", "slow"}),
	}, []bool{true, true, false, false})
}
