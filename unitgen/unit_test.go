package unitgen

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"example.org/unit-runner/agentconf"
)

// load reads the keys of an agent, as a YAML mapping without its braces.
func load(t *testing.T, keys string) *agentconf.Config {
	t.Helper()
	text := "agents: {a: {command: [/opt/a, secret-word], " + keys + "}}"
	config, err := agentconf.Parse([]agentconf.File{{Name: "a.yaml", Data: []byte(text)}}, agentconf.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func unitOf(t *testing.T, keys string) Unit {
	t.Helper()
	return Unit{
		Name: Name("a", "test", 1), Description: "a test", Identifier: "a", Supervisor: "/bin/true",
		Program: load(t, keys).Agents[0].Placements[0].Program,
		Manager: Manager{System: true, Account: "root", Home: "/root"},
	}
}

// wantProperties checks the named properties. A nil one must be absent.
func wantProperties(t *testing.T, u Unit, want map[string]any) {
	t.Helper()
	properties, err := u.Properties()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]any{}
	for _, p := range properties {
		got[p.Name] = p.Value.Value()
	}
	for name, value := range want {
		if !reflect.DeepEqual(got[name], value) {
			t.Errorf("%s is %#v, want %#v", name, got[name], value)
		}
	}
}

func TestName(t *testing.T) {
	if got := Name("scan.v2 é@/", "1f", 7); got != "runner-scan.v2____-1f-7.service" {
		t.Errorf("got %s", got)
	}
	if got := Name(strings.Repeat("a", 300), "1f", 7); len(got) != 255 || !strings.HasSuffix(got, "a-1f-7.service") {
		t.Errorf("got %d bytes: %s", len(got), got)
	}
}

func TestLimitsGetAllowances(t *testing.T) {
	u := unitOf(t, "memory: 64M, tasks: 5, cpu: 50%, grace: 2s")
	u.ExtraMemory = 1000
	wantProperties(t, u, map[string]any{
		"MemoryMax": uint64(80<<20 + 1000), "MemorySwapMax": uint64(0), "TasksMax": uint64(15),
		"CPUQuotaPerSecUSec": uint64(500_000), "TimeoutStopUSec": uint64(9_000_000),
	})
	wantProperties(t, unitOf(t, "unit: {MemoryMax: 64M, MemorySwapMax: 1M, TasksMax: infinity}"),
		map[string]any{"MemoryMax": uint64(80 << 20), "MemorySwapMax": uint64(1 << 20), "TasksMax": infinity})
	wantProperties(t, unitOf(t, "unit: {MemoryMax: infinity}"), map[string]any{"MemoryMax": infinity, "MemorySwapMax": nil})
	wantProperties(t, unitOf(t, ""), map[string]any{"MemoryMax": nil, "MemorySwapMax": nil, "TasksMax": nil, "CPUQuotaPerSecUSec": nil})
}

func TestAccounts(t *testing.T) {
	wantProperties(t, unitOf(t, "user: nobody"), map[string]any{"User": "nobody", "Environment": []string{"GOMAXPROCS=1"}})
	wantProperties(t, unitOf(t, "user: root"),
		map[string]any{"User": nil, "Environment": []string{"GOMAXPROCS=1", "HOME=/root", "USER=root", "LOGNAME=root"}})
	own := unitOf(t, "user: ann")
	own.Manager = Manager{Account: "ann"}
	wantProperties(t, own, map[string]any{"User": nil, "After": []string{"basic.target"}})
}

func TestTextStaysOnItsLine(t *testing.T) {
	u := unitOf(t, `dir: "/a\nUser=root"`)
	u.Description = "100%n \xe9\nUser=root\\"
	wantProperties(t, u, map[string]any{"Description": "100%n \ufffd?User=root", "WorkingDirectory": nil})
	if text, _ := u.Render(); strings.Contains(text, "\nUser=") || !strings.Contains(text, "100%%n") {
		t.Errorf("got\n%s", text)
	}
}

func TestPropertiesHoldNoSecrets(t *testing.T) {
	u := unitOf(t, "env: {TOKEN: secret-value}")
	properties, _ := u.Properties()
	for _, p := range properties {
		if strings.Contains(p.Value.String(), "secret") {
			t.Errorf("%s is %s", p.Name, p.Value)
		}
	}
	if text, _ := u.Render(); strings.Contains(text, "secret-value") || !strings.Contains(text, "env: TOKEN\n") {
		t.Errorf("got\n%s", text)
	}
}

func TestValidate(t *testing.T) {
	for keys, want := range map[string]string{
		"unit: {ReadOnlyPaths: [/a, /b], ExecPaths: /c}": "",
		"unit: {Restart: always}":                        "run a job twice",
		"unit: {KillMode: none}":                         "not allowed",
		"unit: {Type: oneshot}":                          "not allowed",
		"unit: {StandardOutput: 'null'}":                 "not allowed",
		"unit: {ExecStartPre: /bin/x}":                   "not allowed",
		"unit: {Environment: A=1}":                       "every account can read",
		"unit: {protectsystem: strict}":                  "did you mean ProtectSystem?",
		"unit: {ProtectSystem: strcit}":                  "did you mean strict?",
		"unit: {PrivateTmp: maybe}":                      "neither yes nor no",
		"unit: {ReadOnlyPaths: a}":                       "not an absolute path",
		"unit: {StateDirectory: ../a}":                   "not a plain relative name",
		"unit: {Nice: 20}":                               "from -20 to 19",
		"unit: {UMask: 0999}":                            "octal",
		"unit: {LimitNOFILE: '9:8'}":                     "soft limit",
		"unit: {LimitAS: 1G}":                            "address space",
		"unit: {SystemCallFilter: '@sytem-service'}":     "did you mean @system-service?",
		"unit: {CPUAffinity: 3-1}":                       "from 3 to",
		"unit: {IPAddressDeny: example.invalid}":         "not an address",
		"unit: {Group: \"a\\nb\"}":                       "one line",
		"unit: {Group: ''}":                              "no value",
		"unit: {RestrictAddressFamilies: }":              "no value",
		"unit: {RestrictAddressFamilies: ~AF_PAKCET}":    "did you mean AF_PACKET?",
		"unit: {Nice: [1, 2]}":                           "set twice",
		"memory: 1G, unit: {MemoryMax: 2G}":              "set twice",
	} {
		got := Validate(load(t, keys)).Error()
		if (want != "") != strings.HasPrefix(got, "a.yaml:1: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestASettingThatIsOffNeedsNothing(t *testing.T) {
	for value, want := range map[string]Need{"strict": NeedsNamespace, "true": NeedsNamespace, "off": 0} {
		if got := Needs(agentconf.UnitSetting{Name: "ProtectSystem", Value: value}); got != want {
			t.Errorf("%s: got %b, want %b", value, got, want)
		}
	}
}

// The error for an unknown setting sends people there.
func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../docs/units.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range SettingNames() {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("%s is missing", name)
		}
	}
}
