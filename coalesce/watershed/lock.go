package watershed

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// The C program locks the whole lock file. We lock two bytes of it, either of
// which keeps that program out.
const (
	// turnByte has a process's lock, which dies with the lockholder.
	turnByte = 0
	// runByte has an open file's lock, which the command inherits.
	runByte = 1
)

// lock is the right to change a command's cohorts.
type lock struct {
	files files
	file  *os.File
	// inherited is the copy of file that the command gets, if there is one.
	inherited *os.File
}

// acquire waits for the lock. Whenever it has to start again, it asks needless,
// and returns a nil lock if that says so.
func acquire(f files, needless func() bool) (*lock, error) {
	for {
		file, err := f.open(lockSuffix, 0o600)
		if err != nil {
			return nil, f.failure("open/create lock file", lockSuffix, err)
		}
		l := &lock{files: f, file: file}
		held, err := l.take()
		if held && err == nil {
			return l, nil
		}
		if err := errors.Join(err, file.Close()); err != nil || needless() {
			return nil, f.failure("lock", lockSuffix, err)
		}
	}
}

// take reports false if the file has been unlinked, and so locks nothing.
func (l *lock) take() (held bool, err error) {
	if err := l.set(unix.F_SETLKW, unix.F_WRLCK, turnByte); err != nil {
		return false, err
	}
	if named, err := l.files.names(lockSuffix, l.file); !named {
		return false, err
	}
	if orphan, found := readOrphan(l.file); found {
		// The last holder died. Finish what it would have done: wait for its
		// command, though not for a daemon that this left behind, and release.
		if err := orphan.wait(); err != nil {
			return false, err
		}
		return false, l.files.remove(lockSuffix)
	}
	return true, l.set(unix.F_OFD_SETLKW, unix.F_WRLCK, runByte)
}

func (l *lock) set(command int, kind int16, offset int64) error {
	for {
		err := unix.FcntlFlock(l.file.Fd(), command, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// release does nothing to a nil lock.
func (l *lock) release() error {
	if l == nil {
		return nil
	}
	if l.inherited != nil {
		defer l.inherited.Close()
	}
	// Closing would not free runByte while anything that the command started has the file.
	return errors.Join(l.files.remove(lockSuffix), l.set(unix.F_OFD_SETLK, unix.F_UNLCK, runByte), l.file.Close())
}
