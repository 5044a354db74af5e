package testenv

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// binDirVariable hands the directory of built programs to a re-run.
const binDirVariable = "RUNNER_TEST_BIN"

// lifeline stays open, and safe from the collector, until this process ends.
var lifeline io.Closer //nolint:unused // it only has to be held

// binDir outlives every test, so a child removes it when this process ends,
// however it ends.
var binDir = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv(binDirVariable); dir != "" {
		return dir, nil
	}
	dir, err := publicDir()
	if err != nil {
		return "", err
	}
	sweeper := exec.Command("sh", "-c", `read -r _; rm -rf "$0"`, dir)
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if lifeline, err = sweeper.StdinPipe(); err != nil {
		return "", err
	}
	return dir, sweeper.Start()
})

// Build returns the path of a static build of ./cmd/NAME that every account can
// run. A test process and its re-runs under systemd share one build.
func Build(t testing.TB, name string) string {
	t.Helper()
	dir, err := binDir()
	if err != nil {
		t.Fatal(err)
	}
	lock, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		t.Fatal(err)
	}

	program := filepath.Join(dir, name)
	if _, err := os.Stat(program); err == nil {
		return program
	}
	Output(t, "env", "CGO_ENABLED=0", "go", "build", "-C", Root(), "-buildvcs=false", "-o", program, "./cmd/"+name)
	if err := os.Chmod(program, 0o755); err != nil {
		t.Fatal(err)
	}
	return program
}
