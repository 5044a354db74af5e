package fossfront

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/places"
	"example.org/unit-runner/runner/proctree"
)

const (
	// stateName keeps a scheduler's state apart from that of runner daemon, whose
	// jobs are meant for another configuration.
	stateName = "foss-scheduler"
	// lockName is the file that a scheduler keeps locked, and -k finds it by.
	lockName = "foss-scheduler.lock"

	killPatience = 30 * time.Second
)

func defaultStateDir(temporary bool) string {
	if temporary {
		return os.TempDir()
	}
	return places.StateDir()
}

// state is a state directory that no other scheduler has.
type state struct {
	dir       string
	lock      *os.File
	temporary bool
}

func claimState(parent string, temporary bool) (s *state, err error) {
	if parent, err = filepath.Abs(parent); err != nil {
		return nil, err
	}
	s = &state{dir: filepath.Join(parent, stateName), temporary: temporary}
	if !temporary {
		err = os.MkdirAll(s.dir, 0o700)
	} else if err = os.MkdirAll(parent, 0o700); err == nil {
		s.dir, err = os.MkdirTemp(parent, stateName+"-")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; name another place with --state-dir", err)
	}
	if s.lock, err = os.OpenFile(filepath.Join(s.dir, lockName), os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	taken, err := filelock.Outwait(filelock.Grace, func() (bool, error) { return filelock.Try(s.lock, filelock.Exclusive) })
	if err == nil && !taken {
		err = fmt.Errorf("another scheduler is using %s; stop it with -k, or give this one its own --state-dir", s.dir)
	}
	return s, err
}

func (s *state) release() {
	if s.temporary {
		os.RemoveAll(s.dir)
	}
	s.lock.Close()
}

// Kill stops the schedulers that this account may signal, or only those whose
// state is under stateDir, and returns once they are gone.
func Kill(stateDir string) (err error) {
	var parent os.FileInfo
	if stateDir != "" {
		if parent, err = os.Stat(stateDir); err != nil {
			return err
		}
	}
	// One that starts meanwhile is not ours to kill, so later rounds go by the descriptor.
	var found []string
	pids := proctree.SignalLockers(func(descriptor string) bool {
		path, isLock := lockPath(descriptor)
		if isLock && parent != nil {
			info, err := os.Stat(filepath.Dir(filepath.Dir(path)))
			isLock = err == nil && os.SameFile(info, parent)
		}
		if isLock {
			found = append(found, descriptor)
		}
		return isLock
	}, syscall.SIGTERM)
	if len(pids) == 0 {
		fmt.Println("found no scheduler that this account can stop")
		return nil
	}
	remains := func(descriptor string) bool {
		_, isLock := lockPath(descriptor)
		return isLock && slices.Contains(found, descriptor)
	}
	for start, killed := time.Now(), false; slices.ContainsFunc(found, remains); time.Sleep(10 * time.Millisecond) {
		switch waited := time.Since(start); {
		case waited > 2*killPatience:
			return errors.New("a scheduler has outlived SIGKILL")
		case waited > killPatience && !killed:
			killed = true
			Complain(fmt.Sprint("killing what has not stopped within ", killPatience, ": ", proctree.SignalLockers(remains, syscall.SIGKILL)))
		}
	}
	fmt.Println("stopped", display.Count(len(pids), "scheduler"))
	return nil
}

func lockPath(descriptor string) (path string, isLock bool) {
	path, _ = os.Readlink(descriptor)
	return path, filepath.Base(strings.TrimSuffix(path, " (deleted)")) == lockName
}
