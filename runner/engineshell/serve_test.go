package engineshell

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/testenv"
)

const answer = "Success\nOK\n"

func linkToRunner(t testing.TB) string {
	t.Helper()
	link := filepath.Join(t.TempDir(), "engine-shell")
	if err := os.Symlink(testenv.Build(t, "runner"), link); err != nil {
		t.Fatal(err)
	}
	return link
}

func TestProtocol(t *testing.T) {
	link, dir := linkToRunner(t), t.TempDir()
	if err := os.WriteFile(dir+"/no-hash-bang", []byte("echo got \"$1\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("OK ", 40_000)
	for name, c := range map[string]struct{ template, input, want, status string }{
		"a job for each line":   {"echo [%{*}]", "a  b\n\nlast", "[a b]\n" + answer + "[]\n" + answer + "[last]\n" + answer, ""},
		"fields for one job":    {`echo "$ARG_a,$ARG_b"`, "a=1 b=2 a=3\nb=4\n", "3,2\n" + answer + ",4\n" + answer, ""},
		"no stolen jobs":        {"cat", "a\n" + long + "\n", answer + answer, ""},
		"an unfinished line":    {"printf %s %{1}", "a\n", "a\n" + answer, ""},
		"a long line":           {`echo "x%{*}"`, long + "\n", "x" + long + "\n" + answer, ""},
		"a script without #!":   {"./no-hash-bang %{1}", "a\n", "got a\n" + answer, ""},
		"a lingering process":   {"{ while echo >/dev/null; do kill -0 $PPID || exit; sleep 0.01; done 2>&- & }; echo x", "a\n", "x\n" + answer, ""},
		"levels and item count": {`printf 'WARNING: w\nItemsProcessed 2\n'`, "a\n", "WARNING: w\nItemsProcessed 2\n" + answer, ""},
		"no fake answer": {
			"printf O; printf 'K\\nDB: x\\n'; echo OK >&2; exit 3", "a\nb\n",
			"ECHO OK\nECHO DB: x\nECHO OK\nERROR: the command exited with code 3\n", "exit status 3",
		},
		"a signal":       {"kill -USR1 $$", "a\n", "ERROR: the command died of SIGUSR1\n", "signal: user defined signal 1"},
		"no program":     {"/none", "a\n", "ERROR: the command could not be executed: /none: no such file or directory\n", "exit status 127"},
		"a NUL":          {"true", "\x00\n", "ERROR: the command could not be executed: the job holds a NUL byte, which cannot be passed to a program\n", "exit status 126"},
		"too long a job": {"true", strings.Repeat("x", maxLine+1) + "\n", "runner: a job line is longer than 1 MiB\n", "exit status 125"},
	} {
		cmd := exec.Command(link, "agent", c.template)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(c.input)
		out, err := cmd.CombinedOutput()
		status := ""
		if err != nil {
			status = err.Error()
		}
		if string(out) != "OK\n"+c.want || status != c.status {
			t.Errorf("%s: got %.200q and %q, want %.200q and %q", name, out, status, "OK\n"+c.want, c.status)
		}
	}
}

func TestOptions(t *testing.T) {
	link := linkToRunner(t)
	if out := testenv.Output(t, link, "-i"); out != "" {
		t.Errorf("-i printed %q", out)
	}
	cmd := exec.Command(link, "-v", "agent", "true '%{*}'")
	cmd.Stdin = strings.NewReader("a b\n")
	if out, err := cmd.CombinedOutput(); string(out) != "OK\n+ true 'a b'\n"+answer {
		t.Errorf("-v printed %q: %v", out, err)
	}
}

func TestHeartbeatWhileACommandRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	template, err := Compile("agent", "until [ -e heard ]; do printf .; sleep 0.01; done")
	if err != nil {
		t.Fatal(err)
	}
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	go func() {
		defer write.Close()
		engine := Engine{Template: template, In: strings.NewReader("a\n"), Out: write, Errors: os.Stderr, heartbeat: 30 * time.Millisecond}
		if result, err := engine.Serve(); err != nil || !result.Success() {
			t.Errorf("%v: %v", result, err)
		}
	}()
	for lines := bufio.NewScanner(read); lines.Scan(); {
		if lines.Text() == "Heartbeat" {
			if err := os.WriteFile("heard", nil, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestAsAWarmAgent(t *testing.T) {
	config := filepath.Join(t.TempDir(), "agents.conf")
	line := "agent=a protocol=line | " + linkToRunner(t) + ` a 'echo OK; echo "%{1}"; exit %{2}'`
	if err := os.WriteFile(config, []byte(line), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(testenv.Build(t, "runner"), "run", "--launcher", "process", "-c", config)
	cmd.Stdin = strings.NewReader("agent=a | $(id) 0\nagent=a | fails 3\na\n")
	out, _ := cmd.Output()
	if want := "OK\n$(id)\nOK\nfails\nERROR: the command exited with code 3\nOK\n\n"; string(out) != want || cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("got %q and %s, want %q", out, cmd.ProcessState, want)
	}
}
