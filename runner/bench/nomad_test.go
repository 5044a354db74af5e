package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"example.org/unit-runner/runner/nomad/nomadtest"
	"example.org/unit-runner/runner/testenv"
)

// nomad dispatches the same work to our driver and to raw_exec, on one client, with logs on.
func nomad(b *testing.B) []Row {
	const jobs, callers = 100, 4
	const peer, rateWork, memoryWork = "`raw_exec`", "Nomad, 100 dispatches of distinct jobs", "Its helpers' memory per task, with 100 running"
	if !installed("nomad") {
		return []Row{{Work: rateWork, Peer: peer}}
	}
	d := startDaemon(b, "hosts: {localhost: {slots: 100}}\nagents: {nothing: {command: [/bin/true]}, sleep: {command: [/bin/sleep]}}")
	cluster := nomadtest.Start(b, "", d)
	for name, task := range map[string][3]string{
		"our-true": {"runner", `agent = "nothing"`, "${NOMAD_META_n}"}, "their-true": {"raw_exec", `command = "/bin/true"`, "${NOMAD_META_n}"},
		"our-sleep": {"runner", `agent = "sleep"`, "600"}, "their-sleep": {"raw_exec", `command = "/bin/sleep"`, "600"},
	} {
		cluster.Register(nomadtest.Job{Name: name, Task: fmt.Sprintf("driver = %q\nconfig {\n%s\nargs = [%q]\n}", task[0], task[1], task[2])})
	}
	dispatch := func(job string) []string {
		ids := make([]string, jobs)
		var all sync.WaitGroup
		for caller := range callers {
			all.Go(func() {
				for i := caller; i < jobs; i += callers {
					ids[i] = cluster.Dispatch(job, upload(), "")
				}
			})
		}
		all.Wait()
		return ids
	}
	complete := func(job string) func() {
		return func() {
			for _, id := range dispatch(job) {
				if alloc := cluster.AwaitEnd(id); alloc.ClientStatus != "complete" {
					b.Fatalf("%+v", alloc)
				}
			}
		}
	}
	weigh := func(job, helpers string) Figure {
		ids := dispatch(job)
		testenv.Eventually(b, "every command", func() bool { return len(processesLike(`^/bin/sleep 600`)) == jobs })
		time.Sleep(time.Second) // for what the helpers do once their command has started
		var kib float64
		for _, dir := range processesLike(helpers) {
			kib += procNumber(dir+"/smaps_rollup", "Pss")
		}
		for _, id := range ids {
			cluster.Stop(id)
		}
		for _, id := range ids {
			cluster.AwaitEnd(id)
		}
		return Figure{kib / 1024 / jobs, MiB}
	}
	times := quietMedians(rounds, complete("our-true"), complete("their-true"))
	return []Row{
		{rateWork, rate(jobs, times[0]), peer, rate(jobs, times[1])},
		{memoryWork, weigh("our-sleep", `^\S*/(runner (daemon|supervise)|`+nomadtest.Plugin+`)`), peer, weigh("their-sleep", `^\S*nomad (logmon|executor)`)},
	}
}

// processesLike returns the directories in /proc of those whose command line matches.
func processesLike(pattern string) (dirs []string) {
	like := regexp.MustCompile(pattern)
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); like.MatchString(strings.ReplaceAll(string(line), "\x00", " ")) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return dirs
}
