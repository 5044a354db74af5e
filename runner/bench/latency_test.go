package bench

import (
	"os/exec"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

const calls = 301

const nothing = "agents: {nothing: {command: [/bin/true]}}"

func latency(b *testing.B) []Row {
	d := startDaemon(b, nothing)
	settle()
	times := medians(calls,
		func() { run(b, d.Command("submit", "--wait", "nothing", upload())) },
		func() { run(b, exec.Command("systemd-run", "--wait", "--collect", "--quiet", "/bin/true", upload())) })
	pueue := medians(rounds, when(startPueue(b), func() {
		id := testenv.Output(b, "pueue", "add", "--print-task-id", "/bin/true")
		run(b, exec.Command("pueue", "wait", strings.TrimSpace(id)))
	}))
	return []Row{
		{"`submit --wait` of one job", elapsed(times[0]), "`systemd-run --wait`", elapsed(times[1])},
		{"The same", elapsed(times[0]), "pueue", elapsed(pueue[0])},
	}
}

// oneSubmit times the call alone, so no queue starts anything.
func oneSubmit(b *testing.B) []Row {
	empty, short, long := goProgram(b, "package main\nfunc main() {}"), startDaemon(b, nothing), startDaemon(b, nothing)
	short.Run("pause")
	long.Run("pause")
	submitting(b, long, 1, "nothing", 100_000)()
	hasTaskSpooler, hasPueue := startTaskSpooler(b), startPueue(b)
	if hasTaskSpooler {
		run(b, exec.Command("sh", "-c", "tsp -n -N 2 sleep 60 >/dev/null 2>&1"))
	}
	if hasPueue {
		run(b, exec.Command("pueue", "pause"))
	}
	settle()
	times := medians(calls,
		func() { run(b, short.Command("submit", "nothing", upload())) },
		func() { run(b, exec.Command(empty)) },
		func() { run(b, long.Command("submit", "nothing", upload())) },
		when(hasTaskSpooler, func() { run(b, exec.Command("tsp", "-n", "/bin/true", upload())) }),
		when(hasPueue, func() { run(b, exec.Command("pueue", "add", "/bin/true", upload())) }))
	return []Row{
		{"One `runner submit`, synced to disk", elapsed(times[0]), "an empty Go program", elapsed(times[1])},
		{"The same", elapsed(times[0]), "task-spooler, in memory", elapsed(times[3])},
		{"The same", elapsed(times[0]), "pueue, not synced", elapsed(times[4])},
		{"The same, behind 100,000 jobs", elapsed(times[2]), "behind none", elapsed(times[0])},
	}
}

func history(b *testing.B) []Row {
	const jobs = 1_000_000
	d := startDaemon(b, "hosts: {localhost: {slots: 2}}\nagents: {warm: {"+warmAgent+"}}")
	oldest := upload()
	d.Run("submit", "warm", oldest)
	fill := quietMedians(2, submitting(b, d, 2, "warm", jobs/2, "--wait"))[0]
	settle()
	rows := []Row{{Work: "Warm agents, 2 slots, 500,000 jobs", Ours: rate(jobs/2, fill)}}
	for _, command := range []string{"status", "show 500000", "list", "logs 500000", "metrics"} {
		took := medians(21, func() { d.Run(strings.Fields(command)...) })[0]
		rows = append(rows, Row{Work: "`" + strings.Fields(command)[0] + "`, with 1,000,000 jobs in history", Ours: elapsed(took)})
	}
	search := medians(rounds, func() {
		if !strings.Contains(d.Run("list", oldest), oldest) {
			b.Fatal("the search found nothing")
		}
	})[0]
	return append(rows, Row{Work: "`list TEXT`, for the oldest of them", Ours: elapsed(search)})
}
