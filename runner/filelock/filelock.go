// Package filelock takes flock locks. Such a lock belongs to an open file, so
// it passes to children and through sockets, and dies with its last holder.
// It also has the care for names that locked files need.
package filelock

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Mode is a kind of lock.
type Mode int

// The modes.
const (
	Shared    Mode = unix.LOCK_SH
	Exclusive Mode = unix.LOCK_EX
	Unlocked  Mode = unix.LOCK_UN
)

// Take waits for a lock.
func Take(file *os.File, mode Mode) error {
	for {
		if err := unix.Flock(int(file.Fd()), int(mode)); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock "+file.Name(), err)
		}
	}
}

// Try takes a lock if that needs no waiting.
func Try(file *os.File, mode Mode) (taken bool, err error) {
	if err = Take(file, mode|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// Grace is how long a killed process's files may stay open, in a child that it
// was starting.
const Grace = time.Second

// Outwait repeats try until it succeeds or fails, or patience has run out.
func Outwait(patience time.Duration, try func() (bool, error)) (done bool, err error) {
	const pauses = 20
	for range pauses {
		if done, err = try(); done || err != nil {
			return done, err
		}
		time.Sleep(patience / pauses)
	}
	return try()
}
