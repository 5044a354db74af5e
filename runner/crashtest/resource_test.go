package crashtest

import (
	"strings"
	"syscall"
	"testing"
)

const resourceAgents = holdAgents + `
  user: {command: [sh, $DIR/use], uses: db, coalesce: none}
  warm-user: {command: [sh, $DIR/use], uses: db, protocol: line}
resources:
  db: {recover: [sh, $DIR/recover]}
`

// Users share a lock, which the recover command must get alone.
const useScript = `
exec 8<$DIR/db
flock -n -s 8 || echo "a user entered during recovery" >>$DIR/faults
[ "$1" != noisy ] || head -c 30000000 /dev/zero
. $DIR/hold
`

const recoverScript = `
exec 8<$DIR/db
flock -n 8 || echo "recovery was not alone" >>$DIR/faults
echo "$$ $PPID" >>$DIR/recover.started
flock -s $DIR/recover-gate true
[ ! -e $DIR/broken ]
`

// crashedResource kills one of three users, and returns with recovery held up.
func crashedResource(t *testing.T) (s *scene, others []string, finishRecovery func()) {
	s = resourceScene(t)
	gate := s.closedGate("recover-gate")
	others = []string{s.hold("user"), s.hold("warm-user")}
	bystander := s.hold("once")
	victim := s.Run("submit", "user", "victim")
	command, _ := s.started("victim", 1)
	must(t, syscall.Kill(command, syscall.SIGSEGV))
	s.expect(victim, "signaled", 128+int(syscall.SIGSEGV), 1)
	s.started("recover", 1)
	for _, id := range others {
		s.awaitReason(id, "resource db is being recovered")
	}
	equal(t, "a run that does not use it", s.Show(bystander).State, "running")
	return s, others, func() { s.open(gate) }
}

func resourceScene(t *testing.T) *scene {
	s := startScene(t, resourceAgents)
	s.script("use", useScript)
	s.script("recover", recoverScript)
	s.Write("db", "")
	return s
}

func (s *scene) expectRecovered(users []string, recoveries int) {
	s.t.Helper()
	s.started("user", 2)
	s.started("warm-user", 2)
	s.open(s.gate)
	for _, id := range users {
		s.expect(id, "exited", 0, 2)
		job := s.view(id).Job
		equal(s.t, "attempts spent", job.Failures+uint32(job.Vanishes), 0)
	}
	equal(s.t, "recoveries", s.starts("recover"), recoveries)
	equal(s.t, "faults", s.Read("faults"), "")
}

func TestResourceIsRecoveredOnceAndAlone(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s, others, finishRecovery := crashedResource(t)
		finishRecovery()
		s.expectRecovered(others, 1)
	})
}

func TestFailedRecoveryKeepsUsersOut(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s, others, finishRecovery := crashedResource(t)
		s.Write("broken", "")
		finishRecovery()
		s.started("recover", 2)
		s.awaitReason(others[0], "needs recovery, which failed")
		s.Run("submit", "--wait", "quick")
		equal(t, "starts of users", s.starts("user")+s.starts("warm-user"), 2)
		s.script("recover.new", recoverScript+"echo >>$DIR/mended")
		must(t, syscall.Rename(s.path("recover.new"), s.path("recover")))
		s.AwaitLines("mended", 1)
		s.expectRecovered(others, s.starts("recover"))
	})
}

func TestKillsDuringRecovery(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s, others, finishRecovery := crashedResource(t)
		s.Restart()
		s.awaitReason(others[0], "resource db is being recovered")
		_, supervisor := s.started("recover", 1)
		must(t, syscall.Kill(supervisor, syscall.SIGKILL))
		_, supervisor = s.started("recover", 2)
		s.kill()
		finishRecovery()
		awaitExit(t, supervisor)
		s.Start()
		s.expectRecovered(others, 2)
	})
}

// The victim's output is large, so that its end takes the next daemon a while to collect.
func TestDeathWhileTheDaemonIsAwayAdmitsNobody(t *testing.T) {
	t.Parallel()
	s := resourceScene(t)
	gate := s.closedGate("recover-gate")
	s.Configure(strings.Replace(resourceAgents, "uses: db, coalesce: none", "uses: db, coalesce: none, max: 1", 1))
	s.Run("reload")
	s.Run("submit", "user", "noisy")
	next := s.Run("submit", "user", "next")
	command, supervisor := s.started("noisy", 1)
	s.kill()
	must(t, syscall.Kill(command, syscall.SIGSEGV))
	awaitExit(t, supervisor)
	s.Configure(resourceAgents) // now there is room for both
	s.Start()

	s.started("recover", 1)
	equal(t, "starts before recovery", s.starts("next"), 0)
	s.open(gate)
	s.open(s.gate)
	s.expect(next, "exited", 0, 1)
}
