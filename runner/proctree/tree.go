// Package proctree starts a command and accounts for every process that it
// leaves behind. It signals only children that it has not yet reaped, or
// processes pinned by a pidfd, so a reused PID can never be hit.
package proctree

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Tree is all descendants of this process, which must start no others until
// the tree is empty.
type Tree struct {
	Leader int
	// Exited is set, with Status, once the leader has been reaped.
	Exited bool
	Status syscall.WaitStatus
	// Empty is set once every process has been reaped.
	Empty bool

	CPU        time.Duration
	PeakMemory int64 // of the largest process

	sent map[int]syscall.Signal // by argument of kill
	// strangers were this process's children already, as the reader in a shell's
	// >(...) is. They are no part of the tree.
	strangers []int
}

// Start runs argv, searching this process's PATH, and makes this process the
// parent of any descendant that is orphaned.
func Start(argv []string, attr *syscall.ProcAttr) (*Tree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	path, err := Find(argv[0])
	if err != nil {
		return nil, err
	}
	t := &Tree{}
	if hasChild(unix.P_ALL, 0) {
		t.strangers = t.children()
	}
	if t.Leader, err = syscall.ForkExec(path, argv, attr); err != nil {
		return nil, err
	}
	return t, nil
}

// Reap collects the processes that have ended, without blocking.
func (t *Tree) Reap() {
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, &usage)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil || pid == 0:
			t.Empty = errors.Is(err, syscall.ECHILD) || t.Exited && len(t.strangers) > 0 && len(t.children()) == 0
			return
		case pid == t.Leader && !t.Exited:
			t.Exited, t.Status = true, status
		case slices.Contains(t.strangers, pid):
			t.strangers = slices.DeleteFunc(t.strangers, func(stranger int) bool { return stranger == pid })
			continue
		}
		delete(t.sent, pid)
		t.CPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		t.PeakMemory = max(t.PeakMemory, int64(usage.Maxrss)<<10) //nolint:unconvert // 32 bits on some machines
	}
}

// SignalLeader sends a signal to the command alone, if it is still there.
func (t *Tree) SignalLeader(signal syscall.Signal) {
	if !t.Exited {
		_ = syscall.Kill(t.Leader, signal)
	}
}

// Signal sends a signal to each child and its process group, unless that has
// had it already. Call it again after each Reap, which may bring new orphans.
func (t *Tree) Signal(signal syscall.Signal) { t.signal(t.children(), signal) }

// SignalGroup is Signal without the search for orphans.
func (t *Tree) SignalGroup(signal syscall.Signal) { t.signal(nil, signal) }

func (t *Tree) signal(pids []int, signal syscall.Signal) {
	if t.sent == nil {
		t.sent = map[int]syscall.Signal{}
	}
	if !t.Exited {
		pids = append(pids, t.Leader)
	}
	for _, target := range pids {
		if group, err := syscall.Getpgid(target); err == nil && group != syscall.Getpgrp() {
			target = -group
		}
		if t.sent[target] != signal || signal == syscall.SIGKILL {
			t.sent[target] = signal
			_ = syscall.Kill(target, signal)
			_ = syscall.Kill(target, syscall.SIGCONT) // a stopped process handles no signal
		}
	}
}

// children asks the kernel about each process, which costs a tenth of reading its
// parent from /proc.
func (t *Tree) children() []int {
	return t.withoutStrangers(slices.DeleteFunc(processes(), func(pid int) bool { return !hasChild(unix.P_PID, pid) }))
}

func hasChild(which, id int) bool {
	return unix.Waitid(which, id, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

func (t *Tree) withoutStrangers(pids []int) []int {
	return slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(t.strangers, pid) })
}
