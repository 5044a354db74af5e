package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func watershed(b *testing.B) []Row {
	const peer = "the C watershed"
	dir := testenv.TempDir(b)
	ours, theirs := []string{testenv.Build(b, "runner"), "watershed", "-d", dir}, []string{"watershed", "-d", dir}
	present := installed("watershed")
	call := func(program []string, command ...string) *exec.Cmd {
		return exec.Command(program[0], slices.Concat(program[1:], command)...)
	}
	settle()
	alone := medians(calls, func() { run(b, call(ours, "/bin/true")) }, when(present, func() { run(b, call(theirs, "/bin/true")) }))

	// A crowd starts 1,000 callers of one command, and calls meanwhile once all exist.
	crowd := func(program []string, meanwhile func([]*exec.Cmd), command ...string) {
		callers := make([]*exec.Cmd, 1000)
		for i := range callers {
			callers[i] = call(program, command...)
			if err := callers[i].Start(); err != nil {
				b.Fatal(err)
			}
		}
		meanwhile(callers)
		for _, caller := range callers {
			if err := caller.Wait(); err != nil {
				b.Fatal(err)
			}
		}
	}
	timed := func(program []string) func() {
		return func() { crowd(program, func([]*exec.Cmd) {}, "sleep", "0.2") }
	}
	together := quietMedians(rounds, timed(ours), when(present, timed(theirs)))
	weigh := func(program []string) (total Figure) {
		gate := filepath.Join(testenv.TempDir(b), "gate")
		crowd(program, func(callers []*exec.Cmd) {
			settle()
			for _, caller := range callers {
				total = Figure{total.Value + procNumber(fmt.Sprintf("/proc/%d/smaps_rollup", caller.Process.Pid), "Pss")/1024, MiB}
			}
			if err := os.WriteFile(gate, nil, 0o600); err != nil {
				b.Fatal(err)
			}
		}, "sh", "-c", `until [ -e "$0" ]; do sleep 0.5; done`, gate)
		return total
	}
	var theirWeight Figure
	if present {
		theirWeight = weigh(theirs)
	}
	return []Row{
		{"`watershed`, uncontended", elapsed(alone[0]), peer, elapsed(alone[1])},
		{"`watershed`, 1,000 callers of a 200 ms command", elapsed(together[0]), peer, elapsed(together[1])},
		{"Their memory while they wait", weigh(ours), peer, theirWeight},
	}
}
