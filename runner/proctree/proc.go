package proctree

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	stateField   = 3
	parentField  = 4
	startedField = 22
)

// statField returns "" for a process that is gone.
func statField(pid, number int) string {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The state follows the name, which may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if number-stateField >= len(fields) {
		return ""
	}
	return fields[number-stateField]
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
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
