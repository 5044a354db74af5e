package client

import (
	"context"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var dialled atomic.Bool

// dial does without package net, whose start-up would be a tenth of a submit. A
// process's first call also does without the poller, if it cannot be cancelled.
// Later ones must not each hold a thread.
func dial(ctx context.Context, path string) (*os.File, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err = unix.Connect(socket, &unix.SockaddrUnix{Name: path}); err == nil && ctx.Done() == nil && !dialled.Swap(true) {
		err = unix.SetNonblock(socket, false)
	}
	if err != nil {
		_ = unix.Close(socket)
		return nil, os.NewSyscallError("connect", err)
	}
	return os.NewFile(uintptr(socket), path), nil
}
