package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/runner/testenv"
)

func startDaemon(b *testing.B, config string) *testenv.Daemon {
	d := testenv.NewDaemon(b, config)
	d.Log = io.Discard
	d.Start()
	return d
}

// upload returns a file name that no earlier call did.
func upload() string {
	return fmt.Sprintf("/srv/uploads/%02x/%016x.pdf", rand.IntN(256), rand.Uint64())
}

// jobLines returns distinct jobs for an agent.
func jobLines(agent string, count int) string {
	var lines strings.Builder
	for range count {
		lines.WriteString(agent + " " + upload() + "\n")
	}
	return lines.String()
}

// submitting returns work that submits other jobs each time, which it has made beforehand.
func submitting(b *testing.B, d *testenv.Daemon, rounds int, agent string, count int, flags ...string) func() {
	var batches []string
	for range rounds {
		batches = append(batches, jobLines(agent, count))
	}
	return func() {
		feed(b, d.Command(append([]string{"submit", "--stdin"}, flags...)...), batches[0])
		batches = batches[1:]
	}
}

// run runs a command that must succeed, and drops its output.
func run(b *testing.B, cmd *exec.Cmd) {
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		b.Fatalf("%s: %v", cmd, err)
	}
}

func feed(b *testing.B, cmd *exec.Cmd, stdin string) {
	cmd.Stdin = strings.NewReader(stdin)
	run(b, cmd)
}

// xargs returns work that runs a command so many times, each with a file name.
func xargs(b *testing.B, count, parallel int, command ...string) func() {
	names := jobLines("", count)
	return func() {
		feed(b, exec.Command("xargs", append([]string{"-n1", fmt.Sprint("-P", parallel)}, command...)...), names)
	}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// startTaskSpooler reports whether tsp is installed, and gives it two slots.
func startTaskSpooler(b *testing.B) bool {
	if !installed("tsp") {
		return false
	}
	b.Setenv("TS_SOCKET", filepath.Join(testenv.TempDir(b), "socket"))
	run(b, exec.Command("tsp", "-S", "2"))
	b.Cleanup(func() { run(b, exec.Command("tsp", "-K")) })
	return true
}

// startPueue reports whether pueue is installed.
func startPueue(b *testing.B) bool {
	if !installed("pueued") {
		return false
	}
	home := testenv.TempDir(b)
	for _, variable := range []string{"HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"} {
		b.Setenv(variable, home)
	}
	pueued := exec.Command("pueued")
	if err := pueued.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = pueued.Process.Signal(syscall.SIGKILL)
		_ = pueued.Wait()
	})
	testenv.Eventually(b, "pueued", func() bool { return exec.Command("pueue", "status").Run() == nil })
	return true
}

// when returns work, or nil for a peer that is missing.
func when(present bool, work func()) func() {
	if !present {
		return nil
	}
	return work
}

// settle waits until the machine is quiet, so that what one side left to do in
// the background is not charged to the next.
func settle() {
	busy := func() (ticks int) {
		var user, nice, system int
		stat, _ := os.ReadFile("/proc/stat")
		_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d", &user, &nice, &system)
		return user + nice + system
	}
	for range 100 {
		before := busy()
		if time.Sleep(100 * time.Millisecond); busy()-before <= 1 {
			return
		}
	}
}

// quietMedians is medians for long pieces of work, with a settle before each.
func quietMedians(rounds int, work ...func()) []time.Duration {
	return preparedMedians(rounds, settle, work...)
}

// goProgram builds the source of a main package.
func goProgram(b *testing.B, source string) string {
	dir := testenv.TempDir(b)
	if err := os.WriteFile(filepath.Join(dir, "program.go"), []byte(source), 0o644); err != nil {
		b.Fatal(err)
	}
	testenv.Output(b, "go", "build", "-C", dir, "-o", "program", "program.go")
	return filepath.Join(dir, "program")
}
