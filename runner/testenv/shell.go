package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Shell runs scripts as an administrator would type them. In scripts and files,
// $DIR is spelled out as a directory that every account may write to.
type Shell struct {
	Dir string
	t   testing.TB
}

// NewShell returns a Shell with a directory of its own.
func NewShell(t testing.TB) *Shell {
	t.Helper()
	s := &Shell{Dir: TempDir(t), t: t}
	s.Run("chmod 777 $DIR")
	return s
}

func (s *Shell) expand(text string) string { return strings.ReplaceAll(text, "$DIR", s.Dir) }

// Command returns a script that stops at its first failure.
func (s *Shell) Command(script string) *exec.Cmd { return exec.Command("sh", "-ec", s.expand(script)) }

// Try runs a script that may fail.
func (s *Shell) Try(script string) Result {
	s.t.Helper()
	return Capture(s.t, s.Command(script))
}

// Run runs a script that must succeed, and returns its trimmed stdout.
func (s *Shell) Run(script string) string {
	s.t.Helper()
	result := s.Try(script)
	if result.Status != 0 {
		s.t.Fatalf("%s: %+v", script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Expect runs a script that must succeed, and print just this.
func (s *Shell) Expect(script, want string) {
	s.t.Helper()
	if got := s.Run(script); got != s.expand(want) {
		s.t.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

// Await repeats a script until its stdout holds some text.
func (s *Shell) Await(script, text string) {
	s.t.Helper()
	var last Result
	found := false
	defer func() {
		if !found {
			s.t.Logf("the last try: %+v", last)
		}
	}()
	Eventually(s.t, script+" to print "+text, func() bool {
		last = s.Try(script)
		found = strings.Contains(last.Stdout, text)
		return found
	})
}

// Write makes a file, and the directories above it.
func (s *Shell) Write(path, text string) {
	s.t.Helper()
	path = s.expand(path)
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = os.WriteFile(path, []byte(s.expand(text)), 0o644)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

// Show describes a job of the daemon that runner finds by itself.
func (s *Shell) Show(id string) Job {
	s.t.Helper()
	return Decode[Job](s.t, s.Run("runner show --json "+id))
}
