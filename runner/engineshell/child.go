package engineshell

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/proctree"
)

// child is a job's command. Reading it gives its output, up to its exit: a
// process that it leaves in the background does not hold up the answer.
type child struct {
	engine     *Engine
	pid, pidfd int // pidfd is -1 on an old kernel, where the output's end must do
	output     int // -1 once it has ended
	writeEnd   int // kept open, so that an exit wakes this process once and not twice
	exited     bool
	left       int // bytes in the pipe at the exit
	beatAt     time.Time
}

// start runs a job's command, with no input.
func (e *Engine) start(j job) (*child, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	c := &child{engine: e, pidfd: -1, output: pipe[0], writeEnd: pipe[1]}
	files := []uintptr{e.null.Fd(), uintptr(pipe[1]), e.Errors.Fd()}
	if e.merged {
		files[2] = files[1]
	}
	fields := fieldVariables(j.line)
	execute := func(argv, variables []string) error {
		variables = slices.Concat(fields, variables)
		e.announce(argv, variables)
		path, err := proctree.Find(argv[0])
		if err != nil {
			return err
		}
		c.pid, err = syscall.ForkExec(path, argv, &syscall.ProcAttr{
			Env: environment(variables), Files: files, Sys: &syscall.SysProcAttr{PidFD: &c.pidfd},
		})
		return err
	}

	argv := j.directCommand()
	var err error
	if len(argv) > 0 {
		err = execute(argv, nil)
	}
	if len(argv) == 0 || errors.Is(err, syscall.ENOEXEC) { // a script without #! is the shell's to run
		var variables []string
		argv, variables = j.shellCommand()
		err = execute(argv, variables)
	}
	if err != nil || c.pidfd < 0 {
		_ = unix.Close(c.writeEnd)
		c.writeEnd = -1
	}
	if err != nil {
		_ = unix.Close(c.output)
		return nil, fmt.Errorf("%s: %w", argv[0], err)
	}
	return c, nil
}

// environment adds to this process's. Of two values for a name, the last holds.
func environment(variables []string) []string {
	if len(variables) == 0 {
		return os.Environ()
	}
	return (&exec.Cmd{Env: append(os.Environ(), variables...)}).Environ()
}

func (c *child) Read(buffer []byte) (int, error) {
	for !c.exited {
		if c.output < 0 && c.pidfd < 0 {
			return 0, io.EOF
		}
		readable, err := c.poll()
		if err != nil {
			return 0, err
		}
		if readable && !c.exited {
			if n, err := c.read(buffer); n > 0 || err != nil {
				return n, err
			}
		}
	}
	if c.left == 0 {
		return 0, io.EOF
	}
	n, err := c.read(buffer[:min(len(buffer), c.left)])
	if c.left -= n; c.output < 0 {
		c.left = 0
	}
	return n, err
}

// poll waits for output or the exit, and meanwhile shows that the agent is alive.
func (c *child) poll() (readable bool, err error) {
	e := c.engine
	if e.out.Buffered() > 0 || c.beatAt.IsZero() {
		c.beatAt = time.Now().Add(e.heartbeat)
	} else if time.Until(c.beatAt) <= 0 {
		c.beatAt = time.Now().Add(e.heartbeat)
		e.endLine()
		_, _ = e.out.WriteString("Heartbeat\n") // an error stays for Flush
	}
	if err := e.out.Flush(); err != nil {
		return false, err
	}
	polled := [2]unix.PollFd{{Fd: int32(c.output), Events: unix.POLLIN}, {Fd: int32(c.pidfd), Events: unix.POLLIN}}
	_, err = unix.Poll(polled[:], max(0, int(time.Until(c.beatAt).Milliseconds()))+1)
	if err != nil && !errors.Is(err, unix.EINTR) {
		return false, os.NewSyscallError("poll", err)
	}
	if c.exited = polled[1].Revents != 0; c.exited && c.output >= 0 {
		if c.left, err = unix.IoctlGetInt(c.output, unix.TIOCINQ); err != nil {
			return false, os.NewSyscallError("ioctl", err)
		}
	}
	return polled[0].Revents != 0, nil
}

func (c *child) read(buffer []byte) (int, error) {
	n, err := unix.Read(c.output, buffer)
	if n == 0 {
		_ = unix.Close(c.output)
		c.output = -1
	}
	if errors.Is(err, unix.EINTR) {
		err = nil
	}
	return max(n, 0), os.NewSyscallError("read", err)
}

func (c *child) wait() (status syscall.WaitStatus, err error) {
	_, _, _ = unix.Close(c.output), unix.Close(c.writeEnd), unix.Close(c.pidfd) // any may be -1
	for {
		if _, err = syscall.Wait4(c.pid, &status, 0, nil); !errors.Is(err, syscall.EINTR) {
			return status, os.NewSyscallError("wait", err)
		}
	}
}
