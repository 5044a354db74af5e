package proctree

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// SignalHolders signals every other process that holds a lock on file through
// one of its descriptors. It is how the orphans of a dead supervisor are found
// where there is no cgroup.
func SignalHolders(file *os.File, signal syscall.Signal) error {
	_, err := signalHolders(file, signal)
	return err
}

func signalHolders(file *os.File, signal syscall.Signal) (pids []int, err error) {
	wanted, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return SignalLockers(func(descriptor string) bool {
		if strings.HasPrefix(descriptor, "/proc/1/") {
			return false
		}
		info, err := os.Stat(descriptor)
		return err == nil && os.SameFile(info, wanted)
	}, signal), nil
}

// SignalLockers signals every other process that holds a lock through a
// descriptor that is wanted, given its link in /proc, and returns their ids.
// Signal 0 only finds them.
func SignalLockers(wanted func(descriptor string) bool, signal syscall.Signal) (pids []int) {
	for _, pid := range processes() {
		if pid == os.Getpid() {
			continue
		}
		// Opened before the check: if the PID is reused meanwhile, the signal goes nowhere.
		pidfd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		if holdsLock(filepath.Join("/proc", strconv.Itoa(pid)), wanted) && unix.PidfdSendSignal(pidfd, signal, nil, 0) == nil {
			pids = append(pids, pid)
		}
		_ = unix.Close(pidfd)
	}
	return pids
}

func holdsLock(process string, wanted func(string) bool) bool {
	descriptors, _ := os.ReadDir(filepath.Join(process, "fdinfo"))
	for _, fd := range descriptors {
		text, _ := os.ReadFile(filepath.Join(process, "fdinfo", fd.Name()))
		if bytes.Contains(text, []byte("\nlock:")) && wanted(filepath.Join(process, "fd", fd.Name())) {
			return true
		}
	}
	return false
}
