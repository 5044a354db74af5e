// Package proctree starts a command and accounts for every process that it
// leaves behind. It signals only children that it has not yet reaped, or
// processes pinned by a pidfd, so a reused PID can never be hit.
package proctree

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Tree is all descendants of this process, which must start no others.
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
}

// Start runs argv, searching this process's PATH, and makes this process the
// parent of any descendant that is orphaned.
func Start(argv []string, attr *syscall.ProcAttr) (*Tree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	path := argv[0]
	if !strings.Contains(path, "/") {
		var err error
		if path, err = exec.LookPath(path); err != nil && !errors.Is(err, exec.ErrDot) {
			return nil, syscall.ENOENT
		}
	}
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return nil, err
	}
	return &Tree{Leader: pid}, nil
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
			t.Empty = errors.Is(err, syscall.ECHILD)
			return
		case pid == t.Leader && !t.Exited:
			t.Exited, t.Status = true, status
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
func (t *Tree) Signal(signal syscall.Signal) {
	if t.sent == nil {
		t.sent = map[int]syscall.Signal{}
	}
	pids := children()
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

// children scans /proc, since many kernels are built without its children files.
func children() (pids []int) {
	self := strconv.Itoa(os.Getpid())
	for _, pid := range processes() {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		// The state and the parent follow the name, which may hold anything.
		if fields := strings.SplitN(string(stat[bytes.LastIndexByte(stat, ')')+1:]), " ", 4); len(fields) == 4 && fields[2] == self {
			pids = append(pids, pid)
		}
	}
	return pids
}

func processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
