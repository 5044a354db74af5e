package crashtest

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"

	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/testenv"
)

func (s *scene) stateFiles() map[string]string {
	files := map[string]string{}
	must(s.t, filepath.WalkDir(s.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			files[path] = string(content)
		}
		return err
	}))
	return files
}

// rewrite returns a fault that changes a file's bytes.
func rewrite(change func([]byte) []byte) func(path string) error {
	return func(path string) error {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, change(content), 0o600)
	}
}

func replace(old, with string) func(path string) error {
	return rewrite(func(content []byte) []byte { return bytes.ReplaceAll(content, []byte(old), []byte(with)) })
}

func newerStore(path string) error {
	db, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("version"), []byte("99")) })
}

func TestDamagedOrNewerStateIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file    string
		fault   func(path string) error
		message string
	}{
		"empty store":     {"state.db", rewrite(func([]byte) []byte { return nil }), "damaged"},
		"store of text":   {"state.db", rewrite(func(b []byte) []byte { return bytes.Repeat([]byte("x"), len(b)) }), "damaged"},
		"store cut short": {"state.db", rewrite(func(b []byte) []byte { return b[:3*os.Getpagesize()] }), "damaged"},
		"changed job":     {"state.db", replace("precious", "previous"), "damaged"},
		"newer store":     {"state.db", newerStore, "use a newer runner"},
		"ledger of text":  {"units/1", rewrite(func(b []byte) []byte { return bytes.Repeat([]byte("x"), len(b)) }), "damaged"},
		"changed ledger":  {"units/1", replace("precious", "previous"), "damaged"},
		"newer ledger":    {"units/1", rewrite(func(b []byte) []byte { b[ledger.FirstRecord-2] = 99; return b }), "format 99"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startScene(t, holdAgents)
			id := s.Run("submit", "once", "precious")
			_, supervisor := s.started("precious", 1)
			s.kill()
			s.open(s.gate)
			awaitExit(t, supervisor)

			path := filepath.Join(s.StateDir, c.file)
			intact := s.stateFiles()[path]
			must(t, c.fault(path))
			before := s.stateFiles()
			daemon := s.Command("daemon", "--launcher=process")
			refusal := testenv.Background(t, daemon)
			testenv.Eventually(t, "the daemon to leave or serve", func() bool { return !alive(daemon.Process.Pid) || s.Try("status").Status == 0 })
			_ = daemon.Process.Signal(syscall.SIGTERM)
			s.refused(refusal(), path, c.message)
			equal(t, "the state is unchanged", maps.Equal(s.stateFiles(), before), true)

			must(t, os.WriteFile(path, []byte(intact), 0o600))
			s.Start()
			s.expect(id, "exited", 0, 1)
		})
	}
}

// The damage comes after the daemon has looked, and hides that the run began.
func TestDamagedLedgerRepeatsNoRun(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents)
	id := s.Run("submit", "once", "precious")
	s.started("precious", 1)
	file, err := os.OpenFile(s.ledgers()[0], os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("damage"), ledger.FirstRecord+20)
	must(t, err)
	s.open(s.gate)
	s.expect(id, "lost", 125, 1)
}

func TestARunKeepsItsSlotThoughItsLedgerIsDeleted(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents)
	id := s.hold("keyed")
	s.kill()
	must(t, os.Remove(filepath.Join(s.StateDir, "units", "1")))
	s.Start()
	s.Run("exec", "quick")
	equal(t, "state", s.Show(id).State, "running")
	equal(t, "run", s.view(id).Job.Run, 1)
}

func TestMaxQueue(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents+`
  fan: {command: [sh, $DIR/hold], then: [keyed, once, warm]}
max_queue: 2`)
	fan := s.hold("fan")
	s.Run("pause")
	s.Run("submit", "quick")
	full := func() { s.refused(s.Try("submit", "--json", "quick"), `"queue-full"`, "max_queue is 2") }
	full()
	s.Restart()
	full()
	s.open(s.gate)
	testenv.Eventually(t, "then, beyond the limit", func() bool { return len(s.Show(fan).Triggered) == 3 })
	full()
	s.Run("resume")
	s.Run("wait", "--all")
	s.Run("submit", "quick")
}

func TestMaxOutput(t *testing.T) {
	t.Parallel()
	s := startScene(t, `
max_output: 100K
agents:
  exec: {command: [sh, -c, 'seq $0; exit 3']}
  warm: {command: [sh, -c, 'echo OK; while read -r n; do seq $n; echo OK; done'], protocol: line}
`)
	numbers := testenv.Output(t, "seq", "300000")
	for agent, status := range map[string]int{"exec": 3, "warm": 0} {
		for _, c := range []struct {
			count, output string
			truncated     bool
		}{{"300000", numbers[:100<<10], true}, {"2", "1\n2\n", false}} {
			id := s.Run("submit", agent, c.count)
			equal(t, "status", s.Try("wait", id).Status, status)
			logs := s.Try("logs", id)
			equal(t, "the output is the start", logs.Stdout == c.output, true)
			equal(t, "logs says so", strings.Contains(logs.Stderr, "max_output"), c.truncated)
			equal(t, "show says so", s.Show(id).Truncated, c.truncated)
		}
	}
}

func (s *scene) awaitPruned(id string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the pruning of job "+id, func() bool { return strings.Contains(s.Try("show", id).Stderr, "pruned") })
}

func TestKeepSparesWhatIsNeeded(t *testing.T) {
	t.Parallel()
	s := startScene(t, holdAgents+"keep: 1s")
	running := s.hold("once")
	s.Run("pause")
	needed := s.Run("submit", "quick", "needed")
	dependant := s.Run("submit", "--after", needed, "--after", running, "once", "dependant")
	old := s.Run("submit", "--after", needed, "quick", "old")
	s.Run("resume")
	s.awaitPruned(old)
	equal(t, "a job that is depended on", s.Run("logs", needed), "needed")
	equal(t, "a running job", s.Show(running).State, "running")
	s.open(s.gate)
	s.awaitPruned(dependant)
	s.awaitPruned(needed)
	s.Restart()
	equal(t, "the next id", s.Run("submit", "quick"), "5")
}

func TestMaxDiskPrunesTheOldest(t *testing.T) {
	t.Parallel()
	s := startScene(t, `
max_disk: 2500K
agents: {big: {command: [head, -c, "1000000", /dev/zero]}}`)
	for range 6 {
		s.Run("submit", "--wait", "big")
	}
	s.awaitPruned("4")
	equal(t, "the output that stays", len(s.Try("logs", "5").Stdout)+len(s.Try("logs", "6").Stdout), 2_000_000)
	files, err := os.ReadDir(filepath.Join(s.StateDir, "output"))
	must(t, err)
	equal(t, "output files", len(files), 2)
}
