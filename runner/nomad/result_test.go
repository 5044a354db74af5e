package nomad_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.org/unit-runner/runner/nomad/nomadtest"
	"example.org/unit-runner/runner/testenv"
)

func results(s scene) {
	signalled := s.launch("signalled", shellTask("sh", "kill -USR2 $$"))
	hungry := s.launch("hungry", shellTask("small", "exec tail /dev/zero"))
	slow := s.launch("slow", shellTask("brief", "1"))
	missing := s.launch("missing", shellTask("missing", ""))
	cancelled := s.launch("cancelled", shellTask("sh", "trap 'exit 0' TERM; exec 2>&-; gate cancelled"))
	s.daemon.AwaitLines("cancelled.runs", 1)
	s.daemon.Run("cancel", fmt.Sprint(s.jobOf(s.AwaitEvent(cancelled, "is queued for")).ID))

	s.expect(signalled, ending{status: "failed", code: 140, signal: 12})
	if exit := s.expect(hungry, ending{status: "failed", code: 137, signal: 9}).Events("Terminated")[0]; exit.Details["oom_killed"] != "true" {
		s.Errorf("no flag for memory: %+v", exit)
	}
	s.expectEvent(s.expect(slow, ending{status: "failed", code: 124, signal: 15}), "timed out")
	s.expectEvent(s.expect(missing, ending{status: "failed", code: 127}), "could not be executed")
	s.expectEvent(s.expect(cancelled, ending{status: "failed"}), "was cancelled")
}

func refusals(s scene) {
	jobs := map[string]string{}
	for want, task := range map[string]string{
		"cannot choose its user":    shellTask("sh", "gate refused") + `user = "nobody"`,
		"did you mean pair?":        shellTask("pairs", "gate refused"),
		"unknown host":              shellTask("sh", "gate refused", `host = "mars"`),
		"must be a whole number":    shellTask("sh", "gate refused", "priority = 1.5"),
		"agent is empty":            shellTask("", "gate refused"),
		"no such file":              shellTask("sh", "gate refused", `payload = "typo"`),
		`No argument or block type`: shellTask("sh", "gate refused", `command = "id"`),
	} {
		jobs[want] = s.launch(fmt.Sprint("refused", len(jobs)), task)
	}
	for want, job := range jobs {
		if alloc := s.AwaitEnd(job); alloc.ClientStatus != "failed" || !alloc.Says(want) {
			s.Errorf("want a failure that says %q: %+v", want, alloc)
		}
	}
	s.expectRuns("refused", 0)
}

func stopWithdrawsOneMember(s scene) {
	const line = `exec 2>&-; trap 'echo usr1' USR1; trap 'echo hup; exit 7' HUP; echo $RUNNER_RUN >>stop.runs; gate "stop$RUNNER_RUN"`
	first, rest := s.cohort("stop", shellTask("sh", line)+"kill_signal = \"SIGHUP\"\nkill_timeout = \"30s\"", 3)
	s.Stop(rest[0])
	s.expect(rest[0], ending{status: "complete", code: 125})
	s.daemon.Write("stop"+s.daemon.AwaitLines("stop.runs", 1)[0], "")
	s.expect(first, ending{status: "complete"})

	s.daemon.AwaitLines("stop.runs", 2)
	last := s.AwaitEvent(rest[2], "started, for 2 jobs")
	if got := testenv.Capture(s.T, nomadtest.Command("alloc", "signal", "-s", "usr1", last.ID)); got.Status == 0 || !strings.Contains(got.Stderr, "shares its run") {
		s.Errorf("a signal for a shared run: %+v", got)
	}
	s.Stop(rest[1])
	s.expect(rest[1], ending{status: "complete", code: 125})
	s.nomad("", "alloc", "signal", "-s", "usr1", last.ID)
	s.awaitLogs(last, "usr1\n")
	s.Stop(rest[2])
	s.expect(rest[2], ending{status: "complete", code: 7, stdout: "usr1\nhup\n"})
	s.expectRuns("stop", 2)
}

func stopKillsAfterTimeout(s scene) {
	// The agent's own grace would outlast the test.
	job := s.launch("stubborn", shellTask("patient", "trap '' TERM; gate stubborn")+`kill_timeout = "100ms"`)
	s.daemon.AwaitLines("stubborn.runs", 1)
	s.Stop(job)
	s.expect(job, ending{status: "complete", code: 137, signal: 9})
}

func stats(s scene) {
	job := s.launch("busy", shellTask("sh", `(x=$(head -c 20000000 /dev/zero | tr '\0' x); until [ -e busy ]; do :; done) & wait`))
	alloc := s.AwaitEvent(job, "started, for")
	type usage struct {
		ResourceUsage struct {
			MemoryStats struct{ RSS int }
			CpuStats    struct{ Percent, TotalTicks float64 }
		}
	}
	testenv.Eventually(s.T, "the subshell's CPU and memory", func() bool {
		got := nomadtest.Get[usage](s.API, "/v1/client/allocation/"+alloc.ID+"/stats").ResourceUsage
		cpu, rss := got.CpuStats, got.MemoryStats.RSS
		return rss > 20e6 && rss < 100e6 && cpu.Percent > 2 && cpu.Percent < 150 && cpu.TotalTicks > 0
	})
	s.daemon.Write("busy", "")
	s.expect(job, ending{status: "complete"})
}

func attemptsShareTheLogs(s scene) {
	// Nomad restarts the task once, and the agent retries each of the two jobs.
	line := `echo >>attempts; n=$(wc -l <attempts); echo "out $n"; echo "err $n" >&2; [ $n = 4 ]`
	s.Register(nomadtest.Job{Name: "attempts", Node: s.node.Name, Restarts: 1, Task: shellTask("retried", line)})
	s.expect(s.Dispatch("attempts", "", ""), ending{status: "complete", stdout: "out 1\nout 2\nout 3\nout 4\n", stderr: "err 1\nerr 2\nerr 3\nerr 4\n"})
}

func longAndDisabledLogs(s scene) {
	long := s.launch("long", shellTask("sh", `seq -f %01000.0f 11000`))
	quiet := s.launch("quiet", shellTask("sh", "echo unseen")+"logs { disabled = true }")
	var want strings.Builder
	for i := range 11000 {
		fmt.Fprintf(&want, "%01000d\n", i+1)
	}
	s.expect(long, ending{status: "complete", stdout: want.String()})
	alloc := s.AwaitEnd(quiet)
	if files := nomadtest.Get[[]struct{ Name string }](s.API, "/v1/client/fs/ls/"+alloc.ID+"?path=alloc/logs"); alloc.ClientStatus != "complete" || len(files) > 0 {
		s.Errorf("%+v has the log files %v", alloc, files)
	}
}

func followAcrossARestart(s scene) {
	s.daemon.Run("pause")
	job := s.launch("follow", shellTask("sh", "exec 2>&-; echo begun; gate follow; echo done"))
	alloc := s.AwaitEvent(job, "everything is paused")
	out, err := os.Create(filepath.Join(s.daemon.Dir, "followed"))
	if err != nil {
		s.Fatal(err)
	}
	defer out.Close()
	follower := nomadtest.Command("alloc", "logs", "-f", "-stdout", alloc.ID)
	follower.Stdout, follower.Stderr = out, out
	if err := follower.Start(); err != nil {
		s.Fatal(err)
	}
	defer func() { _, _ = follower.Process.Kill(), follower.Wait() }()
	s.daemon.Run("resume")
	s.daemon.AwaitLines("followed", 1)
	s.daemon.AwaitLines("follow.runs", 1)
	s.nomad("", "alloc", "restart", alloc.ID)
	s.daemon.AwaitLines("follow.runs", 2)
	s.daemon.AwaitLines("followed", 2)
	s.daemon.Write("follow", "")
	s.expect(job, ending{status: "complete", stdout: "begun\nbegun\ndone\n"})
	if got := s.daemon.AwaitLines("followed", 3); strings.Join(got, " ") != "begun begun done" {
		s.Errorf("nomad alloc logs -f printed %q", got)
	}
}
