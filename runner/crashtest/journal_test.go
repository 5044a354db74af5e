package crashtest

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

const journalAgents = holdAgents + `
  echo: {command: [sh, -c, 'echo OK; while read -r job; do echo OK; done'], protocol: line, coalesce: none}
  chatty: {command: [seq, "1500000"]}
`

// work runs jobs that each have a run of their own.
func (s *scene) work(agent string, count int) {
	s.t.Helper()
	var jobs strings.Builder
	for n := range count {
		fmt.Fprintln(&jobs, agent, n)
	}
	if result := s.Feed(jobs.String(), "submit", "--stdin", "--wait"); result.Status != 0 {
		s.t.Fatalf("status %d: %s", result.Status, result.Stderr)
	}
}

func TestKilledJournald(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := startScene(t, journalAgents)
	once, warm := s.hold("once"), s.hold("warm")
	journald := mainPID(t, "systemd-journald.service")
	must(t, syscall.Kill(journald, syscall.SIGKILL))
	awaitExit(t, journald)
	s.work("quick", 10)
	s.open(s.gate)
	s.expect(once, "exited", 0, 1)
	s.expect(warm, "exited", 0, 1)
	equal(t, "output", s.Run("logs", once), "once begins\nonce ends")
	awaitFinished(t, 12)
}

func TestStoppedJournaldStallsNothing(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := startScene(t, journalAgents)
	journald := mainPID(t, "systemd-journald.service")
	must(t, syscall.Kill(journald, syscall.SIGSTOP))
	chatty := s.Run("submit", "chatty") // it prints more than a socket holds
	s.work("echo", 2000)
	s.work("quick", 10)
	s.Restart()
	s.work("echo", 1000)
	must(t, s.Stop(syscall.SIGTERM))
	s.Start()
	s.Run("wait", chatty)
	equal(t, "lines of output", strings.Count(s.Try("logs", chatty).Stdout, "\n"), 1500000)
	must(t, syscall.Kill(journald, syscall.SIGCONT))
	awaitFinished(t, 3011)
}

func TestJournaldAbsentAtTheStart(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	const socket = "/run/systemd/journal/socket"
	must(t, os.Rename(socket, socket+".away"))
	s := startScene(t, journalAgents)
	s.work("quick", 2)
	must(t, os.Rename(socket+".away", socket))
	awaitFinished(t, 2)
}

func limitJournal(t *testing.T, burst int) {
	t.Helper()
	must(t, os.MkdirAll("/etc/systemd/journald.conf.d", 0o755))
	must(t, os.WriteFile("/etc/systemd/journald.conf.d/limit.conf", fmt.Appendf(nil, "[Journal]\nRateLimitBurst=%d\nRateLimitIntervalSec=1h\n", burst), 0o644))
	testenv.Output(t, "systemctl", "restart", "systemd-journald.service")
}

func TestRateLimitEatsNoResult(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	limitJournal(t, 10)
	// It stays, so that journald can tell which unit to count its lines against.
	testenv.Output(t, "systemd-run", "--quiet", "--property=SyslogIdentifier=flood", "sh", "-c", "seq 500; exec sleep infinity")
	s := startScene(t, journalAgents)
	s.work("echo", 12000)
	awaitFinished(t, 12000)
	if kept := strings.Count(testenv.Output(t, "journalctl", "-q", "-t", "flood"), "\n"); kept == 0 || kept == 500 {
		t.Errorf("the limit is not in force: it kept %d lines of 500", kept)
	}
}

func TestKilledRelay(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	limitJournal(t, 10) // so that only a relay gets the results through
	s := startScene(t, journalAgents)
	for round := 1; round <= 3; round++ {
		s.work("echo", 500)
		awaitFinished(t, 500*round)
		relay := strings.Fields(testenv.Output(t, "systemctl", "list-units", "--no-legend", "--plain", "--state=running", "journal-relay.*"))
		if len(relay) == 0 {
			t.Fatal("there is no relay")
		}
		must(t, syscall.Kill(mainPID(t, relay[0]), syscall.SIGKILL))
	}
}
