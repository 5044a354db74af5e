package recovery

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"example.org/unit-runner/runner/filelock"
)

// The files of a guarded directory. docs/guard.md gives the protocol.
const (
	// lockName is held by guards alone: shared to use the resource, and exclusive
	// to recover it. It holds the format's version.
	lockName = "guard.lock"
	// processesName is held shared by every process of every command.
	processesName = "guard.processes"
	// userPrefix starts the name of a file that one guard holds exclusive. If
	// nobody holds it, it is the mark.
	userPrefix = "guard.user."
	// newPrefix starts the name of a user's file until that is locked.
	newPrefix = "guard.new."
)

const format = "runner guard 1\n"

// directory is one guard's view of the files, for one attempt to get in.
type directory struct {
	path            string
	lock, processes *os.File
	// user is this guard's file while it has one, and userName its name.
	user     *os.File
	userName string
}

func openDirectory(path string) (*directory, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	d := &directory{path: path}
	var err error
	if d.lock, err = d.open(lockName); err == nil {
		if err = d.checkFormat(); err == nil {
			d.processes, err = d.open(processesName)
		}
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// open asks only to read, which is enough for flock, so that accounts can share
// a directory.
func (d *directory) open(name string) (*os.File, error) {
	return os.OpenFile(d.join(name), os.O_RDONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o666)
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func (d *directory) checkFormat() error {
	found, err := io.ReadAll(io.LimitReader(d.lock, 64))
	switch {
	case err != nil || string(found) == format:
		return err
	case len(found) > 0:
		return fmt.Errorf("%s holds %q, not %q: it is damaged, or belongs to another version of runner", d.lock.Name(), found, format)
	}
	// A mark is only as durable as the directories above it, which may be new.
	// One that we cannot read was not made by us.
	dir, err := filepath.Abs(d.path)
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if err = filelock.SyncDir(filepath.Dir(dir)); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	// Guards that race here write the same bytes to the same place.
	file, err := os.OpenFile(d.lock.Name(), os.O_WRONLY|os.O_SYNC|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(format)
	return errors.Join(err, file.Close())
}

// close gives up every lock. A user's file that is still there becomes a mark.
func (d *directory) close() {
	for _, file := range [...]*os.File{d.user, d.processes, d.lock} {
		_ = file.Close() // any may be nil
	}
}

// register publishes this guard as a user, durably.
func (d *directory) register() (err error) {
	// The PID is for people. Nothing reads it.
	if d.user, err = os.CreateTemp(d.path, fmt.Sprintf("%s%d.", newPrefix, os.Getpid())); err != nil {
		return err
	}
	d.userName = filepath.Base(d.user.Name())
	if err = errors.Join(d.user.Chmod(0o644), filelock.Take(d.user, filelock.Exclusive)); err == nil {
		name := userPrefix + strings.TrimPrefix(d.userName, newPrefix)
		if err = os.Rename(d.user.Name(), d.join(name)); err == nil {
			d.userName, err = name, filelock.SyncDir(d.path)
		}
	}
	if err != nil {
		return errors.Join(err, d.deregister())
	}
	return nil
}

// deregister is a clean exit. The name goes before the lock does.
func (d *directory) deregister() error {
	if err := os.Remove(d.join(d.userName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// mark is an unclean exit. It writes nothing, so it cannot fail.
func (d *directory) mark() { _ = d.user.Close() }

func (d *directory) names() ([]string, error) {
	dir, err := os.Open(d.path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// marked reports whether any user has died.
func (d *directory) marked() (bool, error) {
	names, err := d.names()
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if !strings.HasPrefix(name, userPrefix) {
			continue
		}
		file, err := os.OpenFile(d.join(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return false, err
		}
		dead, err := abandoned(file)
		if err := errors.Join(err, file.Close()); dead || err != nil {
			return dead, err
		}
	}
	return false, nil
}

// abandoned probes a user's file. The probe is shared, so that no other probe
// takes it for the owner's lock. The name is checked after the lock, since the
// owner may have left cleanly since the file was opened.
func abandoned(user *os.File) (bool, error) {
	if free, err := filelock.Try(user, filelock.Shared); !free {
		return false, err
	}
	return filelock.Named(user, user.Name(), os.Stat)
}

// observe returns the resource's state, and takes the lock that acting on it
// needs: shared to Admit, exclusive to Recover, and otherwise none.
func (d *directory) observe() (Resource, error) {
	marked, err := d.marked()
	if err != nil {
		return Resource{}, err
	}
	return d.confirm(marked)
}

// confirm repeats a scan under the lock that its answer calls for.
func (d *directory) confirm(marked bool) (Resource, error) {
	for ; ; marked = !marked {
		mode, refused := filelock.Shared, Resource{Recovering: true}
		if marked {
			// Or it may be a recovery that holds the lock. Either way, we wait.
			mode, refused = filelock.Exclusive, Resource{Marked: true, Users: 1}
		}
		if taken, err := filelock.Try(d.lock, mode); !taken {
			return refused, err
		}
		if confirmed, err := d.marked(); confirmed == marked || err != nil {
			return Resource{Marked: marked}, err
		}
		if err := filelock.Take(d.lock, filelock.Unlocked); err != nil {
			return Resource{}, err
		}
	}
}

// watch returns the resource's state as a user sees it.
func (d *directory) watch() (Resource, error) {
	if intact, err := filelock.Named(d.lock, d.lock.Name(), os.Stat); !intact {
		return Resource{}, errors.Join(err, fmt.Errorf("%s was removed while in use", d.lock.Name()))
	}
	marked, err := d.marked()
	return Resource{Marked: marked, Users: 1}, err
}

// clearMarks is for the holder of the exclusive lock, when no user is alive.
func (d *directory) clearMarks() error {
	names, err := d.names()
	for _, name := range names {
		if strings.HasPrefix(name, userPrefix) || strings.HasPrefix(name, newPrefix) {
			err = errors.Join(err, os.Remove(d.join(name)))
		}
	}
	return errors.Join(err, filelock.SyncDir(d.path))
}
