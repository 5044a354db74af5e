package watershed

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/proctree"
)

// orphan is the command of a lockholder that died. The lock that a command
// inherits is not enough to wait on: ssh and sudo close it, and a daemon keeps
// it for ever. So the lockholder notes in the lock file which process it started.
type orphan struct {
	pid     int
	started string
}

// noteFormat starts with its version. A note that cannot be read is ignored,
// which leaves the inherited lock to do the work.
const noteFormat = "runner-watershed 1 %s %d %s\n"

// pidScope names the boot and namespace in which a PID has its meaning.
func pidScope() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return strings.TrimSpace(string(boot)) + "/" + namespace
}

// noteCommand may fail, as on a full disk, without harm to the run.
func noteCommand(lockFile *os.File, pid int) {
	_, _ = lockFile.WriteAt(fmt.Appendf(nil, noteFormat, pidScope(), pid, proctree.StartTime(pid)), 0)
}

func readOrphan(lockFile *os.File) (o orphan, found bool) {
	var note [128]byte
	n, err := lockFile.ReadAt(note[:], 0)
	if n == 0 || !errors.Is(err, io.EOF) {
		return o, false
	}
	var scope string
	_, err = fmt.Sscanf(string(note[:n]), noteFormat, &scope, &o.pid, &o.started)
	return o, err == nil && scope == pidScope()
}

// wait returns when the process has ended.
func (o orphan) wait() error {
	pidfd, err := unix.PidfdOpen(o.pid, 0)
	if err == nil {
		defer unix.Close(pidfd)
	}
	// Checked after the process is pinned, since its PID may have been reused.
	if proctree.StartTime(o.pid) != o.started {
		return nil
	}
	for err == nil || errors.Is(err, unix.EINTR) {
		if _, err = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, -1); err == nil {
			return nil
		}
	}
	return err
}
