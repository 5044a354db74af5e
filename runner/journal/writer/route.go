package writer

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/journal"
)

// There are two routes to journald on which its rate limit drops nothing. On
// both, send returns once journald has the vital entries, and may drop others.

// By default journald takes 10,000 entries in 30 seconds from a unit, and
// silently drops the rest. Some of that is left for others in our unit.
const (
	limitWindow = 31 * time.Second
	vitalBurst  = 9000
	otherBurst  = 3000
)

// paced sends directly, no faster than journald takes entries by default.
type paced struct {
	journal *journal.Journal
	sent    []time.Time // within the last window, oldest first
	onWait  func(until time.Time)
}

func (p *paced) send(ctx context.Context, entries []journal.Entry, vital bool) error {
	for i := range entries {
		for len(p.sent) > 0 && time.Since(p.sent[0]) > limitWindow {
			p.sent = p.sent[1:]
		}
		if !vital && len(p.sent) >= otherBurst {
			return nil
		}
		if len(p.sent) >= vitalBurst {
			until := p.sent[0].Add(limitWindow)
			p.onWait(until)
			if err := sleep(ctx, time.Until(until)); err != nil {
				return err
			}
		}
		if err := p.journal.Send(entries[i : i+1]); err != nil {
			return err
		}
		p.sent = append(p.sent, time.Now())
	}
	return nil
}

// relay sends through a unit that has no rate limit.
type relay struct{ conn *net.UnixConn }

// StartRelay starts a process that copies packets between two sockets.
type StartRelay func(ctx context.Context, from, to *os.File) error

func newRelay(ctx context.Context, start StartRelay) (*relay, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "relay"), os.NewFile(uintptr(pair[1]), "relay")
	defer ours.Close()
	defer theirs.Close()
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	journald := os.NewFile(uintptr(socket), journal.SocketPath)
	defer journald.Close()
	if err := unix.Connect(socket, &unix.SockaddrUnix{Name: journal.SocketPath}); err != nil {
		return nil, &os.PathError{Op: "connect", Path: journal.SocketPath, Err: err}
	}
	if err := start(ctx, theirs, journald); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	return &relay{conn.(*net.UnixConn)}, nil
}

func (r *relay) send(ctx context.Context, entries []journal.Entry, vital bool) error {
	defer context.AfterFunc(ctx, r.close)()
	if vital {
		// journald ignores this. Once the relay has read it, it has passed on the rest.
		entries = append(entries, journal.Entry("\n"))
	}
	for _, e := range entries {
		if _, err := r.conn.Write(e); err != nil {
			return err
		}
	}
	for pause := 500 * time.Microsecond; vital; pause = min(2*pause, time.Second) {
		if drained, err := r.drained(); drained || errors.Join(err, sleep(ctx, pause)) != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	return nil
}

func (r *relay) drained() (drained bool, err error) {
	raw, err := r.conn.SyscallConn()
	if err != nil {
		return false, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		var unread int
		unread, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		// The queue also empties when the relay dies.
		if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0); ended > 0 {
			err = errors.New("the relay has ended")
		}
		drained = unread == 0
	})
	return drained, errors.Join(controlErr, err)
}

func (r *relay) close() { r.conn.Close() }

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err()
}
