package crashtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

// machine returns a scene in which each Start boots a system for the daemon. The
// script starts the daemon, which is "$@", and the power goes when it ends.
func machine(t *testing.T, config, script string) *scene {
	t.Helper()
	t.Parallel()
	testenv.NeedRoot(t)
	testenv.NeedProgram(t, "/usr/lib/systemd/systemd")
	testenv.NeedProgram(t, "dbus-daemon")
	s := newScene(t, config, "--launcher=systemd")
	s.Prepare = func(cmd *exec.Cmd) {
		if cmd.Args[1] == "daemon" {
			cmd.Path = filepath.Join(testenv.Root(), "testdata", "with-systemd")
			cmd.Args = slices.Concat([]string{cmd.Path, "sh", "-c", script, "sh"}, cmd.Args)
		}
	}
	return s
}

// cutPower relies on with-systemd, which answers SIGTERM by killing its pid 1.
func (s *scene) cutPower() { _ = s.Stop(syscall.SIGTERM) }

func TestPowerCut(t *testing.T) {
	t.Parallel()
	// Ledgers are not synced, so a power cut may leave any of these.
	for name, damage := range map[string]func(ledger string) error{
		"ledgers intact":  func(string) error { return nil },
		"ledgers missing": os.Remove,
		"ledgers of zeros": func(ledger string) error {
			return os.WriteFile(ledger, make([]byte, 4096), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := machine(t, holdAgents+`
  user: {command: [sh, $DIR/hold], uses: db}
resources: {db: {recover: [sh, -c, 'cat $DIR/user.started >>$DIR/recovered']}}`, `exec "$@"`)
			s.Start()
			done := s.Run("submit", "--wait", "quick", "before")
			ids := map[string]string{}
			for _, agent := range []string{"keyed", "warm", "user", "once", "warm-once"} {
				ids[agent] = s.hold(agent)
			}
			queued := s.Run("submit", "--after", ids["keyed"], "once", "queued")
			s.cutPower()
			for _, ledger := range s.ledgers() {
				must(t, damage(ledger))
			}
			s.open(s.gate)
			s.Start()

			equal(t, "earlier output", s.Run("logs", done), "before")
			s.expect(queued, "exited", 0, 1)
			s.expect(ids["once"], "lost", 125, 1)
			s.expect(ids["warm-once"], "lost", 125, 1)
			for _, agent := range []string{"keyed", "warm", "user"} {
				s.expect(ids[agent], "exited", 0, 2)
				equal(t, "vanishes", s.view(ids[agent]).Job.Vanishes, 1)
			}
			equal(t, "starts of the user that recoveries saw", len(s.AwaitLines("recovered", 1)), 1)
		})
	}
}

func (s *scene) ledgers() []string {
	paths, err := filepath.Glob(filepath.Join(s.StateDir, "units", "*[0-9]"))
	if err != nil || len(paths) == 0 {
		s.t.Fatalf("no ledgers: %v", err)
	}
	return paths
}

// shutdownScript shuts down once the file shutdown appears, and $1 is runner.
const shutdownScript = `
cd "${RUNNER_STATE_DIR%/*}"
trap '' TERM
systemd-run --quiet --scope --unit=daemon --property=DefaultDependencies=no "$@" &
until rm shutdown 2>/dev/null; do sleep 0.02; done
[ $DAEMON = last ] || systemctl stop daemon.scope
systemctl --no-block start shutdown.target
while systemctl list-units --no-legend 'runner-*.service' | grep -q .; do sleep 0.02; done
[ $DAEMON = first ] || until "$1" show --json 1 | grep -q waiting; do sleep 0.02; done
kill $! 2>/dev/null
wait
`

func TestOrderlyShutdown(t *testing.T) {
	t.Parallel()
	for _, daemonStops := range []string{"first", "last"} {
		t.Run("the daemon stops "+daemonStops, func(t *testing.T) {
			s := machine(t, holdAgents, "DAEMON="+daemonStops+shutdownScript)
			s.Start()
			keyed, warm, once := s.hold("keyed"), s.hold("warm"), s.hold("once")
			s.reboot()
			s.open(s.gate)

			s.expect(once, "lost", 125, 1)
			equal(t, "result", s.Show(once).Result.Text, "was lost: the system shut down")
			for _, id := range []string{keyed, warm} {
				s.expect(id, "exited", 0, 2)
				equal(t, "vanishes", s.view(id).Job.Vanishes, 0)
			}
		})
	}
}

// Runs are being started all the time, and so also when the daemon is told to stop.
func TestShutdownLosesNoJobThatDidNotBegin(t *testing.T) {
	s := machine(t, `
hosts: {localhost: {slots: 8}}
agents:
  brief: {command: [sh, -c, 'echo >>$DIR/ran'], coalesce: none, max: 4}
  warm: {command: [sh, -c, 'echo OK; while read -r job; do echo OK; done'], protocol: line, coalesce: none, max: 4}`, "DAEMON=first"+shutdownScript)
	s.Start()
	s.Feed(strings.Repeat("brief\n", 5000)+strings.Repeat("warm\n", 20000), "submit", "--stdin")
	for range 2 {
		s.AwaitLines("ran", strings.Count(s.Read("ran"), "\n")+20)
		s.reboot()
	}
	s.Run("drain")
	failed, err := s.client.List(t.Context(), model.Filter{States: []model.State{model.Failed}})
	must(t, err)
	for _, view := range failed {
		equal(t, "result", view.Job.Outcome.Result.String(), "was lost: the system shut down")
	}
}

func (s *scene) reboot() {
	s.Write("shutdown", "")
	must(s.t, s.Stop(0)) // no signal: the system ends by itself
	s.Start()
}
