package crashtest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

func TestSyncComesBeforeTheReply(t *testing.T) {
	t.Parallel()
	strace := testenv.NeedProgram(t, "strace")
	s := newScene(t, "agents: {later: {command: [echo], debounce: 1h}}")
	s.Prepare = func(cmd *exec.Cmd) {
		if cmd.Args[1] == "daemon" {
			// With -D the daemon stays our child.
			cmd.Path, cmd.Args = strace, slices.Concat(
				[]string{strace, "-D", "-f", "-y", "-s", "8192", "-e", "trace=read,write,pwrite64,fdatasync", "-o", s.path("trace")}, cmd.Args)
		}
	}
	s.Start()
	s.Run("submit", "later", "the-argument")
	must(t, s.Stop(syscall.SIGTERM))

	// One letter for each call that matters. A sync counts when it returns.
	steps := map[string]*regexp.Regexp{
		"Q": regexp.MustCompile(`read(\(| resumed).*the-argument`),
		"J": regexp.MustCompile(`pwrite64\(\d+<.*state\.db>.*the-argument`),
		"w": regexp.MustCompile(`pwrite64\(\d+<.*state\.db>`),
		"S": regexp.MustCompile(`fdatasync(\(\d+<.*state\.db>| resumed>)\) += 0`),
		"R": regexp.MustCompile(`write\(\d+<socket:.*>, "\\1\\1`),
	}
	var calls string
	for line := range strings.Lines(s.Read("trace")) {
		for _, letter := range []string{"Q", "J", "w", "S", "R"} {
			if steps[letter].MatchString(line) {
				calls += letter
				break
			}
		}
	}
	// The job's page is synced, then the page that makes it count, and only then the reply.
	if !regexp.MustCompile(`^[^R]*Q[wS]*Jw*SwSR`).MatchString(calls) {
		t.Errorf("the calls were %s:\n%s", calls, s.Read("trace"))
	}
}

func TestTokenOutlivesTheDaemon(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents)
	submit := func() string { return s.Run("submit", "--token=upload-17", "once", "a") }
	id := submit()
	s.Restart()
	equal(t, "while it runs", submit(), id)
	s.open(s.gate)
	s.Run("wait", id)
	s.Restart()
	equal(t, "after it has finished", submit(), id)
	s.expect(id, "exited", 0, 1)
	equal(t, "the next id", s.Run("submit", "quick"), "2")
}

func TestLostReplyMakesOneJob(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents)
	s.open(s.gate)
	proxy, err := net.Listen("unix", s.path("proxy"))
	must(t, err)
	defer proxy.Close()
	submitted := testenv.Background(t, s.Command("submit", "--socket", s.path("proxy"), "once", "a"))
	for _, replyIsLost := range []bool{true, true, false} {
		caller, err := proxy.Accept()
		must(t, err)
		daemon, err := net.Dial("unix", s.Socket)
		must(t, err)
		go io.Copy(daemon, caller) //nolint:errcheck // it ends when we hang up
		reply, err := io.ReadAll(daemon)
		must(t, err)
		if replyIsLost {
			s.Restart()
		} else {
			_, err = caller.Write(reply)
			must(t, err)
		}
		caller.Close()
		daemon.Close()
	}
	equal(t, "submit", submitted(), testenv.Result{Stdout: "1\n"})
	s.expect("1", "exited", 0, 1)
	s.refused(s.Try("show", "2"), "no job 2")
}

func TestSecondDaemonIsRefused(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents)
	id := s.hold("once")
	s.refused(s.Try("daemon", "--launcher=process", "--socket", s.path("other-socket")), s.StateDir, "another daemon is using it")
	s.refused(s.Try("daemon", "--launcher=process", "--state-dir", s.path("other-state")), s.Socket, "another daemon is using it")
	s.open(s.gate)
	s.expect(id, "exited", 0, 1)
}

// A daemon that is killed while it forks leaves its socket open in the child.
func TestLingeringSocketIsWaitedOut(t *testing.T) {
	t.Parallel()
	s := newScene(t, holdAgents)
	lingering, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.Socket})
	must(t, err)
	lingering.SetUnlinkOnClose(false)
	daemon := s.Command("daemon", "--launcher=process")
	log, err := daemon.StderrPipe()
	must(t, err)
	must(t, daemon.Start())
	probe, err := lingering.Accept()
	must(t, errors.Join(err, lingering.Close()))
	probe.Close()
	if line, _ := bufio.NewReader(log).ReadString('\n'); !strings.Contains(line, "serving") {
		t.Errorf("the daemon said %q", line)
	}
	must(t, daemon.Process.Kill())
	_ = daemon.Wait()
}

// call sends a request, and reads nothing.
func call[Request, Reply any](s *scene, method api.Method[Request, Reply], request Request) net.Conn {
	conn := s.dial()
	must(s.t, api.Write(conn, api.Tag(method), &request))
	return conn
}

func (s *scene) dial() net.Conn {
	conn, err := net.Dial("unix", s.Socket)
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func TestStuckClientsStallNothing(t *testing.T) {
	t.Parallel()
	s := startScene(t, journalAgents)
	s.Run("submit", "--wait", "chatty")
	s.dial()
	_, err := s.dial().Write([]byte{api.Version, byte(api.Submit), 0, 0, 1, 0, 'h', 'a', 'l', 'f'})
	must(t, err)
	call(s, api.Logs, api.LogsRequest{Job: 1, Follow: true})
	call(s, api.Watch, api.WatchRequest{Output: true})
	unknown := make([]model.JobID, 200_000)
	for i := range unknown {
		unknown[i] = model.JobID(1_000_000 + i)
	}
	call(s, api.Wait, api.WaitRequest{Jobs: unknown})

	s.work("echo", 5000)
	equal(t, "state", s.Show("5001").State, "succeeded")
	must(t, s.Stop(syscall.SIGTERM))
}
