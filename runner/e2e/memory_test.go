package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestABurstLeavesNoMemoryBehind(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Run("pause")
	equal(t, "submit", d.Feed(strings.Repeat("sh "+strings.Repeat("x", 1000)+"\n", 30_000), "submit", "--stdin").Status, 0)
	d.Run("cancel", "--agent", "sh")
	testenv.Eventually(t, "a small daemon", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.PID()))
		_, rest, _ := strings.Cut(string(status), "RssAnon:")
		var kib int
		_, err := fmt.Sscan(rest, &kib)
		return err == nil && kib < 40<<10
	})
}
