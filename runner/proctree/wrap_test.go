package proctree_test

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

func TestCtrlCReachesTheCommandOnce(t *testing.T) {
	for _, wrapper := range [][]string{{"watershed", "-d", "state"}, {"guard", "--dir", "state", "--recover", "true", "--"}} {
		s := proctest.NewScene(t)
		s.Hold("run")
		master, terminal := testenv.Terminal(t)
		p := s.Command([]string{testenv.Build(t, "runner")}, wrapper,
			proctest.Script("trap 'say int' INT; trap 'say term; exit 0' TERM; say start; hold run"))
		p.Stdin, p.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
		p.Begin()
		s.Await(1)
		// The wrapper is held back, or its copy could merge with the terminal's.
		p.Signal(syscall.SIGSTOP)
		s.Must(unix.Waitid(unix.P_PID, p.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
		_, err := master.WriteString("\x03")
		s.Must(err)
		s.Await(2)
		p.Signal(syscall.SIGCONT)
		p.Signal(syscall.SIGTERM)
		p.WantExit(0, "")
		s.WantLog("start int term")
	}
}
