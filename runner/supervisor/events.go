package supervisor

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/ledger"
)

// events waits for signals, control packets and the command's pipes on one
// thread, so that a warm agent's job costs no hand-over between threads.
type events struct {
	listener  int
	peers     []int
	owner     int  // the first peer, once it is accepted
	succeeded bool // there has been a second
	offers    ledger.Taker
	signals   int // an eventfd that is written for each signal
	// terminated is set by SIGTERM and its like.
	terminated atomic.Bool
	polled     []unix.PollFd
}

func (e *events) open() (err error) {
	if e.listener, err = unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, inheritedLock+1); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	// From here on, our own errors go to the journal.
	if err := errors.Join(unix.Dup3(1, 2, 0), unix.SetNonblock(e.listener, true)); err != nil {
		return err
	}
	if e.signals, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	received := make(chan os.Signal, 64)
	signal.Notify(received, syscall.SIGCHLD, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		for got := range received {
			if got != syscall.SIGCHLD {
				e.terminated.Store(true)
			}
			_, _ = unix.Write(e.signals, []byte{1, 0, 0, 0, 0, 0, 0, 1})
		}
	}()
	return nil
}

// wait blocks until something happens, or until deadline if that is not zero.
// It fills in the Revents of pipes.
func (e *events) wait(pipes []unix.PollFd, deadline time.Time) (controls []ledger.Control, signalled bool) {
	e.polled = append(e.polled[:0], pipes...)
	for _, fd := range append([]int{e.signals, e.listener}, e.peers...) {
		e.polled = append(e.polled, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	var timeout *unix.Timespec
	if !deadline.IsZero() {
		timeout = new(unix.NsecToTimespec(int64(max(time.Until(deadline), 0))))
	}
	if _, err := unix.Ppoll(e.polled, timeout, nil); err != nil {
		return nil, true // EINTR, which is quicker news of a signal than the eventfd
	}
	own := e.polled[copy(pipes, e.polled):]
	if signalled = own[0].Revents != 0; signalled {
		var count [8]byte
		_, _ = unix.Read(e.signals, count[:])
	}
	if own[1].Revents != 0 {
		e.accept()
	}
	for _, peer := range own[2:] {
		if peer.Revents != 0 {
			controls = append(controls, e.receive(int(peer.Fd)))
		}
	}
	return controls, signalled
}

// awaitFirstRun reports whether the daemon has assigned one, rather than left.
func (e *events) awaitFirstRun() bool {
	// The daemon connected before we existed. No later one is heard until we have a run.
	e.accept()
	for polled := []unix.PollFd{{Fd: int32(e.owner), Events: unix.POLLIN}, {Fd: int32(e.signals), Events: unix.POLLIN}}; e.owner > 0; {
		if _, err := unix.Ppoll(polled, nil, nil); !errors.Is(err, unix.EINTR) {
			return err == nil && polled[1].Revents == 0 && e.receive(e.owner).Op == ledger.OpAssigned
		}
	}
	return false
}

func (e *events) accept() {
	if peer, _, err := unix.Accept4(e.listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK); err == nil {
		e.peers = append(e.peers, peer)
		if e.succeeded = e.owner != 0; !e.succeeded {
			e.owner = peer
		}
	}
}

func (e *events) receive(peer int) ledger.Control {
	var packet [ledger.ControlSize]byte
	rights := make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := unix.Recvmsg(peer, packet[:], rights, unix.MSG_CMSG_CLOEXEC)
	if size > 0 {
		e.keepOffers(rights[:size])
	}
	if n > 0 || errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return ledger.DecodeControl(packet[:max(n, 0)])
	}
	_ = unix.Close(peer)
	e.peers = slices.DeleteFunc(e.peers, func(fd int) bool { return fd == peer })
	if peer == e.owner {
		e.owner = -1
		return ledger.Control{Op: ledger.OpRetire}
	}
	return ledger.Control{}
}

func (e *events) keepOffers(rights []byte) {
	if header, data, _, err := unix.ParseOneSocketControlMessage(rights); err == nil {
		if fds, _ := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data}); len(fds) == 1 {
			e.offers.Pipe = fds[0]
		}
	}
}

// ownerRules reports whether the first daemon is still the only one. Any later one
// connects before it reads the ledger, and so will see all that is in it now.
func (e *events) ownerRules() bool {
	for polled := []unix.PollFd{{Fd: int32(e.listener), Events: unix.POLLIN}, {Fd: int32(e.owner)}}; ; {
		if ready, err := unix.Ppoll(polled, &unix.Timespec{}, nil); !errors.Is(err, unix.EINTR) {
			return err == nil && ready == 0 && e.owner > 0 && !e.succeeded
		}
	}
}

// hangUp tells the daemon sooner than this process's exit would, which first frees its memory.
func (e *events) hangUp() {
	if e.owner > 0 {
		_ = unix.Close(e.owner)
	}
}

// tellOwner sends the daemon of a warm unit one byte.
func (e *events) tellOwner() {
	if e.owner > 0 {
		_, _ = unix.Write(e.owner, []byte{1})
	}
}
