package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// private returns the set-up for runner run, whose temporary files go to Dir/tmp.
func private(t *testing.T, config string) *testenv.Daemon {
	d := testenv.NewDaemon(t, config)
	equal(t, "mkdir", os.Mkdir(d.Dir+"/tmp", 0o777), nil)
	d.Prepare = func(cmd *exec.Cmd) { cmd.Dir, cmd.Env = d.Dir, append(cmd.Env, "TMPDIR="+d.Dir+"/tmp") }
	t.Cleanup(func() {
		left, _ := os.ReadDir(d.Dir + "/tmp")
		equal(t, "files left", len(left), 0)
	})
	return d
}

func TestTheReadmeExample(t *testing.T) {
	t.Parallel()
	example := func(t *testing.T, account string, flags ...string) {
		d := testenv.NewDaemon(t, testenv.Output(t, "cat", testenv.Root()+"/testdata/example/agents.yaml")+"user: "+account)
		if os.Geteuid() == 0 {
			d.Prepare = func(cmd *exec.Cmd) { cmd.Dir = d.Dir; testenv.AsUser(t, cmd, account) }
		}
		result := d.Feed(testenv.Output(t, "cat", testenv.Root()+"/testdata/example/jobs.txt"), append([]string{"run"}, flags...)...)
		equal(t, "status of "+result.Stderr, result.Status, 0)
		contains(t, result.Stdout, "scanned report.pdf for 3 job(s)\n", "scanned my notes.txt for 1 job(s)\n", "reindexed")
	}
	t.Run("without systemd", func(t *testing.T) {
		example(t, strings.TrimSpace(testenv.Output(t, "id", "-un")), "--launcher=process")
	})
	t.Run("under systemd", func(t *testing.T) {
		if testenv.UnderSystemd(t) {
			example(t, "root")
			awaitJournal(t, "Run 1 of scan (jobs 1, 3, 5) exited with code 0")
			example(t, "nobody") // who has no manager
		}
	})
}

func TestRunPrintsOutputsWhole(t *testing.T) {
	t.Parallel()
	d := private(t, basic)
	var jobs, want strings.Builder
	for _, letter := range "abcd" {
		fmt.Fprintf(&jobs, "sh 'for i in 1 2 3 4; do yes %c | head -n 5000; sleep 0.01; done'\n", letter)
	}
	result := d.Feed(jobs.String(), "run", "--launcher=process")
	for i := 0; i < len(result.Stdout); i += 40_000 {
		want.WriteString(strings.Repeat(result.Stdout[i:i+2], 20_000))
	}
	equal(t, "size, and whole", fmt.Sprint(len(result.Stdout), result.Stdout == want.String()), "160000 true")
	contains(t, result.Stderr, "4 jobs in 4 runs")
}

func TestRunExitStatus(t *testing.T) {
	t.Parallel()
	d := private(t, basic+"  twice: {command: [sh, -c, 'mkdir once 2>/dev/null && exit 1; pwd'], retries: 1, backoff: 1ms}")
	failed := d.Feed("sh 'echo oops >&2; exit 7'\nsh 'echo fine'\n", "run", "--launcher=process")
	equal(t, "result", fmt.Sprint(failed.Status, failed.Stdout), "1fine\n")
	contains(t, failed.Stderr, "oops\nrunner: sh 'echo oops >&2; exit 7' (job 1) exited with code 7")

	retried := d.Feed("twice\n", "run", "--launcher=process")
	equal(t, "after a retry", fmt.Sprint(retried.Status, retried.Stdout), "0"+d.Dir+"\n")
	refused(t, d.Feed("nobody\nsh true\n", "run", "--launcher=process"), "line 1: unknown agent", "1 job in 1 run")
	equal(t, "no input", d.Feed("", "run", "--launcher=process").Status, 0)
	contains(t, d.Feed(`sh 'printf "\351"'`, "run", "--launcher=process", "--json").Stdout, `"stdout_base64":"6Q=="`, `"kind":"exited"`)
}

func TestABarrierWaitsForEarlierJobs(t *testing.T) {
	t.Parallel()
	result := private(t, basic).Feed("sh 'sleep 0.2; echo first'\nscheduler=wait |\nsh 'echo second'\n", "run", "--launcher=process")
	equal(t, "output", result.Stdout, "first\nsecond\n")
}

func TestAnInterruptedRunLeavesNothing(t *testing.T) {
	t.Parallel()
	d := private(t, basic)
	cmd := d.Command("run", "--launcher=process")
	cmd.Stdin = strings.NewReader("sh 'echo $$ >>pids; exec sleep 600'\n")
	wait := testenv.Background(t, cmd)
	pid := d.AwaitLines("pids", 1)[0]
	equal(t, "signal", cmd.Process.Signal(syscall.SIGINT), nil)
	refused(t, wait(), "interrupted")
	_, err := os.Stat("/proc/" + pid)
	equal(t, "the command is gone", os.IsNotExist(err), true)
}

func TestRunOutlivesAHangUpUnderNohup(t *testing.T) {
	t.Parallel()
	d := private(t, basic)
	cmd := d.Command("run", "--launcher=process")
	cmd.Path, cmd.Args = testenv.NeedProgram(t, "nohup"), append([]string{"nohup"}, cmd.Args...)
	cmd.Stdin = strings.NewReader("gated x\n")
	wait := testenv.Background(t, cmd)
	d.AwaitLines("started", 1)
	equal(t, "signal", cmd.Process.Signal(syscall.SIGHUP), nil)
	d.Write("go", "")
	result := wait()
	equal(t, "result", fmt.Sprint(result.Status, result.Stdout), "0ran x\n")
}

func TestALastLineWithoutANewlineStillJoinsItsDuplicate(t *testing.T) {
	t.Parallel()
	d := private(t, "agents: {a: {command: [echo]}}")
	d.Write("jobs", "a x\na x")
	jobs, err := os.Open(d.Dir + "/jobs")
	equal(t, "open", err, nil)
	defer jobs.Close()
	cmd := d.Command("run", "--launcher=process")
	cmd.Stdin = jobs
	equal(t, "output", testenv.Capture(t, cmd).Stdout, "x\n")
}
