package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

// forgetful prunes all that it may, at every pass.
const forgetful = "keep: 1ms" + basic

// bystander runs a job. prune lets it go, and returns once a pass has taken it.
func bystander(t *testing.T, d *testenv.Daemon) (prune func()) {
	t.Helper()
	c := client.New(d.Socket)
	job, err := c.Submit(t.Context(), model.Spec{Agent: "sh", Args: []string{"true"}, Hold: true}, "")
	equal(t, "submit", err, nil)
	d.Run("wait", fmt.Sprint(job.ID))
	return func() {
		equal(t, "release", c.Release(t.Context(), job.ID), nil)
		testenv.Eventually(t, "pruning", func() bool { return !slices.Contains(list(t, d), uint64(job.ID)) })
	}
}

func TestASlowPrinterLosesNoOutput(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, forgetful)
	c, prune := client.New(d.Socket), bystander(t, d)
	var jobs string
	for n := range 6 {
		jobs += fmt.Sprintf("sh 'head -c 50000 /dev/zero # %d'\nscheduler=wait |\n", n)
	}
	var out bytes.Buffer
	stall := sync.OnceFunc(func() {
		testenv.Eventually(t, "the last job", func() bool { return d.Try("wait", "7").Status == 0 })
		prune()
	})
	var last model.RunID
	err := batch.Run(t.Context(), c, strings.NewReader(jobs), batch.Options{}, func([]batch.Line) error { return nil }, func(runs []*model.Run) (err error) {
		for _, run := range runs {
			stall()
			last, err = run.ID, errors.Join(err, c.RunOutput(t.Context(), run, &out, &out))
		}
		return err
	})
	equal(t, "error", err, nil)
	equal(t, "bytes", out.Len(), 300_000)

	testenv.Eventually(t, "pruning of what was printed", func() bool { return list(t, d) == nil })
	_, err = c.Logs(t.Context(), &api.LogsRequest{From: api.Position{Run: last}}, &out, &out)
	contains(t, fmt.Sprint(err), "pruned")
}

func TestASlowReaderGetsEveryAttempt(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"exec", "flaky"}, {"logs", "-f", "1"}} {
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			d := testenv.StartDaemon(t, forgetful+
				`  flaky: {command: [sh, -c, 'echo begins; `+gate+`; head -c 1000000 /dev/zero; exit 3'], retries: 4, backoff: 1ms}`)
			status := 3
			if args[0] == "logs" {
				status = 0
				d.Run("submit", "flaky")
			}
			cmd := d.Command(args...)
			out, _ := cmd.StdoutPipe()
			equal(t, "start", cmd.Start(), nil)
			first, _ := out.Read(make([]byte, 1))
			d.Write("go", "")
			d.Try("wait", "1")
			bystander(t, d)()
			rest, _ := io.ReadAll(out)
			_ = cmd.Wait()
			equal(t, "bytes and status", []int{first + len(rest), cmd.ProcessState.ExitCode()}, []int{5 * 1_000_007, status})
		})
	}
}

func TestAGapInABatchPrunesNoneOfItsJobs(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, forgetful+"  first: {command: [echo], then: [sh]}")
	cmd := d.Command("submit", "--stdin", "--wait")
	in, _ := cmd.StdinPipe()
	wait := testenv.Background(t, cmd)
	fmt.Fprintln(in, "first 'exit 3'")
	testenv.Eventually(t, "the chain", func() bool { return d.Try("wait", "1").Status == 3 })
	d.Restart()
	bystander(t, d)()
	in.Close()
	equal(t, "result", wait(), testenv.Result{Stdout: "1\n", Stderr: "runner: job 2 exited with code 3\n", Status: 3})
	testenv.Eventually(t, "pruning, once nobody waits", func() bool { return list(t, d) == nil })
}
