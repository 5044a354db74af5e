package crashtest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

func TestKilledSupervisor(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s := startScene(t, holdAgents)
		ids := map[string]string{}
		for _, agent := range []string{"keyed", "warm", "once", "warm-once"} {
			ids[agent] = s.hold(agent)
			_, supervisor := s.started(agent, 1)
			testenv.Eventually(t, "its first line", func() bool { return s.Run("logs", ids[agent]) != "" })
			must(t, syscall.Kill(supervisor, syscall.SIGKILL))
		}
		for _, agent := range []string{"once", "warm-once"} {
			s.expect(ids[agent], "lost", 125, 1)
			equal(t, "output so far", s.Run("logs", ids[agent]), agent+" begins")
		}
		s.started("keyed", 2)
		s.started("warm", 2)
		s.open(s.gate)
		for _, agent := range []string{"keyed", "warm"} {
			s.expect(ids[agent], "exited", 0, 2)
			equal(t, "output", s.Run("logs", ids[agent]), agent+" begins\n"+agent+" ends")
		}
	})
}

// The first run leaves a process in another session, and one with no descriptor
// of ours. The second fails if either still holds its lock.
const orphanScript = `
if [ -e $DIR/a.started ]; then flock -n $DIR/away true && flock -n $DIR/closed true; exit; fi
trap '' TERM
setsid flock $DIR/away sh -c 'echo >>$DIR/orphans; flock -s $DIR/gate true' &
bash -c 'exec 19<&- flock $DIR/closed sh -c "echo >>$DIR/orphans; flock -s $DIR/gate true"' &
sh -c "echo $$ $PPID >>$DIR/a.started"
wait
`

func TestOrphansEndBeforeTheRerun(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s := startScene(t, "agents: {parent: {command: [sh, $DIR/parent]}}")
		s.script("parent", orphanScript)
		id := s.Run("submit", "parent", "a")
		_, supervisor := s.started("a", 1)
		s.AwaitLines("orphans", 2)
		s.kill()
		must(t, syscall.Kill(supervisor, syscall.SIGKILL))
		s.Start()
		s.expect(id, "exited", 0, 1)
		equal(t, "vanishes", s.view(id).Job.Vanishes, 1)
	})
}

func TestThreeVanishesAndNoMore(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s := startScene(t, holdAgents)
		id := s.hold("keyed")
		for nth := 1; nth <= 4; nth++ {
			_, supervisor := s.started("keyed", nth)
			s.Restart() // the count is on disk
			must(t, syscall.Kill(supervisor, syscall.SIGKILL))
		}
		s.expect(id, "lost", 125, 4)
		s.open(s.gate)
		s.Run("retry", id)
		s.expect(id, "exited", 0, 5)
	})
}

// Each daemon that comes and goes leaves a connection for the supervisor to accept.
func TestStoppedSupervisorIsNotTakenForDead(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s := startScene(t, holdAgents)
		id := s.hold("once")
		_, supervisor := s.started("once", 1)
		must(t, syscall.Kill(supervisor, syscall.SIGSTOP))
		for range 25 {
			s.Restart()
			equal(t, "state", s.Show(id).State, "running")
		}
		s.Run("cancel", id)
		must(t, syscall.Kill(supervisor, syscall.SIGCONT))
		s.Run("drain")
		run, err := s.client.Run(t.Context(), s.view(id).Job.Run)
		must(t, err)
		equal(t, "result", run.Result.String(), "was cancelled")
	})
}

func TestKilledUnit(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := startScene(t, holdAgents)
	keyed, once := s.hold("keyed"), s.hold("once")
	first := s.Show(keyed)
	for _, id := range []string{keyed, once} {
		testenv.Output(t, "systemctl", "kill", "--signal=KILL", s.Show(id).Unit)
	}
	s.expect(once, "lost", 125, 1)
	s.started("keyed", 2)
	s.open(s.gate)
	s.expect(keyed, "exited", 0, 2)
	equal(t, "the vanished run in the journal", awaitFinished(t, 3)[s.view(keyed).Job.LastRun].Result, "lost")
	if text := testenv.Output(t, "journalctl", "-u", first.Unit, "RUNNER_EVENT=recovered"); !strings.Contains(text, "vanished") {
		t.Errorf("the journal says: %s", text)
	}
}

func TestStoppedUnitIsCancelled(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := startScene(t, holdAgents)
	for _, agent := range []string{"keyed", "warm"} {
		id := s.hold(agent)
		testenv.Output(t, "systemctl", "stop", s.Show(id).Unit)
		s.expect(id, "cancelled", 125, 1)
	}
	id := s.hold("once")
	unit := s.Show(id).Unit
	s.kill()
	testenv.Output(t, "systemctl", "stop", unit)
	s.Start()
	s.expect(id, "cancelled", 125, 1)
}

func mainPID(t *testing.T, unit string) int {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(testenv.Output(t, "systemctl", "show", "--value", "-p", "MainPID", unit)))
	if err != nil || pid <= 1 || pid == os.Getpid() {
		t.Fatalf("the main process of %s is %d: %v", unit, pid, err)
	}
	return pid
}

func TestAHangUpCancelsEvenANewRun(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents+"  hup: {command: [sh, -c, 'echo >>$DIR/$0.started; kill -HUP $PPID; sleep 100']}")
	s.expect(s.Run("submit", "hup", "hup"), "cancelled", 125, 1)
}

func TestKilledBusAndReexec(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := startScene(t, holdAgents)
	once, warm, stopped := s.hold("once"), s.hold("warm-once"), s.hold("keyed")
	defer func() {
		if t.Failed() { // to tell a stuck manager from a stuck daemon
			t.Log(s.Try("list", "--state=waiting,running"))
			t.Log(testenv.Output(t, "sh", "-c", "timeout 5 systemctl list-units --all 'runner-*'; ls -l /proc/[0-9]*/fd | grep -E '^/proc|/units/'"))
		}
	}()
	for nth, fault := range []func(){
		func() { must(t, syscall.Kill(mainPID(t, "dbus.service"), syscall.SIGKILL)) },
		func() { testenv.Output(t, "systemctl", "daemon-reexec") },
		func() { testenv.Output(t, "systemctl", "stop", "dbus.socket", "dbus.service") },
	} {
		var jobs strings.Builder
		for n := range 30 {
			jobs.WriteString("quick " + strconv.Itoa(n) + "\n")
		}
		s.Feed(jobs.String(), "submit", "--stdin")
		fault()
		s.Feed(jobs.String(), "submit", "--stdin")
		testenv.Eventually(t, fmt.Sprint("the jobs around fault ", nth), func() bool {
			status, err := s.client.Status(t.Context(), false)
			return err == nil && status.Waiting+status.Running == 3
		})
	}
	s.Restart()
	testenv.Output(t, "systemctl", "stop", s.Show(stopped).Unit)
	s.expect(stopped, "cancelled", 125, 1)
	s.open(s.gate)
	s.expect(once, "exited", 0, 1)
	s.expect(warm, "exited", 0, 1)
	succeeded, err := s.client.Find(t.Context(), model.Filter{Agent: "quick", States: []model.State{model.Succeeded}})
	must(t, err)
	equal(t, "jobs that succeeded around the faults", len(succeeded), 180)
}
