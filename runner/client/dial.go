package client

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// dial does without package net, whose start-up would be a tenth of a submit.
// So would the poller's, which only a call that can be cancelled needs.
func dial(ctx context.Context, path string) (*os.File, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err = unix.Connect(socket, &unix.SockaddrUnix{Name: path}); err == nil && ctx.Done() == nil {
		err = unix.SetNonblock(socket, false)
	}
	if err != nil {
		_ = unix.Close(socket)
		return nil, os.NewSyscallError("connect", err)
	}
	return os.NewFile(uintptr(socket), path), nil
}
