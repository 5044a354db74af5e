package fossfront

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// detachedVariable tells the copy that -d starts that it is the copy, and that
// its parent waits for a byte on readyDescriptor.
const (
	detachedVariable = "FOSS_SCHEDULER_DETACHED"
	readyDescriptor  = 3
)

// terminal is the standard error from before the log file, until the scheduler has started.
var terminal atomic.Pointer[os.File]

func complaints() io.Writer {
	if file := terminal.Load(); file != nil {
		return io.MultiWriter(os.Stderr, file)
	}
	return os.Stderr
}

// detach starts this command again in a session of its own, and returns once
// that serves its socket or has failed.
func detach(keepStdin bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ready, announce, err := os.Pipe()
	if err != nil {
		return err
	}
	child := exec.Command(self, os.Args[1:]...)
	child.Env = append(os.Environ(), detachedVariable+"=1")
	child.Stdout, child.Stderr, child.ExtraFiles = os.Stdout, os.Stderr, []*os.File{announce}
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if keepStdin {
		child.Stdin = os.Stdin
	}
	if err := errors.Join(child.Start(), announce.Close()); err != nil {
		return err
	}
	if _, err := ready.Read(make([]byte, 1)); err == nil {
		return nil
	}
	if err := child.Wait(); child.ProcessState.ExitCode() < 0 {
		return fmt.Errorf("the scheduler did not start: %w", err)
	}
	return ExitStatus(child.ProcessState.ExitCode())
}

// redirect points stdout and stderr at a log file, if there is one.
func redirect(path string) error {
	if os.Getenv(detachedVariable) != "" {
		unix.CloseOnExec(readyDescriptor)
	}
	if path == "" {
		return nil
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	old, err := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	terminal.Store(os.NewFile(uintptr(old), "stderr"))
	return errors.Join(unix.Dup3(int(log.Fd()), 1, 0), unix.Dup3(int(log.Fd()), 2, 0))
}

// announceReady lets go of whoever started the scheduler.
func announceReady() {
	terminal.Swap(nil).Close()
	if os.Getenv(detachedVariable) != "" {
		_, _ = unix.Write(readyDescriptor, []byte{1}) // the parent may have been interrupted
		_ = unix.Close(readyDescriptor)
	}
}
