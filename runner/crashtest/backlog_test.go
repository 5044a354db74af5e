package crashtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Behind a backlog, supervisors take their runs from the daemon's offers. Each
// kill finds one frozen at some point of that, which wakes under the next daemon.
func TestWarmBacklogRunsOnceThroughKills(t *testing.T) {
	t.Parallel()
	s := startScene(t, `
hosts: {localhost: {slots: 2}}
agents: {warm: {command: [sh, -c, 'echo OK; while read -r n; do echo $n $PPID >>$DIR/done; echo $n; echo OK; done'], protocol: line}}`)
	var jobs int
	var supervisor int
	// awaitWork returns once so many jobs have been done, and notes who did the last.
	awaitWork := func(count int) {
		lines := s.AwaitLines("done", count)
		_, err := fmt.Sscan(lines[len(lines)-1], new(int), &supervisor)
		must(t, err)
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	for range *kills / 2 {
		var lines strings.Builder
		for range 600 {
			jobs++
			fmt.Fprintln(&lines, "warm", jobs)
		}
		equal(t, "submit", s.Feed(lines.String(), "submit", "--stdin").Status, 0)
		awaitWork(jobs - 580)
		time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
		frozen := supervisor
		must(t, syscall.Kill(frozen, syscall.SIGSTOP))
		s.kill()
		s.Start()
		must(t, syscall.Kill(frozen, syscall.SIGCONT))
		s.Run("wait", "--all")
	}

	var done []int
	for _, line := range s.AwaitLines("done", jobs) {
		n, _ := strconv.Atoi(strings.Fields(line)[0])
		done = append(done, n)
	}
	slices.Sort(done)
	equal(t, "executions", len(done), jobs)
	equal(t, "jobs done", len(slices.Compact(done)), jobs)
	equal(t, "failures", s.Run("list", "--json", "--state", "failed"), "[]")
	for range 20 {
		id := fmt.Sprint(1 + random.IntN(jobs))
		equal(t, "output", s.Run("logs", id), id)
	}
}
