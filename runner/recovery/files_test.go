package recovery_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

// After a reboot the files are there, the locks are not, and the PIDs in the
// names belong to other processes.
func TestFilesLeftByAnEarlierBoot(t *testing.T) {
	s := newScene(t)
	bystander := s.Start([]string{"sleep", "600"})
	pid := strconv.Itoa(bystander.Process.Pid)
	s.Write("g/guard.lock", "runner guard 1\n", 0o644)
	s.Write("g/guard.new."+pid+".1", "", 0o644)
	s.guard("say first").WantExit(0, "") // that one had not started its command
	s.Write("g/guard.user."+pid+".2", "", 0o644)
	s.Write("g/guard.user."+pid+".3", "", 0o644)
	s.Write("g/data", "kept", 0o644)
	s.guard("say second").WantExit(0, "")
	s.guard("say third").WantExit(0, "")
	s.WantLog("first recover second third")
	if names := strings.Join(s.List("g"), " "); names != "data guard.lock guard.processes" {
		t.Errorf("the directory holds %s", names)
	}
	bystander.Signal(syscall.SIGUSR1)
	bystander.Want(proctest.Ending{How: "signal: user defined signal 1"})
}

func TestSyncsComeBeforeTheCommand(t *testing.T) {
	s := newScene(t)
	trace := func(command ...string) string {
		s.Start([]string{testenv.NeedProgram(t, "strace"), "-fy", "-o", "trace", "-e", "trace=/^(fsync|execve|rename.*|unlink.*)$"}, s.words(), command).End()
		return s.Read("trace")
	}
	dir := regexp.QuoteMeta(s.Dir)
	const registered = `rename.*guard\.user.*fsync\(\d+<[^>]*/g>.*execve\("/bin/sh"`
	for _, want := range []string{
		`fsync\(\d+<` + dir + `>.*` + registered,
		`execve\("/bin/sh".*unlink.*guard\.user.*fsync\(\d+<[^>]*/g>.*` + registered,
	} {
		if got := trace("/bin/sh", "-c", "kill -9 $$"); !regexp.MustCompile("(?s)" + want).MatchString(got) {
			t.Errorf("no %s in\n%s", want, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	s := newScene(t)
	s.Write("g/guard.lock", "runner guard 2\n", 0o644)
	s.Write("file", "", 0o644)
	for args, message := range map[string]string{
		"--dir g --recover true touch log":                      `g/guard.lock holds "runner guard 2\n"`,
		"--dir file --recover true touch log":                   "file: not a directory",
		"--recover true touch log":                              "missing --dir",
		"--dir h touch log":                                     "missing --recover",
		"--dir h --recover true":                                "missing COMMAND",
		"--dir h --recover true --recover-attempts 0 touch log": "more than 0",
	} {
		s.Start(s.words()[:2], strings.Fields(args)).WantExit(125, message)
	}
	if _, err := os.Stat(s.Path("log")); err == nil || s.Read("g/guard.lock") != "runner guard 2\n" {
		t.Error("a refused guard ran its command, or changed the directory")
	}
}

func TestGuardThatCannotWatchStopsItsCommand(t *testing.T) {
	s := newScene(t)
	s.Hold("run")
	guard := s.guard("echo $$ >pid; hold run")
	command := s.PID("pid")
	s.Must(os.RemoveAll(s.Path("g")))
	if guard.WantExit(125, "removed while in use"); proctest.Alive(command) {
		t.Error("the command runs unguarded")
	}
}

func TestAccountsShareADirectory(t *testing.T) {
	testenv.NeedRoot(t)
	s := newScene(t)
	s.recover = "echo recover"
	s.Start([]string{"sh", "-c", `umask 022; mkdir -m 777 g; exec "$@"`, "sh"}, s.words(), proctest.Script("kill -9 $$")).WantExit(137, "")
	other := s.Command(s.words(), []string{"true"})
	testenv.AsUser(t, other.Cmd, "nobody")
	other.Begin().WantExit(0, "\nrecover\n")
	s.wantMarks(0)
}

// Users hold a lock of the test's own shared, and recovery takes it exclusive,
// while commands and guards die all around.
func TestRecoveryIsAloneUnderLoad(t *testing.T) {
	s := newScene(t)
	s.recover = "flock -xn data sleep 0.01 || say overlap; echo >>recoveries"
	var loops []*proctest.Process
	for i := range 6 {
		loops = append(loops, s.Start(proctest.Script(`for i in $(seq 12); do
			"$@" $(( (i + `+strconv.Itoa(i)+`) % 6 )); case $? in 0 | 137 | 139) ;; *) say failed; esac
		done`), []string{"sh"}, s.words(), proctest.Script(`exec 9>data; flock -sn 9; [ $? != 1 ] || say overlap
			case $0 in 0) echo >>deaths; kill -SEGV $$ ;; 3) echo >>deaths; sleep 5 & kill -9 $PPID; wait ;; *) sleep 0.01; esac`)))
	}
	for _, loop := range loops {
		loop.WantExit(0, "")
	}
	s.guard("true").WantExit(0, "")
	s.WantLog("")
	s.wantMarks(0)
	if recoveries, deaths := len(s.Read("recoveries")), len(s.Read("deaths")); recoveries == 0 || recoveries > deaths {
		t.Errorf("%d recoveries for %d deaths", recoveries, deaths)
	}
}
