package proctree

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file is for wrappers, whose command stays in the caller's process group
// so that it can use the terminal.

// Signals is what a wrapper listens to while its command runs.
type Signals struct {
	// Child receives when Reap may have work.
	Child chan os.Signal
	// Termination receives the signals that ask the wrapper to stop.
	Termination chan os.Signal
}

// Listen catches the signals. Those that are ignored, as under nohup, stay so
// for the command too.
func Listen() Signals {
	terminations := [...]os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}
	s := Signals{Child: make(chan os.Signal, 1), Termination: make(chan os.Signal, len(terminations))}
	signal.Notify(s.Child, syscall.SIGCHLD)
	for _, termination := range terminations {
		if !signal.Ignored(termination) {
			signal.Notify(s.Termination, termination)
		}
	}
	return s
}

// Pending takes a termination signal that has arrived, or returns 0. A signal to
// a process group may end the command before the wrapper has been told of it.
func (s Signals) Pending() syscall.Signal {
	// Stop returns only once the runtime has delivered what it has caught.
	flush := make(chan os.Signal, 1)
	signal.Notify(flush, syscall.SIGCHLD)
	signal.Stop(flush)
	select {
	case termination := <-s.Termination:
		return termination.(syscall.Signal)
	default:
		return 0
	}
}

// Forward passes on a termination signal, unless the terminal has sent it to
// the command too. Go does not say who sent one, so the foreground must tell.
func (t *Tree) Forward(signal syscall.Signal) {
	if typed := signal == syscall.SIGINT || signal == syscall.SIGQUIT; !typed || !t.sharesForeground() {
		t.SignalLeader(signal)
	}
}

func (t *Tree) sharesForeground() bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	foreground, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP)
	group, _ := unix.Getpgid(t.Leader) // -1 if it is gone
	// A group outside our PID namespace shows as 0, and so cannot be told from another.
	return err == nil && group > 0 && group == int(foreground) && group == unix.Getpgrp()
}

// Inheritable returns a copy of file that the next command will inherit, under
// a number that is free and that scripts do not use. Naming the file in
// ProcAttr could displace a descriptor of the wrapper's caller.
func Inheritable(file *os.File) (*os.File, error) {
	const lowest = 19
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD, lowest)
	if err != nil {
		return nil, os.NewSyscallError("dup "+file.Name(), err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// End sends SIGTERM to the whole tree, and SIGKILL after grace. It returns when
// the tree is empty.
func (t *Tree) End(signals Signals, grace time.Duration) {
	if t.Reap(); t.Empty {
		return
	}
	t.terminateAll()
	// No signal announces an orphan whose parent was not our child.
	adoption := time.NewTicker(100 * time.Millisecond)
	defer adoption.Stop()
	ending, kill := syscall.SIGTERM, time.After(grace)
	for {
		select {
		case <-signals.Child:
		case <-adoption.C:
		case <-kill:
			ending = syscall.SIGKILL
		}
		if t.Reap(); t.Empty {
			return
		}
		t.Signal(ending)
	}
}

// terminateAll also reaches the descendants that share our process group, which
// Signal cannot. Parents come first, so that a script does not go on to its
// next line.
func (t *Tree) terminateAll() {
	type pinned struct{ pid, pidfd int }
	var found []pinned
	children := families()
	for _, pid := range t.withoutStrangers(children[os.Getpid()]) {
		if pidfd, err := unix.PidfdOpen(pid, 0); err == nil {
			found = append(found, pinned{pid, pidfd})
		}
	}
	for i := 0; i < len(found); i++ {
		parent := found[i]
		for _, pid := range children[parent.pid] {
			pidfd, err := unix.PidfdOpen(pid, 0)
			if err != nil {
				continue
			}
			// Checked once both are pinned, since either PID may have been reused.
			if parentOf(pid) != parent.pid || unix.PidfdSendSignal(parent.pidfd, 0, nil, 0) != nil {
				_ = unix.Close(pidfd)
				continue
			}
			found = append(found, pinned{pid, pidfd})
		}
	}
	if t.sent == nil {
		t.sent = map[int]syscall.Signal{}
	}
	for _, process := range found {
		t.sent[process.pid] = syscall.SIGTERM
		if group, err := syscall.Getpgid(process.pid); err == nil {
			t.sent[-group] = syscall.SIGTERM
		}
		_ = unix.PidfdSendSignal(process.pidfd, syscall.SIGTERM, nil, 0)
		_ = unix.PidfdSendSignal(process.pidfd, syscall.SIGCONT, nil, 0)
		_ = unix.Close(process.pidfd)
	}
}
