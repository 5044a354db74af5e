package watershed

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/coalesce"
)

// statusSize is that of a C int.
const statusSize = 4

// cohort is an open cohort file. It accumulates while it has its name, and is
// done once it has a status instead.
type cohort struct {
	files files
	file  *os.File
}

// join enters the accumulating cohort, making the state directory if need be.
func join(dir, id string) (cohort, error) {
	const action = "open/create cohort state file"
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return cohort{}, failure("create state directory", dir, err)
		}
		root, err = os.OpenRoot(dir)
	}
	if err != nil {
		return cohort{}, failure(action, dir+"/"+id+cohortSuffix, err)
	}
	f := files{root, strings.TrimLeft(id, "/")}
	file, err := f.open(cohortSuffix, 0o644)
	if err != nil {
		return cohort{}, errors.Join(f.failure(action, cohortSuffix, err), root.Close())
	}
	// Only for size, so a failure costs nothing that matters.
	_ = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: int64(os.Getpid()), Len: 1})
	return cohort{f, file}, nil
}

// size counts the members, each of which has locked the byte at its PID.
func (c cohort) size() int { return 1 + c.othersBetween(0, math.MaxInt32) }

func (c cohort) othersBetween(start, end int64) int {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: end - start}
	if start >= end || unix.FcntlFlock(c.file.Fd(), unix.F_GETLK, &probe) != nil || probe.Type == unix.F_UNLCK || probe.Len != 1 {
		return 0
	}
	return 1 + c.othersBetween(start, probe.Start) + c.othersBetween(probe.Start+1, end)
}

// done needs no lock, since a cohort that is done stays so. A status in a file
// that still has its name was left by no run, and does not count.
func (c cohort) done() bool {
	if named, err := c.files.names(cohortSuffix, c.file); named || err != nil {
		return false
	}
	info, err := c.file.Stat()
	return err == nil && info.Size() > 0
}

// seal closes the cohort to newcomers. It is for the lockholder.
func (c cohort) seal() error {
	named, err := c.files.names(cohortSuffix, c.file)
	if !named {
		return c.files.failure("stat", cohortSuffix, err)
	}
	// Emptied first, or the other members would take a stray status for their
	// own. Truncating an empty file is not free: ext4 flushes it on close.
	if info, err := c.file.Stat(); err != nil || info.Size() > 0 {
		if err := c.file.Truncate(0); err != nil {
			return c.files.failure("empty", cohortSuffix, err)
		}
	}
	return c.files.remove(cohortSuffix)
}

func (c cohort) record(result coalesce.Result) error {
	status := result.Status
	if result.Kind == coalesce.ExecFailed {
		status = ExitTrouble << 8
	}
	_, err := c.file.WriteAt(binary.NativeEndian.AppendUint32(nil, uint32(status)), 0)
	return c.files.failure("write the wait status to", cohortSuffix, err)
}

func (c cohort) result() (coalesce.Result, error) {
	var status [statusSize + 1]byte
	switch n, err := c.file.ReadAt(status[:], 0); {
	case n > statusSize:
		return coalesce.Result{}, errors.New("cohort status file too long")
	case !errors.Is(err, io.EOF):
		return coalesce.Result{}, c.files.failure("read", cohortSuffix, err)
	case n < statusSize:
		return coalesce.Result{}, errors.New("cohort status file too short (disk full?)")
	}
	return coalesce.FromWaitStatus(syscall.WaitStatus(binary.NativeEndian.Uint32(status[:]))), nil
}
