package proctree

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

// Load is what some processes use.
type Load struct {
	// User and System include the children that they have reaped.
	User, System time.Duration
	Resident     int64
}

// Census is the processes of the machine at one moment.
type Census struct {
	children map[int][]int
	own      map[int]Load
	reaped   map[int]Load
	roots    []Root
}

// Root is a process that a Census can sum below.
type Root struct {
	pid int
	// Cgroups is the text of /proc/PID/cgroup.
	Cgroups string
	// Input is its standard input, or nil without the right to trace it.
	Input os.FileInfo
}

// TakeCensus reads every process. The roots are those whose first argument is rootArgument.
func TakeCensus(rootArgument string) *Census {
	c := &Census{children: map[int][]int{}, own: map[int]Load{}, reaped: map[int]Load{}}
	for _, pid := range processes() {
		dir := "/proc/" + strconv.Itoa(pid)
		var buffer statBuffer
		fields := slices.Collect(statFields(pid, &buffer))
		if len(fields) <= residentField-stateField {
			continue
		}
		number := func(field int) int64 {
			n, _ := strconv.ParseInt(string(fields[field-stateField]), 10, 64)
			return n
		}
		ticks := func(field int) time.Duration { return time.Duration(number(field)) * tick }
		parent := int(number(parentField))
		c.children[parent] = append(c.children[parent], pid)
		c.own[pid] = Load{ticks(userField), ticks(systemField), number(residentField) * int64(os.Getpagesize())}
		c.reaped[pid] = Load{User: ticks(reapedUserField), System: ticks(reapedSystemField)}

		cmdline, _ := os.ReadFile(dir + "/cmdline")
		if _, args, _ := bytes.Cut(cmdline, []byte{0}); bytes.HasPrefix(args, []byte(rootArgument+"\x00")) {
			cgroups, _ := os.ReadFile(dir + "/cgroup")
			input, _ := os.Stat(dir + "/fd/0")
			c.roots = append(c.roots, Root{pid, string(cgroups), input})
		}
	}
	return c
}

// Below sums the descendants, live and reaped, of the roots that match.
func (c *Census) Below(match func(Root) bool) (load Load, found bool) {
	// A child that is yet to exec looks like its root, and is counted once.
	counted := map[int]bool{}
	var count func(pid int)
	count = func(pid int) {
		if counted[pid] {
			return
		}
		counted[pid] = true
		load.add(c.reaped[pid])
		for _, child := range c.children[pid] {
			load.add(c.own[child])
			count(child)
		}
	}
	for _, root := range c.roots {
		if match(root) {
			count(root.pid)
		}
	}
	return load, len(counted) > 0
}

func (l *Load) add(more Load) {
	l.User, l.System, l.Resident = l.User+more.User, l.System+more.System, l.Resident+more.Resident
}
