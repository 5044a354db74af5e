package client

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// dial does without package net, whose start-up would be a tenth of a submit.
// So would the poller's, which only a call that can be cancelled needs.
func dial(ctx context.Context, path string) (*os.File, error) {
	kind := unix.SOCK_STREAM | unix.SOCK_CLOEXEC
	if ctx.Done() != nil {
		kind |= unix.SOCK_NONBLOCK
	}
	socket, err := unix.Socket(unix.AF_UNIX, kind, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(socket, &unix.SockaddrUnix{Name: path})
	}
	if err != nil {
		_ = unix.Close(socket)
		return nil, os.NewSyscallError("connect", err)
	}
	return os.NewFile(uintptr(socket), path), nil
}
