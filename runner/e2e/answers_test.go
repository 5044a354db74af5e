package e2e

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/testenv"
)

func TestListFilters(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Feed("sh true a.pdf\nsh false b.pdf\n", "submit", "--stdin", "--wait")
	between := time.Now().Format(time.RFC3339Nano)
	d.Run("submit", "gated", "a.pdf")
	d.Run("submit", "gated", "a.pdf")
	for filter, want := range map[string][]uint64{
		"": {1, 2, 3, 4}, "a.pdf": {1, 3, 4}, "--arg b.p": {2}, "--agent gated": {3, 4}, "--agent sh a.pdf": {1}, "-n 1": {4},
		"--state running": {3}, "--state Waiting,failed": {2, 4}, "--since " + between: {3, 4}, "--until " + between: {1, 2},
		"--since 1h": {1, 2, 3, 4}, "--until 2001-01-01": nil, "gated": nil,
	} {
		equal(t, filter, list(t, d, strings.Fields(filter)...), want)
	}
	d.Feed(strings.Repeat("gated a.pdf\n", 2500), "submit", "--stdin")
	equal(t, "all", len(list(t, d, "--limit=0")), 2504)
	contains(t, d.Try("list").Stderr, "newest 100")
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	d.Feed("sh true\nsh true\nsh 'kill $$'\n", "submit", "--stdin", "--wait")
	d.Run("pause")
	d.Run("submit", "gated")
	d.Run("metrics", "-o", d.Dir+"/runner.prom")
	text := d.Read("runner.prom")
	contains(t, text, "# TYPE runner_jobs_waiting gauge\n", `runner_jobs_waiting{agent="gated"} 1`, `runner_jobs_collapsed_total{agent="sh"} 1`,
		`runner_jobs_finished_total{agent="sh",state="succeeded"} 2`, `runner_runs_total{agent="sh",result="signaled"} 1`,
		`runner_run_duration_seconds_bucket{agent="sh",le="+Inf"} 2`, `runner_run_duration_seconds_count{agent="sh"} 2`, "\nrunner_pauses 1\n")
	equal(t, "an age is given", strings.Contains(text, `runner_oldest_wait_seconds{agent="gated"} 0`+"\n"), false)
	valid := regexp.MustCompile(`^(# (HELP|TYPE) runner_\w+ .+|runner_\w+(\{\w+="[^"]*"(,\w+="[^"]*")*\})? [\d.]+)\n$`)
	for line := range strings.Lines(text) {
		equal(t, line, valid.MatchString(line), true)
	}
}

// onTerminal starts a command on an 80-column terminal, whose text goes to a file of the daemon's.
func onTerminal(t *testing.T, d *testenv.Daemon, cmd *exec.Cmd, file string) (wait func() string) {
	master, terminal := testenv.Terminal(t)
	defer terminal.Close()
	cmd.Stdout, cmd.Stderr, cmd.Env = terminal, terminal, append([]string{"RUNNER_SOCKET=" + d.Socket, "TERM=xterm"}, cmd.Env[len(cmd.Env)-1])
	equal(t, "start", cmd.Start(), nil)
	screen, _ := os.Create(d.Dir + "/" + file)
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(screen, master) // ends with EIO
	}()
	return func() string {
		_ = cmd.Wait()
		<-copied
		master.Close()
		return strings.ReplaceAll(d.Read(file), "\r\n", "\n")
	}
}

func TestOutputSuitsATerminal(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic+"  "+strings.Repeat("long-", 12)+"name: {command: [echo]}")
	d.Try("submit", "--wait", "sh", "exit 1", "\x1b]0;title\a\r\u202e", strings.Repeat("/日本語", 40)+"/end.pdf")
	d.Write("wordy.yaml", "agents: {a: {user: root, command: [/bin/echo, "+strings.Repeat("x", 120)+"]}}")
	commands := []string{"list", "status", "show 1", "check -c " + d.Dir + "/wordy.yaml", "--help"}
	for _, match := range regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`).FindAllStringSubmatch(d.Run("--help"), -1) {
		if name := match[1]; name != "help" && name != "completion" {
			commands = append(commands, name+" --help")
			contains(t, d.Run(name, "--help"), "Examples:")
		}
	}
	equal(t, "commands found", len(commands) > 20, true)
	for _, command := range commands {
		cmd := d.Command(strings.Fields(command)...)
		cmd.Env = append(cmd.Env, "NO_COLOR=1")
		for line := range strings.SplitSeq(onTerminal(t, d, cmd, "screen")(), "\n") {
			if display.Width(line) > 80 || strings.ContainsAny(line, "\x1b\a\r\u202e") {
				t.Errorf("%s: %q", command, line)
			}
		}
	}
	contains(t, onTerminal(t, d, d.Command("list"), "screen")(), "\x1b[31mfailed\x1b[0m", "…", "/end.pdf")
	equal(t, "colour in a pipe", strings.Contains(d.Run("list"), "\x1b"), false)
}

func TestLiveViewsOnATerminal(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	shows := func(file, text string) {
		testenv.Eventually(t, text, func() bool { return strings.Contains(d.Read(file), text) })
	}
	watch := d.Command("status", "--watch")
	watched := onTerminal(t, d, watch, "status")
	shows("status", "0 running, 0 waiting")
	d.Run("pause")
	waited := onTerminal(t, d, d.Command("wait", d.Run("submit", "gated")), "wait")
	shows("status", "0 running, 1 waiting")
	shows("wait", "job 1 (gated) waits: everything is paused")
	d.Run("resume")
	shows("wait", "job 1 (gated) has run for")
	d.Write("go", "")
	equal(t, "the line is taken away", strings.HasSuffix(waited(), "\r\x1b[K"), true)
	equal(t, "kill", watch.Process.Kill(), nil)
	watched()
}

func TestProgressErasesNoOutput(t *testing.T) {
	t.Parallel()
	d := private(t, basic)
	for _, stream := range []string{"1", "2"} {
		cmd := d.Command("run", "--launcher=process", "-c", d.Config)
		cmd.Stdin = strings.NewReader("sh 'printf RESULT >&" + stream + "'\nscheduler=wait |\nsh 'sleep 0.4; echo .'\n")
		contains(t, onTerminal(t, d, cmd, "screen")(), "RESULT.\n")
	}
}

func TestJSONHoldsNoControlCharacters(t *testing.T) {
	t.Parallel()
	d := testenv.StartDaemon(t, basic)
	const arg = "\x7f\u009b©\\\u0080"
	id := d.Run("submit", "gated", arg)
	contains(t, d.Run("show", "--json", id), `"\u007f\u009b©\\\u0080"`)
	equal(t, "arguments", d.Show(id).Args, []string{arg})
}
