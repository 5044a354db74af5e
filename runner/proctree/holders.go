package proctree

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// SignalHolders signals every other process that holds a lock on file through
// one of its descriptors. It is how the orphans of a dead supervisor are found
// where there is no cgroup.
func SignalHolders(file *os.File, signal syscall.Signal) error {
	wanted, err := file.Stat()
	if err != nil {
		return err
	}
	for _, pid := range processes() {
		if pid == 1 || pid == os.Getpid() {
			continue
		}
		// Opened before the check: if the PID is reused meanwhile, the signal goes nowhere.
		pidfd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		if holdsLock(filepath.Join("/proc", strconv.Itoa(pid)), wanted) {
			_ = unix.PidfdSendSignal(pidfd, signal, nil, 0)
		}
		_ = unix.Close(pidfd)
	}
	return nil
}

func holdsLock(process string, wanted os.FileInfo) bool {
	descriptors, _ := os.ReadDir(filepath.Join(process, "fdinfo"))
	for _, fd := range descriptors {
		text, _ := os.ReadFile(filepath.Join(process, "fdinfo", fd.Name()))
		if !bytes.Contains(text, []byte("\nlock:")) {
			continue
		}
		if info, err := os.Stat(filepath.Join(process, "fd", fd.Name())); err == nil && os.SameFile(info, wanted) {
			return true
		}
	}
	return false
}
