package mkconfig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/agentconf"
)

// agentsDir has a name that needs quoting at every level.
func agentsDir(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), `it's "my" $dir: #1 \ %h`)
	if err := os.MkdirAll(dir+"/lib", 0o755); err != nil {
		t.Fatal(err)
	}
	for name, mode := range map[string]os.FileMode{
		"scan": 0o755, "null": 0o700, "scan.bak": 0o755, "engine-shell": 0o755, "notes": 0o644, "two words": 0o755,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho \"${0##*/} on ${ON:-localhost}\"\n"), mode); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestWhatItWritesLoadsAndRuns(t *testing.T) {
	dir := agentsDir(t)
	for _, hosts := range [][]string{{"localhost"}, {"esac=8"}, {"localhost", "esac=8"}} {
		for _, name := range []string{"a.yaml", "a.conf"} {
			text, skipped, err := Write(Request{Dir: dir, Hosts: hosts, CPUs: 3, Remote: `env ON=%h sh -c "%s"`, Scheduler: name == "a.conf"})
			if err != nil || len(skipped) != 1 || !strings.Contains(skipped[0], "two words") {
				t.Fatalf("%s for %v: %v, skipped %q", name, hosts, err, skipped)
			}
			config, err := agentconf.Parse([]agentconf.File{{Name: name, Data: []byte(text)}}, agentconf.Options{})
			if err != nil {
				t.Fatal(err)
			}
			var got, want []string
			for _, row := range config.Rows() {
				cmd := exec.Command(row.Command[0], row.Command[1:]...)
				cmd.Env = append(os.Environ(), "RUNNER_HOST="+row.Host)
				out, _ := cmd.CombinedOutput()
				got = append(got, fmt.Sprintf("%s: %d of %s", row.Name, row.Max, out))
				if input := config.Agent(row.Name).Placements[0].Program.Input; row.Host != "localhost" && input != agentconf.InputStdin {
					t.Errorf("a remote agent takes arguments:\n%s", text)
				}
			}
			for _, agent := range []string{"null", "scan"} {
				for _, host := range hosts {
					want = append(want, fmt.Sprintf(map[string]string{"localhost": "%s: 3 of %[1]s on localhost\n", "esac=8": "%s: 8 of %[1]s on esac\n"}[host], agent))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q, from\n%s", got, want, text)
			}
		}
	}
}

func TestWarmAgentsOverSSH(t *testing.T) {
	for _, name := range []string{"a.yaml", "a.conf"} {
		text, _, err := Write(Request{Dir: agentsDir(t), Hosts: []string{"far.invalid"}, Warm: true, Scheduler: name == "a.conf"})
		if err != nil {
			t.Fatal(err)
		}
		config, _ := agentconf.Parse([]agentconf.File{{Name: name, Data: []byte(text)}}, agentconf.Options{})
		p := config.Agent("scan").Placements[0].Program
		if p.Protocol != agentconf.ProtocolLine || !slices.Equal(p.Command[:4], []string{"ssh", "-o", "BatchMode=yes", "far.invalid"}) {
			t.Errorf("got %+v", p)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, request := range map[string]Request{
		"not a valid host":   {Hosts: []string{"-oProxyCommand"}},
		"not a whole number": {Hosts: []string{"a=0"}},
		"given twice":        {Hosts: []string{"a", "a=2"}},
		"needs one %s":       {Remote: "ssh %h"},
		"shell syntax":       {Remote: "ssh %h %s | cat"},
		"printable":          {Dir: "/a\nb"},
		"holds no agent":     {Dir: t.TempDir()},
		"no such file":       {Dir: t.TempDir() + "/none"},
	} {
		if _, _, err := Write(request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", request, err, want)
		}
	}
}
