package crashtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

// smallDisk returns a scene whose state is on a tmpfs. It is for use under
// systemd, where the mount is private.
func smallDisk(t *testing.T, config string) *scene {
	disk := testenv.TempDir(t)
	must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32M"))
	t.Cleanup(func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	s := newScene(t, config)
	s.StateDir = disk
	s.Start()
	return s
}

// fill uses up the disk, and returns what frees it.
func (s *scene) fill() (free func()) {
	ballast := filepath.Join(s.StateDir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 32<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		s.t.Fatalf("the disk did not fill: %v", err)
	}
	return func() { must(s.t, os.Remove(ballast)) }
}

func (s *scene) awaitTrouble(part string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the trouble "+part, func() bool {
		status, err := s.client.Status(s.t.Context(), false)
		must(s.t, err)
		return strings.Contains(status.Trouble, part) && (part != "" || status.Trouble == "")
	})
}

const loudAgents = holdAgents + `
  loud: {command: [sh, -c, 'sh $DIR/hold $0 >/dev/null; seq 200000']}
  warm-loud:
    command: [sh, -c, 'echo OK; while read -r job; do seq 200000; echo OK; done']
    protocol: line
`

func TestFullDiskHarmsNoAcceptedJob(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := smallDisk(t, loudAgents)
	once, warm, loud := s.hold("once"), s.hold("warm-once"), s.hold("loud")
	s.Run("submit", "--wait", "warm-loud", "first")
	warmLoud := s.Run("submit", "--after", once, "warm-loud", "second")
	queued := s.Run("submit", "--after", once, "once", "queued")
	waiter := testenv.Background(t, s.Command("wait", once, warm, loud, warmLoud, queued))
	follower := testenv.Background(t, s.Command("logs", "-f", loud))

	free := s.fill()
	s.refused(s.Try("submit", "--json", "quick"), `"unavailable"`, "the disk is full")
	s.open(s.gate)
	testenv.Eventually(t, "a result", func() bool { return s.Show(once).State == "succeeded" })
	s.Restart()
	s.refused(s.Try("submit", "--json", "quick"), `"unavailable"`)
	free()

	equal(t, "wait", waiter(), testenv.Result{})
	numbers := testenv.Output(t, "seq", "200000")
	equal(t, "logs -f is whole", follower() == testenv.Result{Stdout: numbers}, true)
	equal(t, "a warm agent's output is whole", s.Try("logs", warmLoud).Stdout == numbers, true)
	for _, id := range []string{once, warm, loud, queued} {
		s.expect(id, "exited", 0, 1)
	}
	s.awaitTrouble("")
	equal(t, "the next id", s.Run("submit", "--wait", "quick"), "7")
}

func TestWaitingForSpaceIsNotSilence(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := smallDisk(t, `
agents:
  warm:
    command: [sh, -c, 'echo OK; read -r job; echo >$DIR/read; until [ -e $DIR/go ]; do echo Heartbeat; sleep 0.02; done; seq 200000; echo OK']
    protocol: line
    silence_timeout: 2s`)
	id := s.Run("submit", "warm", "job")
	s.AwaitLines("read", 1)
	free := s.fill()
	s.Write("go", "")
	time.Sleep(3 * time.Second) // so that the timeout passes
	free()
	equal(t, "wait", s.Try("wait", id), testenv.Result{})
}

// A submit that is larger than the reserve gets as far as a commit that fails.
func TestFailedCommitTakesItsJobsBack(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := smallDisk(t, holdAgents)
	s.Run("pause")
	spare := filepath.Join(s.StateDir, "spare")
	must(t, os.WriteFile(spare, make([]byte, 9<<20), 0o600))
	free := s.fill()
	must(t, os.Remove(spare))
	_, err := s.client.SubmitAll(t.Context(), bulkyOrder(120))
	if err == nil || !strings.Contains(err.Error(), "no space left on device") {
		t.Fatalf("submit: %v", err)
	}
	free()
	s.awaitTrouble("")
	s.Restart()
	equal(t, "jobs", s.Run("list", "--json"), "[]")
	admissions, err := s.client.SubmitAll(t.Context(), bulkyOrder(1))
	must(t, err)
	equal(t, "the same token again", admissions[0].Error, nil)
}

const bulkyChain = holdAgents + `
  fan: {command: [sh, $DIR/hold], then: [quick]}
  big: {command: [head, -c, "6000000", /dev/zero]}
`

// overflow fills the disk under a job whose result needs more pages than the
// store has spare, and returns its follower.
func (s *scene) overflow() (follower func() testenv.Result, free func()) {
	bulk := strings.Repeat("x", 100_000)
	id := s.Run("submit", "fan", "fan", "0", bulk, bulk, bulk, bulk)
	s.started("fan", 1)
	cmd := s.Command("logs", "-f", id)
	free = s.fill()
	s.open(s.gate)
	s.awaitTrouble("no space left on device")
	return testenv.Background(s.t, cmd), free
}

func TestFollowerWaitsOutAFullDisk(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := smallDisk(t, bulkyChain)
	follower, free := s.overflow()
	for range 3 { // each lasts until another commit has failed
		s.refused(s.Try("submit", "quick"), "no space left on device")
	}
	free()
	equal(t, "logs -f", follower(), testenv.Result{Stdout: "fan begins\nfan ends\n"})
}

func TestPruningHealsAFullDisk(t *testing.T) {
	if !underSystemd(t) {
		return
	}
	s := smallDisk(t, bulkyChain)
	for n := range 2 {
		s.Run("submit", "--wait", "--key", fmt.Sprint(n), "big")
	}
	awaitFinished(t, 2)
	must(t, s.Stop(syscall.SIGTERM)) // which saves that they are in the journal, and so may go
	s.Start()
	follower, _ := s.overflow()
	s.Configure(bulkyChain + "max_disk: 4M\n")
	s.Run("reload")
	s.awaitTrouble("")
	equal(t, "logs -f", follower().Status, 0)
}

func bulkyOrder(jobs int) api.Order {
	return api.Order{Token: "bulk", Specs: slices.Repeat([]model.Spec{{Agent: "quick", Args: []string{strings.Repeat("x", 100_000)}}}, jobs)}
}
