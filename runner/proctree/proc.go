package proctree

import (
	"bytes"
	"iter"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	stateField        = 3
	parentField       = 4
	sessionField      = 6
	userField         = 14
	systemField       = 15
	reapedUserField   = 16
	reapedSystemField = 17
	startedField      = 22
	residentField     = 24
)

type statBuffer [1024]byte

// statFields yields the fields from the state on, and none for a process that is gone.
func statFields(pid int, buffer *statBuffer) iter.Seq[[]byte] {
	var stat []byte
	// A scan reads every process's file, and os.ReadFile takes three times the calls.
	if fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		n, _ := unix.Read(fd, buffer[:])
		stat = buffer[:max(n, 0)]
		_ = unix.Close(fd)
	}
	// The state follows the name, which may hold anything.
	return bytes.FieldsSeq(stat[bytes.LastIndexByte(stat, ')')+1:])
}

// statField returns "" for a process that is gone.
func statField(pid, number int) string {
	at := stateField
	for field := range statFields(pid, new(statBuffer)) {
		if at == number {
			return string(field)
		}
		at++
	}
	return ""
}

// StartTime tells a process from the others that have its PID during one boot.
// It is empty if there is no such process.
func StartTime(pid int) string { return statField(pid, startedField) }

func parentOf(pid int) int {
	parent, _ := strconv.Atoi(statField(pid, parentField))
	return parent
}

// families lists processes by parent. It scans /proc, since many kernels are
// built without its children files.
func families() map[int][]int {
	children := map[int][]int{}
	for _, pid := range processes() {
		parent := parentOf(pid)
		children[parent] = append(children[parent], pid)
	}
	return children
}

func processes() (pids []int) {
	proc, _ := os.Open("/proc")
	defer proc.Close()
	names, _ := proc.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
