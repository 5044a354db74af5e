package mkconfig

import (
	"encoding/json"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/testenv"
)

func TestMkconfigThenCheckThenRender(t *testing.T) {
	runner, agents := testenv.Build(t, "runner"), agentsDir(t)
	t.Chdir(t.TempDir())
	for _, file := range []string{"a.yaml", "b.conf"} {
		testenv.Output(t, runner, "mkconfig", "-C", "3", "-o", file, agents)
		var got struct {
			Hosts  []agentconf.Host
			Agents []agentconf.Row
		}
		if err := json.Unmarshal([]byte(testenv.Output(t, runner, "check", "--json", "-c", file)), &got); err != nil {
			t.Fatal(err)
		}
		want := agentconf.Row{Name: "scan", Host: "localhost", Max: 3, Command: []string{agents + "/scan"}}
		if len(got.Agents) != 2 || !reflect.DeepEqual(got.Agents[1], want) || got.Hosts[0] != (agentconf.Host{Name: "localhost", Slots: 3, Urgent: 1}) {
			t.Errorf("%s: got %+v", file, got)
		}
		if unit := testenv.Output(t, runner, "render", "-c", file, "scan"); !strings.Contains(unit, "\nSlice=runner.slice\n") {
			t.Errorf("%s: got %s", file, unit)
		}
	}

	testenv.Output(t, "sh", "-c", `echo 'agents: {a: {command: x, unit: {Restart: always}}}' >bad.yaml`)
	for args, want := range map[string]string{
		"mkconfig -o a.yaml":                    "file exists",
		"mkconfig -o c.yaml --format scheduler": "would not be read as scheduler",
		"mkconfig -C 2 -H a -C 4 -H b":          "-H NAME=CPUS",
		"check -c bad.yaml":                     `bad.yaml:1: unit setting "Restart" is not allowed`,
		"check --json -c none.yaml":             `{"error":{"code":"invalid","message":"none.yaml: cannot be read`,
		"render --json -c a.yaml scna":          `"code":"not-found"`,
	} {
		cmd := exec.Command(runner, strings.Fields(args)...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 125 || !strings.Contains(string(out), want) {
			t.Errorf("%s: %s: %s", args, cmd.ProcessState, out)
		}
	}
}
