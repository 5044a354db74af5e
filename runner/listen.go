package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/places"
)

// socket is the daemon's listener.
type socket struct {
	net.Listener
	lock *os.File // nil if systemd owns the socket
	// group may use a root daemon; it is the socket's own.
	group uint32
}

func listen(path string, patience time.Duration) (s *socket, err error) {
	s = new(socket)
	// go-systemd's activation package would add TLS to the start-up of every submit and run.
	if os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()) && os.Getenv("LISTEN_FDS") != "" {
		const firstPassed = 3
		passed := os.NewFile(firstPassed, path)
		defer passed.Close()
		s.Listener, err = net.FileListener(passed)
		_ = os.Unsetenv("LISTEN_FDS")
	} else {
		err = s.bind(path, patience)
	}
	var stat unix.Stat_t
	if err == nil {
		err = unix.Stat(s.Addr().String(), &stat)
	}
	if err != nil {
		s.release()
		return nil, fmt.Errorf("socket %s: %w", path, err)
	}
	s.group = stat.Gid
	return s, nil
}

func (s *socket) bind(path string, patience time.Duration) (err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if s.lock, err = os.OpenFile(path+".lock", os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	free, err := filelock.Outwait(patience, func() (bool, error) {
		// A socket unit listens without the lock.
		if conn, err := net.Dial("unix", path); err == nil {
			return false, conn.Close()
		}
		return filelock.Try(s.lock, filelock.Exclusive)
	})
	if err != nil {
		return err
	}
	if !free {
		return errors.New("another daemon is using it")
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	// The file takes its mode from the socket, and so is never open to others.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(controlErr, err)
	}}
	if s.Listener, err = private.Listen(context.Background(), "unix", path); err != nil || os.Geteuid() != 0 {
		return err
	}
	gid := 0
	if group, err := user.LookupGroup(places.Group); err == nil {
		gid, _ = strconv.Atoi(group.Gid)
	}
	return errors.Join(os.Chown(path, 0, gid), os.Chmod(path, 0o660))
}

func (s *socket) release() {
	if s.Listener != nil {
		s.Close()
	}
	s.lock.Close()
}

// admit returns the process at the other end of a connection, if it may call.
func (s *socket) admit(conn net.Conn) (peer *unix.Ucred, err error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		if peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil {
			return
		}
		own := uint32(os.Geteuid())
		if uid := peer.Uid; uid != 0 && uid != own && (own != 0 || peer.Gid != s.group && !slices.Contains(peerGroups(fd), s.group)) {
			err = model.Denied.Errorf("account %d may not use this daemon; a root daemon serves the group %s", uid, places.Group)
		}
	})
	return peer, errors.Join(controlErr, err)
}

func peerGroups(fd uintptr) []uint32 {
	const kernelLimit = 1 << 16
	for _, room := range [...]int{64, kernelLimit} {
		groups, size := make([]uint32, room), uint32(4*room)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == 0 {
			return groups[:size/4]
		}
	}
	return nil
}
