package testenv

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// TestUnderSystemd runs itself in a child, which ends as the variable says.
func TestUnderSystemd(t *testing.T) {
	const variable = "RUNNER_TEST_ENDING"
	if ending := os.Getenv(variable); ending != "" {
		if !UnderSystemd(t) {
			return
		}
		t.Log("pid 1 is", Output(t, "cat", "/proc/1/comm"), "programs are in", os.Getenv(binDirVariable))
		switch ending {
		case "fail":
			t.Fail()
		case "skip":
			t.SkipNow()
		}
		return
	}

	NeedRoot(t)
	NeedProgram(t, "/usr/lib/systemd/systemd")
	NeedProgram(t, "dbus-daemon")
	for _, c := range []struct{ ending, ci, verdict string }{
		{"pass", "", "PASS"},
		{"fail", "", "FAIL"},
		{"skip", "", "SKIP"},
		{"skip", "true", "FAIL"},
	} {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^TestUnderSystemd$")
		child.Env = append(os.Environ(), variable+"="+c.ending, "CI="+c.ci)
		output, _ := child.CombinedOutput()
		out := string(output)
		if !strings.Contains(out, "\n--- "+c.verdict) || !strings.Contains(out, "pid 1 is systemd") {
			t.Fatalf("%+v gave:\n%s", c, out)
		}
		_, rest, _ := strings.Cut(out, "programs are in ")
		Eventually(t, "the directory of programs is removed", func() bool {
			_, err := os.Stat(strings.Fields(rest)[0])
			return os.IsNotExist(err)
		})
	}
}
