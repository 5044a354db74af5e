package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestExecCopiesBothStreamsExactly(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	result := d.Try("exec", "sh", `head -c 3000000 /dev/urandom | tee `+d.Dir+`/sent; printf 'no\0newline' >&2; exit 42`)
	equal(t, "status and stderr", testenv.Result{Stderr: result.Stderr, Status: result.Status}, testenv.Result{Stderr: "no\x00newline", Status: 42})
	equal(t, "stdout is exact", result.Stdout == d.Read("sent"), true)
	equal(t, "logs are exact", d.Try("logs", "1").Stdout == d.Read("sent"), true)
}

func TestOutputIsStreamedWhileTheRunLasts(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `agents: {talk: {command: [sh, -c, 'echo early; `+gate+`; echo late']}}`)
	cmd := d.Command("exec", "talk")
	cmd.Stdout, _ = os.Create(d.Dir + "/out")
	equal(t, "start", cmd.Start(), nil)
	d.AwaitLines("out", 1)
	equal(t, "logs so far", d.Run("logs", "1"), "early")
	d.Write("go", "")
	equal(t, "exit", cmd.Wait(), nil)
	equal(t, "output", d.Read("out"), "early\nlate\n")
}

func TestExecWithdrawsItsOwnJobOnly(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, `agents: {long: {command: [sh, -c, 'trap "echo bye; exit 1" TERM; `+gate+`']}}`)
	d.Run("pause")
	first, second := d.Command("exec", "long"), d.Command("exec", "long")
	waitFirst := testenv.Background(t, first)
	testenv.Eventually(t, "the first job", func() bool { return statusOf(t, d).Waiting == 1 })
	waitSecond := testenv.Background(t, second)
	testenv.Eventually(t, "both jobs", func() bool { return statusOf(t, d).Waiting == 2 })
	d.Run("resume")
	d.AwaitLines("started", 1)

	equal(t, "signal", first.Process.Signal(syscall.SIGINT), nil)
	equal(t, "the first", waitFirst(), testenv.Result{Stderr: "runner: job 1 was cancelled\n", Status: -1})
	equal(t, "running", statusOf(t, d).Running, 1)

	equal(t, "signal", second.Process.Signal(syscall.SIGTERM), nil)
	equal(t, "the last sees the run's end", strings.TrimSpace(waitSecond().Stdout), "bye")
	equal(t, "how it ended", second.ProcessState.String(), "signal: terminated")
	equal(t, "cancelled", list(t, d, "--state=cancelled"), []uint64{1, 2})
}
