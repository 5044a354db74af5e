package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// A unit is started early only behind a brief run, which a busy machine may
// stretch. So each case is repeated until it has met such a unit, and must hold every time.
func TestUnitsThatAreStartedEarly(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.StartDaemon(t, `
hosts: {localhost: {slots: 1}}
agents: {sh: {command: [sh, -c]}}`)
	runner := d.Program + " %s --socket " + d.Socket
	round := 0
	// behind queues a brief job, one that runs between, and a last, whose id it returns.
	behind := func(between, last string) string {
		round++
		d.Run("pause")
		d.Run("submit", "sh", "")
		d.Run("submit", "sh", between)
		id := d.Run("submit", "sh", last)
		d.Run("resume")
		return id
	}
	startsOf := func(id string) int {
		unit := d.Show(id).Unit
		return strings.Count(awaitJournal(t, "exited with code 0", "-u", unit), "Started "+unit)
	}

	const count = `wc -l <"$RUNNER_TRIGGERS"`
	d.Write("duplicate", count)
	testenv.Eventually(t, "a job to join behind an early unit", func() bool {
		id := behind(fmt.Sprintf(runner+` sh "$(cat %s/duplicate)"`, "submit", d.Dir), count)
		d.Run("wait", "--all")
		equal(t, "jobs that the run was told of", d.Run("logs", id), "2")
		return startsOf(id) == 2
	})

	testenv.Eventually(t, "a pause to strand an early unit", func() bool {
		id := behind(fmt.Sprintf(runner, "pause"), fmt.Sprintf("echo >>%s/ran%d", d.Dir, round+1))
		testenv.Eventually(t, "every unit to leave", func() bool {
			files, err := os.ReadDir(filepath.Join(d.StateDir, "units"))
			return err == nil && statusOf(t, d).Paused && len(files) == 0 && testenv.Output(t, "systemctl", "list-units", "--all", "--no-legend", "runner-*") == ""
		})
		equal(t, "what ran under the pause", d.Read(fmt.Sprint("ran", round)), "")
		d.Run("resume")
		d.Run("wait", id)
		equal(t, "what ran after it", d.Read(fmt.Sprint("ran", round)), "\n")
		return startsOf(id) == 2
	})
}

func TestWhatASupervisorLeavesToItsCommand(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t) {
		return
	}
	d := testenv.StartDaemon(t, `
hosts: {localhost: {slots: 1}}
agents:
  slack: {command: [cat, /proc/self/timerslack_ns]}
  count: {command: [wc, -c], input: stdin}`)
	equal(t, "timer slack", d.Run("exec", "slack")+"\n", testenv.Output(t, "cat", "/proc/1/timerslack_ns"))
	word := strings.Repeat("x", 99_999)
	equal(t, "a line longer than a pipe", d.Run("exec", "count", word, word, word), "300000")
}
