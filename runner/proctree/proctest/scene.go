// Package proctest directs shell scripts that run under a wrapper, so that a
// test can stop them at a chosen point and see the order of what they did.
package proctest

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// Scene is the directory in which processes run.
type Scene struct {
	T   *testing.T
	Dir string
}

// NewScene returns an empty scene.
func NewScene(t *testing.T) Scene { return Scene{t, testenv.TempDir(t)} }

// Script returns a command that runs text with two functions: "say WORD" adds to
// the log, and "hold NAME" waits while that file exists. Removing the scene
// therefore lets every script finish.
func Script(text string) []string {
	return []string{"sh", "-c", `say() { echo "$*" >>log; }; hold() { while [ -e "$1" ]; do sleep 0.01; done; }; ` + text}
}

// Path returns the full name of a file in the scene.
func (s Scene) Path(name string) string { return filepath.Join(s.Dir, name) }

// Must fails the test on an error.
func (s Scene) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Write makes a file, and the directories above it.
func (s Scene) Write(name, text string, mode fs.FileMode) {
	s.T.Helper()
	s.Must(os.MkdirAll(filepath.Dir(s.Path(name)), 0o755))
	// A fork in a parallel test would keep the file open, and so unexecutable.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	s.Must(os.WriteFile(s.Path(name), []byte(text), mode))
}

// Read returns a file's text, which is empty if it is missing.
func (s Scene) Read(name string) string {
	s.T.Helper()
	text, err := os.ReadFile(s.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		s.Must(err)
	}
	return string(text)
}

// List returns the names in a directory.
func (s Scene) List(dir string) (names []string) {
	entries, _ := os.ReadDir(s.Path(dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Hold makes scripts wait at "hold NAME" until release is called.
func (s Scene) Hold(name string) (release func()) {
	s.Write(name, "", 0o644)
	return func() { s.Must(os.Remove(s.Path(name))) }
}

// Log returns the words that scripts have said.
func (s Scene) Log() []string { return strings.Fields(s.Read("log")) }

// Await waits until the log has so many words.
func (s Scene) Await(words int) {
	s.T.Helper()
	testenv.Eventually(s.T, strconv.Itoa(words)+" words in the log", func() bool { return len(s.Log()) >= words })
}

// WantLog checks the whole log.
func (s Scene) WantLog(want string) {
	s.T.Helper()
	if got := strings.Join(s.Log(), " "); got != want {
		s.T.Errorf("log is %q, want %q", got, want)
	}
}

// PID waits for a script to do "echo $$ >NAME".
func (s Scene) PID(name string) (pid int) {
	s.T.Helper()
	testenv.Eventually(s.T, "a PID in "+name, func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(s.Read(name)))
		return pid != 0
	})
	return pid
}

// Alive reports whether a process exists and is not a zombie.
func Alive(pid int) bool {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	return err == nil && !strings.Contains(string(status), "\nState:\tZ") && !strings.Contains(string(status), "\nState:\tX")
}

// Process is a started command.
type Process struct {
	*exec.Cmd
	scene Scene
}

// Ending is what a caller sees of a process.
type Ending struct {
	// How is "exit status 3" or "signal: killed".
	How            string
	Stdout, Stderr string
}

// Exit is the Ending of a process that exits in silence.
func Exit(code int) Ending { return Ending{How: "exit status " + strconv.Itoa(code)} }

// Command prepares the concatenated words, so that a test can adjust them. Output
// goes to files, since waiting for a pipe would wait for orphans too.
func (s Scene) Command(words ...[]string) *Process {
	s.T.Helper()
	argv := slices.Concat(words...)
	p := &Process{exec.Command(argv[0], argv[1:]...), s}
	p.Dir = s.Dir
	stdout, err := os.CreateTemp(s.Dir, "stdout")
	s.Must(err)
	stderr, err := os.CreateTemp(s.Dir, "stderr")
	s.Must(err)
	s.T.Cleanup(func() { _, _ = stdout.Close(), stderr.Close() })
	p.Stdout, p.Stderr = stdout, stderr
	return p
}

// Start starts the concatenated words.
func (s Scene) Start(words ...[]string) *Process { return s.Command(words...).Begin() }

// Begin starts the process, which is killed if it outlives the test.
func (p *Process) Begin() *Process {
	p.scene.T.Helper()
	// Tests run in a shell's background would hand these down as ignored.
	for _, inherited := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(inherited) {
			signal.Notify(make(chan os.Signal, 1), inherited)
		}
	}
	p.scene.Must(p.Start())
	p.scene.T.Cleanup(func() { _, _ = p.Process.Kill(), p.Wait() })
	return p
}

// Signal sends a signal to the process alone.
func (p *Process) Signal(signal syscall.Signal) { p.scene.Must(p.Process.Signal(signal)) }

// HasOpen reports whether the process has a file whose name ends so.
func (p *Process) HasOpen(suffix string) bool { return HasOpen(p.Process.Pid, suffix) }

// HasOpen is Process.HasOpen, for a process outside any scene.
func HasOpen(pid int, suffix string) bool {
	descriptors, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
	return slices.ContainsFunc(descriptors, func(fd string) bool {
		target, _ := os.Readlink(fd)
		return strings.HasSuffix(target, suffix)
	})
}

// Said returns the standard error so far.
func (p *Process) Said() string { return p.scene.Read(filepath.Base(p.Stderr.(*os.File).Name())) }

// End waits for the process.
func (p *Process) End() Ending {
	p.scene.T.Helper()
	testenv.Eventually(p.scene.T, "the end of "+p.String(), func() bool { return !Alive(p.Process.Pid) })
	_ = p.Wait()
	return Ending{p.ProcessState.String(), p.scene.Read(filepath.Base(p.Stdout.(*os.File).Name())), p.Said()}
}

// Want waits for the process, and checks all that its caller sees.
func (p *Process) Want(want Ending) {
	p.scene.T.Helper()
	if got := p.End(); got != want {
		p.scene.T.Errorf("%s\n got %+q\nwant %+q", p, got, want)
	}
}

// WantExit waits for the process, and checks its code and part of its message.
func (p *Process) WantExit(code int, message string) {
	p.scene.T.Helper()
	if got := p.End(); got.How != Exit(code).How || !strings.Contains(got.Stderr, message) {
		p.scene.T.Errorf("%s\n got %+q\nwant exit status %d and %q", p, got, code, message)
	}
}
