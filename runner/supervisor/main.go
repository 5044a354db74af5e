// Package supervisor is the main process of every unit. It holds the ledger's
// lock, runs the command, copies its output to the ledger and the journal, and
// records how it ended, with or without a daemon.
//
// It runs under the unit's account and sandbox, so it works on descriptors that
// it is given: the ledger is its stdin, the journal its stdout, and a listening
// control socket its stderr.
//
// A program that imports this package becomes a supervisor when its first
// argument is "supervise".
package supervisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/ledger"
	_ "example.org/unit-runner/runner/startup"
)

// Every run pays for this process's start-up, so it does not wait for main, or
// for the initialisation of packages that it has no use for.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "supervise" {
		return
	}
	if err := supervise(slices.Contains(os.Args[2:], "--no-cgroup")); err != nil {
		fmt.Fprintln(os.Stderr, "runner supervise:", err)
		os.Exit(125)
	}
	os.Exit(0)
}

// Without a cgroup, the launcher passes a second lock, which the command
// inherits under a number that scripts do not use.
const (
	passedLock    = 3
	inheritedLock = 19
)

func supervise(noCgroup bool) error {
	// The unit's slack is for the runtime's monitor thread. This thread, and so the
	// command, goes back to the manager's own.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0)
	if _, err := ledger.ReadHeader(os.Stdin); err != nil {
		return fmt.Errorf("only a daemon can start a supervisor: %w", err)
	}
	s := &supervisor{reader: ledger.NewReader(os.Stdin, ledger.FirstRecord), noCgroup: noCgroup}
	if err := s.events.open(); err != nil {
		return err
	}
	if err := ledger.Expect(s.reader, ledger.KindSetup, &s.setup); err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	if err := s.copyTriggers(); err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	if !s.events.awaitFirstRun() {
		return nil
	}
	run, err := s.readRun(s.reader.Offset)
	if err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	s.setup.Env = append(s.setup.Env, "THREAD_UNIQUE="+strconv.Itoa(run.Slot))
	if s.setup.Warm {
		err = s.serve(run)
	} else {
		err = s.execute(run)
	}
	if err != nil || s.setup.Sandboxed {
		return err
	}
	// The tree is gone, so the slot is free. Pid 1 shares this lock, and would
	// hold it until it had taken the unit down.
	if noCgroup {
		_ = unix.Close(passedLock)
	}
	defer s.events.hangUp()
	return filelock.Take(os.Stdin, filelock.Unlocked)
}

// copyTriggers copies the triggers to a file, and leaves the reader at their end.
func (s *supervisor) copyTriggers() (err error) {
	if s.setup.Warm {
		return nil
	}
	if s.triggers, err = memoryFile("triggers"); err != nil {
		return err
	}
	// A path through this process works after the command has closed its
	// descriptors, in any sandbox, and for this account alone.
	s.setup.Env = append(s.setup.Env, fmt.Sprintf("RUNNER_TRIGGERS=/proc/%d/fd/%d", os.Getpid(), s.triggers.Fd()))
	for {
		end := s.reader.Offset
		kind, payload, err := s.reader.Next()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if kind != ledger.KindTriggers {
			s.reader.Reset(end)
			return nil
		}
		if _, err := s.triggers.Write(payload); err != nil {
			return err
		}
	}
}

func (s *supervisor) readRun(offset int64) (run ledger.Assigned, err error) {
	s.reader.Reset(offset)
	err = ledger.Expect(s.reader, ledger.KindAssigned, &run)
	return run, err
}

func memoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), unix.Fchmod(fd, 0o400)
}

// applyEnvironment makes this process's environment the command's.
func (s *supervisor) applyEnvironment() error {
	// These two describe the supervisor, not the command.
	err := errors.Join(os.Unsetenv("GOMAXPROCS"), os.Unsetenv("JOURNAL_STREAM"))
	for _, setting := range s.setup.Env {
		name, value, _ := strings.Cut(setting, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}
