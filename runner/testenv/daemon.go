package testenv

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Daemon is a real runner daemon, with a directory of its own.
type Daemon struct {
	// Dir holds the other paths, and any files of the test. Every account may write there.
	Dir, Config, StateDir, Socket string
	Program                       string
	// Flags are added to runner daemon.
	Flags []string
	// Log takes the daemon's standard error.
	Log io.Writer
	// Prepare, if not nil, may change every command before it starts.
	Prepare func(*exec.Cmd)

	t       testing.TB
	process *exec.Cmd
}

// NewDaemon sets a daemon up, and does not start it. When the test ends, its
// jobs are cancelled and it is stopped.
func NewDaemon(t testing.TB, config string, flags ...string) *Daemon {
	t.Helper()
	dir := TempDir(t)
	d := &Daemon{
		Dir: dir, Config: filepath.Join(dir, "agents.yaml"), StateDir: filepath.Join(dir, "state"), Socket: filepath.Join(dir, "socket"),
		Program: Build(t, "runner"), Flags: flags, Log: t.Output(), t: t,
	}
	d.check(os.Chmod(dir, 0o777|os.ModeSticky))
	d.Configure(config)
	t.Cleanup(d.clearOut)
	return d
}

// StartDaemon is NewDaemon and Start. Outside UnderSystemd it uses the process
// launcher, so that it never touches the machine's own manager.
func StartDaemon(t testing.TB, config string, flags ...string) *Daemon {
	t.Helper()
	d := NewDaemon(t, config, flags...)
	d.Start()
	return d
}

// Configure writes the configuration, with $DIR spelled out. A YAML file that
// names no default user gets the caller, whom a root daemon would not assume.
func (d *Daemon) Configure(config string) {
	d.t.Helper()
	if os.Geteuid() == 0 && strings.HasSuffix(d.Config, ".yaml") && !strings.Contains("\n"+config, "\nuser:") {
		config += "\nuser: root\n"
	}
	d.check(os.WriteFile(d.Config, []byte(strings.ReplaceAll(config, "$DIR", d.Dir)), 0o644))
}

// Start returns once the daemon answers.
func (d *Daemon) Start() {
	d.t.Helper()
	args := []string{"daemon"}
	if os.Getenv(insideVariable) == "" {
		args = append(args, "--launcher=process")
	}
	d.process = d.Command(slices.Concat(args, d.Flags)...)
	d.process.Stderr = d.Log
	d.check(d.process.Start())
	Eventually(d.t, "the daemon's socket", func() bool {
		conn, err := net.Dial("unix", d.Socket)
		if err == nil {
			conn.Close()
		} else if stat, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(d.PID()), "stat")); strings.Contains(string(stat), ") Z ") {
			d.t.Fatalf("the daemon left: %v", d.Stop(syscall.SIGKILL))
		}
		return err == nil
	})
}

// PID returns the id of the running daemon.
func (d *Daemon) PID() int { return d.process.Process.Pid }

// Stop signals the daemon, and returns how it ended.
func (d *Daemon) Stop(signal syscall.Signal) error {
	process := d.process
	d.process = nil
	_ = process.Process.Signal(signal) // it may have ended
	return process.Wait()
}

// Restart kills the daemon with SIGKILL, and starts another.
func (d *Daemon) Restart() {
	d.t.Helper()
	_ = d.Stop(syscall.SIGKILL)
	d.Start()
}

// clearOut leaves no process behind.
func (d *Daemon) clearOut() {
	if d.process == nil {
		return
	}
	defer d.Stop(syscall.SIGTERM) //nolint:errcheck // the test is over
	var jobs []struct{ ID json.Number }
	d.Try("pause")
	if json.Unmarshal([]byte(d.Try("list", "--json", "--state=running", "--limit=0").Stdout), &jobs) != nil {
		return
	}
	for _, job := range jobs {
		d.Try("cancel", job.ID.String())
	}
	d.Try("drain")
}

// Command returns a runner command that is aimed at this daemon.
func (d *Daemon) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(d.Program, args...)
	cmd.Env = append(os.Environ(), "RUNNER_CONFIG="+d.Config, "RUNNER_STATE_DIR="+d.StateDir, "RUNNER_SOCKET="+d.Socket)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if d.Prepare != nil {
		d.Prepare(cmd)
	}
	return cmd
}

// Result is how a command ended. Status is -1 after a signal.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Capture runs a command that may fail.
func Capture(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	return Background(t, cmd)()
}

// Background starts a command, and returns a function that waits for it.
func Background(t testing.TB, cmd *exec.Cmd) (wait func() Result) {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return func() Result {
		t.Helper()
		if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
			t.Fatal(err)
		}
		return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

// Try runs a runner command that may fail.
func (d *Daemon) Try(args ...string) Result {
	d.t.Helper()
	return Capture(d.t, d.Command(args...))
}

// Feed is Try, with a standard input.
func (d *Daemon) Feed(stdin string, args ...string) Result {
	d.t.Helper()
	cmd := d.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return Capture(d.t, cmd)
}

// Run runs a runner command that must succeed, and returns its trimmed stdout.
func (d *Daemon) Run(args ...string) string {
	d.t.Helper()
	result := d.Try(args...)
	if result.Status != 0 {
		d.t.Fatalf("runner %q: %+v", args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Job is what runner show --json prints.
type Job struct {
	ID, Run                    uint64
	Agent, State, Reason, Unit string
	Host                       string
	Args                       []string
	CohortSize                 int `json:"cohort_size"`
	Triggered                  []uint64
	Truncated                  bool
	Result                     struct {
		Kind, Text   string
		Code, Signal int
	}
}

// Show describes a job.
func (d *Daemon) Show(id string) Job {
	d.t.Helper()
	return Decode[Job](d.t, d.Run("show", "--json", id))
}

// Decode reads JSON that must be valid.
func Decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

// Read returns a file of Dir, or "" if there is none.
func (d *Daemon) Read(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.Dir, name))
	return string(text)
}

// Write makes a file in Dir.
func (d *Daemon) Write(name, text string) {
	d.t.Helper()
	d.check(os.WriteFile(filepath.Join(d.Dir, name), []byte(text), 0o755))
}

// AwaitLines waits until a file of Dir has so many lines, and returns them.
func (d *Daemon) AwaitLines(name string, count int) []string {
	d.t.Helper()
	Eventually(d.t, strconv.Itoa(count)+" lines in "+name, func() bool { return strings.Count(d.Read(name), "\n") >= count })
	return strings.Split(strings.TrimSuffix(d.Read(name), "\n"), "\n")
}

func (d *Daemon) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}
