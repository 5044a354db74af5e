package fossfront_test

import (
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// agentScript is a warm agent that records "AGENT HOST LINE" in the file ran. The
// line "fail" makes it leave, and "hold NAME" waits for the file NAME.
const agentScript = `#!/bin/sh
cd "$(dirname "$0")"
echo OK
while IFS= read -r line; do
	printf '%s\n' "$RUNNER_AGENT $RUNNER_HOST $line" >>ran
	case $line in
	*fail*) exit 3 ;;
	hold\ *)
		echo $$ >"${line#hold }.pid"
		while [ -e agent ] && [ ! -e "${line#hold }" ]; do sleep 0.02; done ;;
	say\ *) echo "${line#say }" ;;
	count\ *) echo "ItemsProcessed ${line#count }" ;;
	esac
	echo OK
done
`

// site is a directory that holds the agent, and the files of some schedulers.
type site struct {
	t   testing.TB
	dir string
	env []string
	// launcher is process unless the test has a systemd of its own.
	launcher string
}

func newSite(t testing.TB) *site {
	s := &site{t: t, dir: testenv.TempDir(t), launcher: "process"}
	s.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") || strings.HasPrefix(v, "RUNNER_") })
	s.check(os.Chmod(s.dir, 0o777))
	s.write("agent", agentScript)
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) {
	s.t.Helper()
	// A child that forks meanwhile would hold a script open for writing, and so unfit to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	s.check(os.WriteFile(s.path(name), []byte(text), 0o755))
}

func (s *site) read(name string) string {
	text, _ := os.ReadFile(s.path(name))
	return string(text)
}

func (s *site) ran() []string {
	return strings.FieldsFunc(s.read("ran"), func(r rune) bool { return r == '\n' })
}

func (s *site) awaitText(name, text string) {
	s.t.Helper()
	testenv.Eventually(s.t, text+" in "+name, func() bool { return strings.Contains(s.read(name), text) })
}

// holder returns the /proc directory of the agent that has taken the line "hold NAME".
func (s *site) holder(name string) string {
	s.t.Helper()
	s.awaitText(name+".pid", "\n")
	return "/proc/" + strings.TrimSpace(s.read(name+".pid"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func expectText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// scheduler has its own configuration, state, socket and log, named after it.
type scheduler struct {
	*site
	name    string
	process *exec.Cmd
}

// scheduler writes a configuration, in which $ME is the caller's user= and a
// line that ends in a bar gets that and the site's agent.
func (s *site) scheduler(name, config string) *scheduler {
	c := &scheduler{site: s, name: name}
	c.configure(config)
	s.t.Cleanup(func() {
		if c.process != nil {
			_ = c.process.Process.Signal(syscall.SIGCONT)
			c.stop(syscall.SIGTERM)
		}
		if log := s.read(name + ".log"); s.t.Failed() && log != "" {
			s.t.Logf("the log of %s ends:\n%s", name, log[max(len(log)-4000, 0):])
		}
	})
	return c
}

func (c *scheduler) configure(config string) {
	me, err := user.Current()
	c.check(err)
	config = strings.ReplaceAll(config+"\n", "|\n", "$ME | $DIR/agent\n")
	c.write(c.name+".conf", strings.NewReplacer("$ME", "user="+me.Username, "$DIR", c.dir).Replace(config))
}

func (c *scheduler) program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Build(c.t, name), args...)
	cmd.Dir, cmd.SysProcAttr = c.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = append(slices.Clone(c.env), "RUNNER_STATE_DIR="+c.path(c.name), "RUNNER_SOCKET="+c.path(c.name+".sock"), "TMPDIR="+c.dir)
	return cmd
}

func (c *scheduler) command(flags ...string) *exec.Cmd {
	return c.program("foss-scheduler", slices.Concat([]string{"--launcher", c.launcher}, flags, []string{c.name + ".conf"})...)
}

// try runs the scheduler to its end.
func (c *scheduler) try(stdin string, flags ...string) testenv.Result {
	c.t.Helper()
	cmd := c.command(flags...)
	cmd.Stdin = strings.NewReader(stdin)
	return testenv.Capture(c.t, cmd)
}

// runner runs a runner command against the scheduler, which must succeed.
func (c *scheduler) runner(args ...string) string {
	c.t.Helper()
	result := testenv.Capture(c.t, c.program("runner", args...))
	if result.Status != 0 {
		c.t.Fatalf("runner %q: %+v", args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func (c *scheduler) start(flags ...string) *scheduler {
	c.t.Helper()
	return c.startCommand(c.command(append(flags, "-L", c.name+".log")...))
}

func (c *scheduler) startCommand(cmd *exec.Cmd) *scheduler {
	c.t.Helper()
	c.process, cmd.Stderr = cmd, c.t.Output()
	c.check(cmd.Start())
	testenv.Eventually(c.t, "the socket of "+c.name, func() bool {
		conn, err := net.Dial("unix", c.path(c.name+".sock"))
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
	return c
}

func (c *scheduler) signal(signal syscall.Signal) { c.check(c.process.Process.Signal(signal)) }

func (c *scheduler) wait() (status int) {
	process := c.process
	c.process = nil
	_ = process.Wait()
	return process.ProcessState.ExitCode()
}

func (c *scheduler) stop(signal syscall.Signal) (status int) {
	_ = c.process.Process.Signal(signal) // it may have ended
	return c.wait()
}

func (c *scheduler) awaitLog(text string) {
	c.t.Helper()
	c.awaitText(c.name+".log", text)
}
