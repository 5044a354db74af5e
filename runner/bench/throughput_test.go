package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/testenv"
)

const rounds = 3

const warmAgent = `command: [sh, -c, 'echo OK; while read -r job; do echo OK; done'], protocol: line`

func units(b *testing.B) []Row {
	const jobs = 500
	d := startDaemon(b, "hosts: {localhost: {slots: 4}}\nagents: {nothing: {command: [/bin/true]}}")
	times := quietMedians(5,
		submitting(b, d, 5, "nothing", jobs, "--wait"),
		xargs(b, jobs, 4, "systemd-run", "--wait", "--collect", "--quiet", "/bin/true"),
		bareUnits(b, jobs, 4))
	return []Row{
		{"One unit per job, 4 at a time", rate(jobs, times[0]), "`systemd-run --wait --collect`", rate(jobs, times[1])},
		{"The same", rate(jobs, times[0]), "bare units: no store, no result", rate(jobs, times[2])},
	}
}

func warm(b *testing.B) []Row {
	const lines, processes = 50_000, 2000
	d := startDaemon(b, fmt.Sprintf(`
hosts: {localhost: {slots: 2}}
agents:
  warm: {%s}
  once: {%[1]s, coalesce: none}
  shell: {command: [%s, engine-shell, shell, '/bin/true "%%{*}"'], protocol: line}`, warmAgent, testenv.Build(b, "runner")))
	spool := xargs(b, processes, 1, "tsp", "-n", "/bin/true")
	var numbers strings.Builder
	for n := range lines {
		fmt.Fprintln(&numbers, "warm", n)
	}
	times := quietMedians(5,
		when(startTaskSpooler(b), func() { spool(); run(b, exec.Command("tsp", "-w")) }),
		submitting(b, d, 5, "warm", lines, "--wait"),
		func() { feed(b, d.Command("submit", "--stdin", "--wait"), numbers.String()) },
		submitting(b, d, 5, "once", processes, "--wait"),
		submitting(b, d, 5, "shell", processes, "--wait"),
		xargs(b, processes, 2, "/bin/true"))
	spooler := rate(processes, times[0])
	return []Row{
		{"Warm agents, 2 slots, 50,000 jobs", rate(lines, times[1]), "task-spooler", spooler},
		{"The same, with numbers for file names", rate(lines, times[2]), "task-spooler", spooler},
		{"The same, 2,000 jobs with `coalesce: none`", rate(processes, times[3]), "task-spooler", spooler},
		{"A process per job in warm `engine-shell` agents", rate(processes, times[4]), "task-spooler", spooler},
		{"The same", rate(processes, times[4]), "`xargs -P2`", rate(processes, times[5])},
	}
}

func duplicates(b *testing.B) []Row {
	const jobs = 100_000
	var d *testenv.Daemon
	line := jobLines("gated", 1)
	batch := strings.Repeat(line, jobs)
	finish := func() {
		d.Write("go", "")
		d.Run("wait", "--all")
	}
	took := preparedMedians(5, func() {
		if d != nil {
			finish()
		}
		d = startDaemon(b, `agents: {gated: {command: [sh, -c, 'echo >>$DIR/runs; until [ -e $DIR/go ]; do sleep 0.2; done']}}`)
		feed(b, d.Command("submit", "--stdin"), line)
		d.AwaitLines("runs", 1)
		time.Sleep(time.Second) // the last daemon trims its memory
		settle()
	}, func() { feed(b, d.Command("submit", "--stdin"), batch) })[0]
	finish()
	return []Row{
		{Work: "100,000 duplicates of a running job, in a batch", Ours: rate(jobs, took)},
		{Work: "Further runs that they cause", Ours: Figure{float64(len(d.AwaitLines("runs", 1)) - 1), Runs}},
	}
}

func pipeline(b *testing.B) []Row {
	const uploads = 200
	d := startDaemon(b, `
hosts: {localhost: {slots: 4}}
agents:
  unpack: {command: [sh, -c, 'exec sleep 0.01'], then: [scan]}
  scan: {command: [sh, -c, 'exec sleep 0.05'], max: 2, then: [reindex]}
  reindex: {command: [sh, -c, 'wc -l <"$RUNNER_TRIGGERS" >>$DIR/told; exec sleep 0.1'], coalesce: agent, debounce: 300ms}`)
	b.Setenv("RUNNER_SOCKET", d.Socket)
	hooks := xargs(b, uploads, uploads, d.Program, "submit", "unpack")
	times := quietMedians(rounds, func() { hooks(); d.Run("wait", "--all") }, xargs(b, uploads, 2, "sh", "-c", "exec sleep 0.05"))
	reindexes, told := d.AwaitLines("told", rounds), 0
	for _, line := range reindexes {
		told += testenv.Decode[int](b, line)
	}
	if told != rounds*uploads {
		b.Fatalf("the reindexes were told of %d uploads", told)
	}
	return []Row{
		{"200 upload hooks at once: unpack, scan, reindex", elapsed(times[0]), "the scans alone, `xargs -P2`", elapsed(times[1])},
		{Work: "Reindexes for each burst", Ours: Figure{float64((len(reindexes) + rounds - 1) / rounds), Runs}},
	}
}
