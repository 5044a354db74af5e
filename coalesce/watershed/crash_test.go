package watershed_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

var again = proctest.Script("say again")

// awaitNote waits until the lockholder has noted its command in the lock file.
func (s scene) awaitNote() {
	testenv.Eventually(s.T, "the note", func() bool { return s.Read("state/job.lock") != "" })
}

func TestKilledLockholdersRunIsWaitedFor(t *testing.T) {
	for name, prefix := range map[string][]string{
		"plain":                  nil,
		"closes its descriptors": {"bash", "-c", `exec 19>&- "$@"`, "bash"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			release := s.Hold("run")
			holder := s.call(ours(t), append(prefix, proctest.Script("say start; hold run; say end")...))
			s.Await(1)
			s.awaitNote()
			next := s.queue(ours(t), again)
			holder.Signal(syscall.SIGKILL)
			testenv.Eventually(t, "the next caller to act", func() bool { return next.HasOpen("[pidfd]") || len(s.Log()) > 1 })
			release()
			next.Want(proctest.Exit(0))
			s.WantLog("start end again")
			s.wantClean()
		})
	}
}

func TestKilledLockholdersRunKeepsTheCProgramOut(t *testing.T) {
	s := newScene(t)
	release := s.Hold("run")
	holder := s.call(ours(t), proctest.Script("say start; hold run; say end"))
	s.Await(1)
	holder.Signal(syscall.SIGKILL)
	holder.End()

	lock, err := os.Open(s.Path("state/job.lock"))
	s.Must(err)
	defer lock.Close()
	whole := unix.Flock_t{Type: unix.F_WRLCK}
	if s.Must(unix.FcntlFlock(lock.Fd(), unix.F_GETLK, &whole)); whole.Type == unix.F_UNLCK {
		t.Error("the lock is free while the command runs")
	}
	next := s.queue(theirs(t), again)
	release()
	next.Want(proctest.Exit(0))
	s.WantLog("start end again")
	s.wantClean()
}

func TestDaemonLeftByARunBlocksNobody(t *testing.T) {
	for _, killed := range []bool{false, true} {
		s := newScene(t)
		s.Hold("daemon")
		release := s.Hold("run")
		holder := s.call(ours(t), proctest.Script("hold daemon & echo $! >pid; say start; hold run"))
		s.Await(1)
		s.awaitNote()
		next := s.queue(ours(t), again)
		if killed {
			holder.Signal(syscall.SIGKILL)
		}
		release()
		next.Want(proctest.Exit(0))
		holder.End()
		s.WantLog("start again")
		if !proctest.Alive(s.PID("pid")) {
			t.Error("the daemon was ended")
		}
	}
}

func TestStaleNoteBlocksNobody(t *testing.T) {
	s := newScene(t)
	s.call(ours(t), proctest.Script("until [ -s state/job.lock ]; do :; done; cp state/job.lock note")).Want(proctest.Exit(0))
	note := strings.Fields(s.Read("note"))
	stat, err := os.ReadFile("/proc/self/stat")
	s.Must(err)
	started := strings.Fields(string(stat))[21]
	for _, stale := range []string{
		fmt.Sprintln(note[0], note[1], note[2], os.Getpid(), started+"1"), // the PID was reused
		fmt.Sprintln(note[0], note[1], "another-boot", os.Getpid(), started),
		fmt.Sprintln(note[0], 2, note[2], os.Getpid(), started),
		s.Read("note"),
		strings.Repeat("\x00", 4096),
	} {
		s.Write("state/job.lock", stale, 0o600)
		s.call(ours(t), []string{"true"}).Want(proctest.Exit(0))
		s.wantClean()
	}
}

func TestTerminationReachesTheCommand(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		s := newScene(t)
		s.Hold("run")
		// Away from any terminal that the test has.
		holder := s.call(append(program{"setsid"}, ours(t)...), proctest.Script(fmt.Sprintf("trap 'exit 7' %d; say start; hold run", signal)))
		s.Await(1)
		holder.Signal(signal)
		holder.Want(proctest.Exit(7))
		s.wantClean()
	}
}

func TestInterruptedRunEndsWholeAndIsRepeatedForTheCohort(t *testing.T) {
	s := newScene(t)
	finish := s.occupy(ours(t))
	s.Hold("run")
	holder := s.queue(ours(t), proctest.Script("(trap 'say child-ended; exit' TERM; say start; hold run) 2>/dev/null & wait"))
	member := s.queue(ours(t), again)
	resume := s.suspend(member)
	finish()
	s.Await(2)
	resume()
	holder.Signal(syscall.SIGTERM)
	holder.Want(proctest.Ending{How: "signal: terminated"})
	member.Want(proctest.Exit(0))
	s.WantLog("first start child-ended again")
	s.wantClean()
}

func TestWaitingCallerDiesOfASignal(t *testing.T) {
	s := newScene(t)
	finish := s.occupy(ours(t))
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		waiter := s.queue(ours(t), again)
		waiter.Signal(signal)
		if got := waiter.End(); !strings.HasPrefix(got.How, "signal: "+signal.String()) || got.Stderr != "" {
			t.Errorf("after %s: %+v", signal, got)
		}
	}
	finish()
	s.WantLog("first")
}

func TestStrayStatusDoesNotBlockTheCommand(t *testing.T) {
	for _, stray := range []string{"\x00\x00\x00\x00", "\x00\x03\x00\x00", "x", "xxxxx"} {
		s := newScene(t)
		finish := s.occupy(ours(t))
		s.Write("state/job.cohort", stray, 0o644)
		one, other := s.queue(ours(t), again), s.queue(ours(t), again)
		finish()
		one.Want(proctest.Exit(0))
		other.Want(proctest.Exit(0))
		s.WantLog("first again")
		s.wantClean()
	}
}

func TestCleanup(t *testing.T) {
	s := newScene(t)
	cleanup := []string{"-d", "state", "--cleanup"}
	s.Start(ours(t), cleanup).Want(proctest.Exit(0)) // nothing to clean yet
	for _, name := range []string{"a.lock", "a.cohort", "b.lock", "caf\xe9.cohort", ".lock", "sub/c.lock", "notes.txt"} {
		s.Write("state/"+name, "", 0o644)
	}
	finish := s.occupy(ours(t))
	s.Write("state/job.cohort", "\x00\x00\x00\x00", 0o644)
	member := s.queue(ours(t), again)
	resume := s.suspend(member)
	cleaner := s.Start(ours(t), cleanup)
	testenv.Eventually(t, "the clean-up to queue", func() bool { return cleaner.HasOpen("job.lock") })
	finish()
	cleaner.Want(proctest.Exit(0))
	if left := fmt.Sprint(s.List("state"), s.List("state/sub")); left != "[notes.txt sub] []" {
		t.Errorf("left %s", left)
	}
	resume()
	member.Want(proctest.Exit(0))
	s.WantLog("first again")
}

func TestAnsweredCallerDoesNotWaitForTheNextRun(t *testing.T) {
	s := newScene(t)
	finish := s.occupy(ours(t))
	runner, joiner := s.queue(ours(t), again), s.queue(ours(t), again)
	resume := s.suspend(joiner)
	finish()
	runner.Want(proctest.Exit(0))
	finish = s.occupy(ours(t))
	resume()
	joiner.Want(proctest.Exit(0))
	finish()
	s.WantLog("first again first")
}
