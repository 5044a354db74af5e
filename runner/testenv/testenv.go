// Package testenv gives tests the real things that they run against: a
// throw-away systemd, the project's programs, and directories that other
// accounts can enter.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// patience is long because only a failing test waits it out.
const patience = time.Minute

// startDir is read before any test can change directory.
var startDir, _ = os.Getwd()

// Skip skips the test, or fails it in CI, where everything must be present.
func Skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("cannot skip in CI: %s", why)
	}
	t.Skip(why)
}

// NeedRoot skips the test unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "needs root")
	}
}

// NeedProgram returns the path of a program, or skips the test.
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(t, "needs "+name)
	}
	return path
}

// TempDir returns a directory that is removed after the test. Unlike t.TempDir,
// it is short enough to hold sockets, and every account can enter it.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := publicDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// publicDir ignores TMPDIR, which may be long, private, or hidden by with-systemd.
func publicDir() (string, error) {
	dir, err := os.MkdirTemp("/tmp", "rt")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

// Eventually waits until done returns true, and fails the test after a minute.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %s", what)
		}
		time.Sleep(pause)
	}
}

// Output runs a command that must succeed, and returns its standard output.
func Output(t testing.TB, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// Root returns the module's directory.
func Root() string {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("testenv: no go.mod above " + startDir)
}
