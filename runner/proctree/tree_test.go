package proctree_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/proctree"
	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

// A tree reaps every child of the process, so no test here is parallel.

func start(s proctest.Scene, ownGroup bool, script string) *proctree.Tree {
	s.Hold("run")
	tree, err := proctree.Start(proctest.Script(script), &syscall.ProcAttr{Dir: s.Dir, Env: os.Environ(), Sys: &syscall.SysProcAttr{Setpgid: ownGroup}})
	s.Must(err)
	return tree
}

func awaitLeader(t *testing.T, tree *proctree.Tree) {
	testenv.Eventually(t, "the leader to exit", func() bool { tree.Reap(); return tree.Exited })
}

func TestOrphanInItsOwnSessionStaysInTheTree(t *testing.T) {
	s := proctest.NewScene(t)
	// The name would mislead a careless reader of /proc/PID/stat.
	s.Must(os.Symlink("/bin/sh", s.Path("a) S 1 (b")))
	tree := start(s, true, `setsid './a) S 1 (b' -c 'echo $$ >pid; while [ -e run ]; do sleep 0.01; done' & exit 3`)
	orphan := s.PID("pid")
	if awaitLeader(t, tree); tree.Empty || tree.Status.ExitStatus() != 3 {
		t.Fatalf("with an orphan alive: %+v", tree)
	}
	testenv.Eventually(t, "an empty tree", func() bool { tree.Signal(syscall.SIGTERM); tree.Reap(); return tree.Empty })
	if proctree.StartTime(orphan) != "" || tree.Status.ExitStatus() != 3 || tree.CPU <= 0 || tree.PeakMemory < 100<<10 {
		t.Errorf("at the end: %+v", tree)
	}
}

func TestSignalIsSentOnceAndWakesAStoppedProcess(t *testing.T) {
	s := proctest.NewScene(t)
	tree := start(s, true, `trap 'say term' TERM; trap 'say usr1' USR1; say ready; hold run`)
	s.Await(1)
	tree.SignalLeader(syscall.SIGSTOP)
	tree.Signal(syscall.SIGTERM)
	s.Await(2)
	tree.Signal(syscall.SIGTERM)
	tree.SignalLeader(syscall.SIGUSR1)
	s.Await(3)
	s.Must(os.Remove(s.Path("run")))
	awaitLeader(t, tree)
	s.WantLog("ready term usr1")
}

func TestEndReachesGrandchildrenInOurOwnGroup(t *testing.T) {
	s := proctest.NewScene(t)
	// The shell runs its trap only once the subshell has gone.
	tree := start(s, false, `trap 'say parent; exit' TERM; (trap 'say child; exit' TERM; say ready; hold run); say next-line`)
	s.Await(1)
	tree.End(proctree.Listen(), 30*time.Second)
	s.WantLog("ready child parent")
}

func TestEndKillsWhatIgnoresSIGTERM(t *testing.T) {
	s := proctest.NewScene(t)
	tree := start(s, false, `trap '' TERM; ( (hold run) & echo $! >pid; wait) & wait`)
	deepest := s.PID("pid")
	if tree.End(proctree.Listen(), time.Millisecond); !tree.Empty || tree.Status.Signal() != syscall.SIGKILL || proctest.Alive(deepest) {
		t.Errorf("after End: %+v", tree)
	}
}

func TestEarlierChildIsNoPartOfTheTree(t *testing.T) {
	s := proctest.NewScene(t)
	stranger := s.Start([]string{"sleep", "600"})
	tree := start(s, false, `hold run & say ready; wait`)
	s.Await(1)
	if tree.End(proctree.Listen(), time.Second); !proctest.Alive(stranger.Process.Pid) {
		t.Error("the stranger was ended")
	}
}

func TestFind(t *testing.T) {
	s := proctest.NewScene(t)
	s.Write("a/both", "", 0o644)
	s.Write("b/both", "", 0o755)
	s.Write("a/plain", "", 0o644)
	s.Write("a/dir/file", "", 0o755)
	t.Setenv("PATH", s.Path("a")+":"+s.Path("b"))
	for name, want := range map[string]struct {
		path string
		err  error
	}{
		"both": {path: s.Path("b/both")}, "./as/given": {path: "./as/given"},
		"plain": {err: syscall.EACCES}, "dir": {err: syscall.EACCES}, "missing": {err: syscall.ENOENT}, "": {err: syscall.ENOENT},
	} {
		if path, err := proctree.Find(name); path != want.path || !errors.Is(err, want.err) {
			t.Errorf("%q gives %q, %v; want %+v", name, path, err, want)
		}
	}
}

func TestSignalHoldersSparesEveryoneElse(t *testing.T) {
	s := proctest.NewScene(t)
	open := func(name string, mode filelock.Mode) *os.File {
		file, err := os.Create(s.Path(name))
		s.Must(err)
		t.Cleanup(func() { file.Close() })
		s.Must(filelock.Take(file, mode))
		return file
	}
	lock := open("lock", filelock.Shared)
	var sleepers []*proctest.Process
	for _, file := range []*os.File{lock, open("lock", filelock.Unlocked), open("other", filelock.Shared)} {
		sleeper := s.Command([]string{"sleep", "600"})
		sleeper.ExtraFiles = []*os.File{file}
		sleepers = append(sleepers, sleeper.Begin())
	}
	s.Must(proctree.SignalHolders(lock, syscall.SIGKILL))
	// The first fatal signal decides how a process ends.
	var got []string
	for _, sleeper := range sleepers {
		sleeper.Signal(syscall.SIGTERM)
		got = append(got, sleeper.End().How)
	}
	if want := []string{"signal: killed", "signal: terminated", "signal: terminated"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInheritableReachesTheCommand(t *testing.T) {
	s := proctest.NewScene(t)
	s.Write("file", "text", 0o644)
	file, err := os.Open(s.Path("file"))
	s.Must(err)
	defer file.Close()
	inherited, err := proctree.Inheritable(file)
	s.Must(err)
	defer inherited.Close()
	if out, err := exec.Command("cat", "/dev/fd/"+strconv.Itoa(int(inherited.Fd()))).Output(); string(out) != "text" || inherited.Fd() < 10 {
		t.Errorf("descriptor %d gives %q, %v", inherited.Fd(), out, err)
	}
}
