package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// TestTheGuide runs the guide's shell blocks, in order, on a throw-away system.
func TestTheGuide(t *testing.T) {
	t.Parallel()
	testenv.NeedProgram(t, "inotifywait")
	if !testenv.UnderSystemd(t, "--overlay") {
		return
	}
	run := func(script string) string {
		t.Helper()
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin"}
		result := testenv.Capture(t, cmd)
		if result.Status != 0 {
			t.Fatalf("%s\n%+v", script, result)
		}
		return result.Stdout
	}
	// What the package would have done.
	run(`install ` + testenv.Build(t, "runner") + ` /usr/bin/runner
		groupadd -f runner; id runner-job || useradd --system runner-job
		mkdir -p /etc/runner/agents.d; echo 'agents: {}' >/etc/runner/agents.yaml
		systemd-run --unit runner --service-type notify runner daemon`)

	guide, err := os.ReadFile(testenv.Root() + "/docs/guide.md")
	equal(t, "read", err, nil)
	var out strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		out.WriteString(run(block[1]))
		// A reader takes a moment between blocks; these are what that moment is for.
		switch {
		case strings.Contains(block[1], "inotifywait"):
			awaitJournal(t, "Watches established")
		case strings.Contains(block[1], "cp "):
			awaitJournal(t, "Queued job 1 for scan")
		case strings.Contains(block[1], "runner wait"):
			awaitJournal(t, "reindex (job 2) exited")
		}
	}
	contains(t, out.String(), "succeeded  exit 0", "Triggered", "/var/spool/uploads/report.txt", "Run 1 of scan (job 1) exited with code 0", "reindexing after 1 uploads")
	equal(t, "jobs of the hook, called twice", strings.Count(run("runner list --agent scan 4f1c"), "4f1c"), 1)
}
