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
	inputs   map[int]os.FileInfo // the standard input of each root
}

// TakeCensus reads every process. The roots are those whose first argument is rootArgument.
func TakeCensus(rootArgument string) *Census {
	c := &Census{children: map[int][]int{}, own: map[int]Load{}, reaped: map[int]Load{}, inputs: map[int]os.FileInfo{}}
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
			if input, err := os.Stat(dir + "/fd/0"); err == nil {
				c.inputs[pid] = input
			}
		}
	}
	return c
}

// Below sums the descendants, live and reaped, of the root that reads input.
func (c *Census) Below(input os.FileInfo) (load Load, found bool) {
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
	for pid, its := range c.inputs {
		if os.SameFile(its, input) {
			count(pid)
		}
	}
	return load, len(counted) > 0
}

func (l *Load) add(more Load) {
	l.User, l.System, l.Resident = l.User+more.User, l.System+more.System, l.Resident+more.Resident
}
