// Package journal writes the scheduler's events to journald.
package journal

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/model"
)

// SocketPath is where journald takes native entries. Tests change it.
var SocketPath = "/run/systemd/journal/socket"

// patience is how long a send waits for a journald that does not read.
const patience = time.Second

// Present reports whether this machine has a journal.
func Present() bool { return unix.Access(SocketPath, unix.W_OK) == nil }

// Journal sends entries. It is not safe for concurrent use.
type Journal struct {
	socket int
	// unitField is the field by which journalctl -u finds an entry about a unit.
	unitField string
}

// Open returns a Journal. Its socket is not connected, and so outlives a
// restart of journald.
func Open() (*Journal, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	j := &Journal{socket: socket, unitField: "USER_UNIT"}
	if os.Geteuid() == 0 {
		j.unitField = "OBJECT_SYSTEMD_UNIT"
	}
	timeout := unix.NsecToTimeval(int64(patience))
	if err := unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout); err != nil {
		return nil, errors.Join(os.NewSyscallError("setsockopt", err), j.Close())
	}
	return j, nil
}

// Close releases the socket.
func (j *Journal) Close() error { return unix.Close(j.socket) }

// Finished writes a run's result. A run with no ID is named by its Agent alone.
func (j *Journal) Finished(run *model.Run) error { return j.Send(j.FinishedEntries(run)) }

// Send writes entries, in order.
func (j *Journal) Send(entries []Entry) error {
	for len(entries) > 0 {
		switch err := unix.Sendto(j.socket, entries[0], 0, &unix.SockaddrUnix{Name: SocketPath}); {
		case err == nil:
			entries = entries[1:]
		case !errors.Is(err, unix.EINTR):
			return &os.PathError{Op: "send to", Path: SocketPath, Err: err}
		}
	}
	return nil
}
