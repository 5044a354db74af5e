package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/testenv"
)

func backlog(b *testing.B) []Row {
	d := startDaemon(b, nothing)
	d.Run("pause")
	fill := func(jobs int) (busy, quiet Figure) {
		submitting(b, d, 1, "nothing", jobs)()
		busy = memory(b, d.PID(), "RssAnon")
		time.Sleep(time.Second)
		settle()
		return busy, memory(b, d.PID(), "RssAnon")
	}
	busy, small := fill(100_000)
	restart := quietMedians(rounds, func() { d.Restart(); d.Run("status") })[0]
	_, large := fill(900_000)
	return []Row{
		{Work: "Daemon's memory, 100,000 jobs waiting", Ours: small},
		{Work: "The same, at the end of their submit", Ours: busy},
		{Work: "Daemon's memory, 1,000,000 jobs waiting", Ours: large},
		{Work: "From SIGKILL to an answer, 100,000 jobs waiting", Ours: elapsed(restart)},
	}
}

// growth sets each load beside ten times the time of a tenth of it, so a ratio
// of 1 or more means that nothing grows faster than its input.
func growth(b *testing.B) (rows []Row) {
	for _, load := range []struct {
		work string
		size int
		time func(b *testing.B, size int) time.Duration
	}{
		{"1,000 waiters on one job, from its end to theirs", 1000, waiters},
		{"1,000 live runs, started and cancelled", 1000, liveRuns},
		{"`check` of a 10,000-line configuration", 10_000, largeConfiguration},
		{"64 MiB of output, through `runner exec`", 64 << 20, largeOutput},
	} {
		rows = append(rows, Row{load.work, elapsed(load.time(b, load.size)), "10 times a tenth of it", elapsed(10 * load.time(b, load.size/10))})
	}
	return rows
}

func waiters(b *testing.B, count int) time.Duration {
	d := startDaemon(b, nothing)
	d.Run("pause")
	id := d.Run("submit", "nothing")
	var waiting []*exec.Cmd
	for range count {
		cmd := d.Command("wait", id)
		if err := cmd.Start(); err != nil {
			b.Fatal(err)
		}
		waiting = append(waiting, cmd)
	}
	return quietMedians(1, func() {
		d.Run("resume")
		for _, cmd := range waiting {
			if err := cmd.Wait(); err != nil {
				b.Fatal(err)
			}
		}
	})[0]
}

func liveRuns(b *testing.B, count int) time.Duration {
	d := startDaemon(b, fmt.Sprintf("hosts: {localhost: {slots: %d}}\nagents: {long: {command: [sh, -c, 'echo >>$DIR/live; exec sleep 600']}}", count))
	submit := submitting(b, d, 1, "long", count)
	return quietMedians(1, func() {
		submit()
		d.AwaitLines("live", count)
		d.Run("cancel", "--agent", "long")
		d.Run("drain")
	})[0]
}

func largeConfiguration(b *testing.B, lines int) time.Duration {
	var config strings.Builder
	config.WriteString("agents:\n")
	for i := range lines / 4 {
		fmt.Fprintf(&config, "  agent%d:\n    command: /bin/true --level %[1]d\n    timeout: %[1]dm\n    max: 1\n", i+1)
	}
	d := testenv.NewDaemon(b, config.String())
	return medians(5, func() { run(b, d.Command("check")) })[0]
}

func largeOutput(b *testing.B, bytes int) time.Duration {
	d := startDaemon(b, `agents: {noisy: {command: [sh, -c, 'yes "$(seq -s " " 30)" | head -c $0']}}`)
	return quietMedians(rounds, func() { run(b, d.Command("exec", "noisy", fmt.Sprint(bytes))) })[0]
}

func idle(b *testing.B) []Row {
	d := startDaemon(b, nothing)
	submitting(b, d, 1, "nothing", 100, "--wait")()
	switches := func() (total float64) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", d.PID()))
		for _, status := range threads {
			total += procNumber(status, "voluntary_ctxt_switches")
		}
		return total
	}
	time.Sleep(3 * time.Second)
	before := switches()
	time.Sleep(10 * time.Second)
	return []Row{
		{Work: "An idle daemon, in 10 s", Ours: Figure{switches() - before, WakeUps}},
		{Work: "Its resident memory", Ours: memory(b, d.PID(), "VmRSS")},
	}
}
