package watershed_test

import (
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

// program is the words that call a watershed.
type program []string

func ours(t *testing.T) program { return program{testenv.Build(t, "runner"), "watershed"} }

// theirs is named in full, since a link to ours may come first in PATH.
func theirs(t *testing.T) program { return program{testenv.NeedProgram(t, "/usr/bin/watershed")} }

type scene struct{ proctest.Scene }

func newScene(t *testing.T) scene { return scene{proctest.NewScene(t)} }

// call uses the id "job" in the directory "state".
func (s scene) call(p program, command []string) *proctest.Process {
	return s.Start(p, []string{"-d", "state", "-i", "job"}, command)
}

// queue makes a call that has joined the accumulating cohort when it returns.
func (s scene) queue(p program, command []string) *proctest.Process {
	caller := s.call(p, command)
	s.awaitQueued(caller)
	return caller
}

func (s scene) awaitQueued(caller *proctest.Process) {
	s.T.Helper()
	testenv.Eventually(s.T, "a caller to queue", func() bool { return caller.HasOpen(".lock") })
}

// occupy starts a run that says "first", and lasts until finish is called.
func (s scene) occupy(p program) (finish func()) {
	release, said := s.Hold("first"), len(s.Log())
	holder := s.call(p, proctest.Script("say first; hold first"))
	s.Await(said + 1)
	return func() {
		release()
		holder.Want(proctest.Exit(0))
	}
}

func (s scene) wantClean() {
	s.T.Helper()
	if left := s.List("state"); len(left) > 0 {
		s.T.Errorf("the state directory still holds %q", left)
	}
}

// link returns ours under the C program's name.
func (s scene) link() program {
	s.Must(os.Symlink(ours(s.T)[0], s.Path("watershed")))
	return program{s.Path("watershed")}
}

// suspend keeps a queued caller from taking the lock.
func (s scene) suspend(caller *proctest.Process) (resume func()) {
	caller.Signal(syscall.SIGSTOP)
	s.Must(unix.Waitid(unix.P_PID, caller.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	return func() { caller.Signal(syscall.SIGCONT) }
}
