package recovery_test

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

// scene runs guards on the directory "g".
type scene struct {
	proctest.Scene
	recover string
	flags   []string
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	return &scene{Scene: proctest.NewScene(t), recover: "say recover"}
}

func (s *scene) words() []string {
	return slices.Concat([]string{testenv.Build(s.T, "runner"), "guard", "--dir", "g", "--recover", proctest.Script(s.recover)[2]}, s.flags, []string{"--"})
}

func (s *scene) guard(script string) *proctest.Process {
	return s.Start(s.words(), proctest.Script(script))
}

func (s *scene) crash() {
	s.T.Helper()
	s.guard("kill -SEGV $$").Want(proctest.Exit(128 + int(syscall.SIGSEGV)))
}

func (s *scene) awaitWaiting(guard *proctest.Process) {
	s.T.Helper()
	testenv.Eventually(s.T, "a guard to wait", func() bool { return strings.Contains(guard.Said(), "waiting for the recovery") })
}

func (s *scene) wantMarks(want int) {
	s.T.Helper()
	if names := s.List("g"); len(names) != 2+want {
		s.T.Errorf("the directory holds %q, want %d marks", names, want)
	}
}

func TestCommandIsUnchangedByTheGuard(t *testing.T) {
	s := newScene(t)
	s.Write("input", "text\n", 0o644)
	s.Start([]string{"sh", "-c", `exec "$@" <input 3<input`, "sh"}, s.words(), proctest.Script(`cat; cat <&3; echo "$0" >&2; exit 139`), []string{"$x caf\xe9"}).
		Want(proctest.Ending{How: "exit status 139", Stdout: "text\ntext\n", Stderr: "$x caf\xe9\n"})
	s.Start(s.words(), []string{"missing"}).WantExit(127, "missing: no such file")
	s.Start(s.words(), []string{"./input"}).WantExit(126, "permission denied")
	s.WantLog("")
	s.wantMarks(0)
}

func TestLeftoversAreEndedButNotTheCallersChildren(t *testing.T) {
	s := newScene(t)
	s.Hold("run")
	s.Start([]string{"bash", "-c", `exec "$@" > >(sort >>log)`, "bash"}, s.words(), proctest.Script("hold run & echo $! >pid; echo output")).Want(proctest.Exit(0))
	if proctest.Alive(s.PID("pid")) {
		t.Error("a process outlived its guard")
	}
	s.Await(1)
	s.wantMarks(0)
}

func TestSegfaultBesideTwoOthers(t *testing.T) {
	s := newScene(t)
	release := s.Hold("run")
	// One leaves politely, and the other dies of the signal that stops it.
	users := []*proctest.Process{s.guard("trap 'exit 0' TERM; say start; hold run; say end"), s.guard("say start; hold run; say end")}
	s.Await(2)
	s.crash()
	s.Await(5)
	release()
	for _, user := range users {
		user.WantExit(0, "stopped the command")
	}
	s.WantLog("start start recover start start end end")
	s.wantMarks(0)
}

func TestNobodyEntersDuringRecovery(t *testing.T) {
	s := newScene(t)
	s.crash()
	s.recover = "say begin; hold recovery; say done"
	release := s.Hold("recovery")
	users := []*proctest.Process{s.guard("say use")}
	s.Await(1)
	for range 3 {
		users = append(users, s.guard("say use"))
		s.awaitWaiting(users[len(users)-1])
	}
	quitter := s.guard("say quitter")
	s.awaitWaiting(quitter)
	quitter.Signal(syscall.SIGTERM)
	quitter.WantExit(143, "")
	release()
	for _, user := range users {
		user.WantExit(0, "")
	}
	s.WantLog("begin done use use use use")
}

func TestRecoveryWaitsForEveryProcessOfAStoppedUser(t *testing.T) {
	s := newScene(t)
	s.flags = []string{"--grace", "1m"}
	releaseRun, releaseExit := s.Hold("run"), s.Hold("exit")
	user := s.guard("(trap 'say stopping; hold exit; say stopped; exit' TERM; say start; hold run) & wait")
	s.Await(1)
	s.crash()
	s.Await(2)
	newcomer := s.guard("true")
	s.awaitWaiting(newcomer)
	releaseRun()
	releaseExit()
	user.WantExit(0, "")
	newcomer.WantExit(0, "")
	s.WantLog("start stopping stopped recover start")
}

func TestDeathIsSeenWhileItsLeftoversLinger(t *testing.T) {
	s := newScene(t)
	s.flags = []string{"--grace", "1m"}
	releaseRun, releaseLeftover := s.Hold("run"), s.Hold("leftover")
	user := s.guard("trap 'say stopped; exit' TERM; say start; hold run")
	s.Await(1)
	victim := s.guard("trap '' TERM; (hold leftover; say gone) & kill -SEGV $$")
	s.awaitWaiting(user)
	releaseRun()
	releaseLeftover()
	victim.WantExit(139, "")
	user.WantExit(0, "")
	s.WantLog("start stopped gone recover start")
}

// stillAlive says so if the process whose PID is in "pid" has not ended.
const stillAlive = `grep -qs '^State:.[^ZX]' /proc/$(cat pid)/status && say overlap; `

func TestKilledGuardIsADeathAndItsOrphansAreEnded(t *testing.T) {
	s := newScene(t)
	s.flags, s.recover = []string{"--grace", "50ms"}, stillAlive+"say recover"
	s.Hold("orphan")
	release := s.Hold("run")
	// The oldest guard: no other depends on it to do the watching.
	first := s.guard("trap '' TERM; hold orphan & echo $! >pid; echo $$ >leader; wait")
	leader := s.PID("leader")
	user := s.guard("trap '' TERM; say start; hold run")
	s.Await(1)
	first.Signal(syscall.SIGKILL)
	s.Await(3)
	release()
	user.WantExit(0, "")
	s.WantLog("start recover start")
	if proctest.Alive(leader) || proctest.Alive(s.PID("pid")) {
		t.Error("the dead guard's command lives on")
	}
}

func TestCommandDiesWithItsGuard(t *testing.T) {
	s := newScene(t)
	s.Hold("run")
	guard := s.guard("trap '' TERM; echo $$ >pid; hold run")
	command := s.PID("pid")
	guard.Signal(syscall.SIGKILL)
	testenv.Eventually(t, "the command to die", func() bool { return !proctest.Alive(command) })
}

func TestMarkOutlivesAKilledRecovery(t *testing.T) {
	s := newScene(t)
	s.crash()
	s.Hold("recovery")
	s.recover = "hold recovery & echo $! >pid; wait"
	recoverer := s.guard("say early")
	s.PID("pid")
	recoverer.Signal(syscall.SIGKILL)
	s.recover = stillAlive + "say recover"
	s.guard("say use").WantExit(0, "")
	s.WantLog("recover use")
}

func TestOnlySuccessLetsUsersIn(t *testing.T) {
	s := newScene(t)
	s.crash()
	s.Hold("recovery")
	s.flags, s.recover = []string{"--recover-attempts", "1"}, "exit 4"
	s.guard("say early").WantExit(125, "exited with code 4; g still needs recovery")
	s.flags, s.recover = []string{"--recover-attempts", "1", "--recover-timeout", "50ms"}, "trap 'exit 0' TERM; hold recovery"
	s.guard("say early").WantExit(125, "timed out")
	s.wantMarks(1)
	s.flags, s.recover = nil, "say recover; echo noise; [ -e tried ] || { touch tried; false; }"
	if got := s.guard("echo use").End(); got.How != "exit status 0" || got.Stdout != "use\n" {
		t.Errorf("after a second attempt: %+v", got)
	}
	s.WantLog("recover recover")
	s.wantMarks(0)
}

func TestTerminationReachesTheCommand(t *testing.T) {
	s := newScene(t)
	s.Hold("run")
	for marks, test := range []struct {
		script string
		code   int
	}{{"trap 'exit 7' TERM; say start; hold run", 7}, {"say start; hold run", 143}} {
		guard := s.guard(test.script)
		s.Await(marks + 1)
		guard.Signal(syscall.SIGTERM)
		guard.WantExit(test.code, "")
		s.wantMarks(marks)
	}
}

func TestSecondRunHasTheWholeInputOrDoesNotHappen(t *testing.T) {
	s := newScene(t)
	s.Write("input", "one\ntwo\n", 0o644)
	release := s.Hold("run")
	withInput := func(input io.Reader, script string) *proctest.Process {
		guard := s.Command(s.words(), proctest.Script(script))
		guard.Stdin = input
		return guard.Begin()
	}
	file, err := os.Open(s.Path("input"))
	s.Must(err)
	defer file.Close()
	_, err = file.Seek(4, io.SeekStart)
	s.Must(err)
	fromFile := withInput(file, "cat; say start; hold run")
	unreadPipe := withInput(strings.NewReader("text\n"), "say start; hold run; cat")
	readPipe := withInput(strings.NewReader("text\n"), "cat; say start; hold run")
	s.Await(3)
	s.crash()
	readPipe.WantExit(125, "standard input is used up")
	release()
	for guard, want := range map[*proctest.Process]string{fromFile: "two\ntwo\n", unreadPipe: "text\n"} {
		if got := guard.End(); got.How != "exit status 0" || got.Stdout != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}
