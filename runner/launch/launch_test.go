package launch

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/ledger"
	_ "example.org/unit-runner/runner/supervisor" // this test's executable is also its supervisor
	"example.org/unit-runner/runner/testenv"
	"example.org/unit-runner/unitgen"
)

func newLauncher(t *testing.T, kind Kind) Launcher {
	t.Helper()
	l, err := New(kind, hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// configure reads the keys of an agent, as a YAML mapping without its braces.
func configure(t *testing.T, keys string) *agentconf.Config {
	t.Helper()
	text := "agents: {a: {command: x, " + keys + "}}"
	config, err := agentconf.Parse([]agentconf.File{{Name: "a.yaml", Data: []byte(text)}}, agentconf.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return config
}

// run is a supervisor's request, and the ledger that it answers in.
type run struct {
	Request
	path string
}

var runs atomic.Uint64

func newRun(t *testing.T, keys, script string) *run {
	t.Helper()
	dir := testenv.TempDir(t)
	r := &run{path: filepath.Join(dir, "ledger")}
	r.Name, r.Identifier = unitgen.Name("a", "test", runs.Add(1)), "a"
	r.Program = configure(t, keys).Agents[0].Placements[0].Program
	records := ledger.Append(ledger.Header(), ledger.KindSetup, &ledger.Setup{Command: []string{"sh", "-c", script}, MaxOutput: 1 << 20})
	err := os.WriteFile(r.path, ledger.Append(records, ledger.KindAssigned, &ledger.Assigned{Run: 1}), 0o600)
	if err == nil {
		r.Stdin, err = os.OpenFile(r.path, os.O_RDWR, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "control")})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	owner, err := net.Dial("unix", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer owner.Close()
	if _, err = owner.Write(ledger.Control{Op: ledger.OpAssigned}.Encode()); err == nil {
		r.Control, err = listener.File()
	}
	if err = errors.Join(err, filelock.Take(r.Stdin, filelock.Shared)); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *run) start(t *testing.T, l Launcher) error {
	defer r.Stdin.Close()
	defer r.Control.Close()
	return l.Start(t.Context(), r.Request)
}

// await waits for the lock, and returns the output, or "never began".
func (r *run) await(t *testing.T) string {
	t.Helper()
	file, err := os.Open(r.path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	testenv.Eventually(t, r.Name+" to end", func() bool {
		free, _ := filelock.Try(file, filelock.Exclusive)
		return free
	})
	reader := ledger.NewReader(file, ledger.FirstRecord)
	if !reader.SeekOutput(1) {
		return "never began"
	}
	var output []byte
	for {
		_, data, err := reader.NextOutput()
		if err != nil {
			return strings.TrimSpace(string(output))
		}
		output = append(output, data...)
	}
}

func wantOutput(t *testing.T, l Launcher, keys, script, want string) {
	t.Helper()
	r := newRun(t, keys, script)
	if err := r.start(t, l); err != nil {
		t.Fatalf("%s: %v", keys, err)
	}
	if got := r.await(t); got != want {
		t.Errorf("%s: got %q, want %q", keys, got, want)
	}
}

func wantProblem(t *testing.T, l Launcher, keys, want string) {
	t.Helper()
	if got := l.Check(configure(t, keys)).Error(); (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", keys, got, want)
	}
}

func TestProcessLauncher(t *testing.T) {
	testenv.NeedRoot(t)
	t.Setenv("OF_THE_DAEMON", "leaked")
	l := newLauncher(t, Process)
	wantOutput(t, l, "user: daemon", `echo $(id -un) $(id -Gn) $USER $OF_THE_DAEMON`, "daemon daemon daemon")
	wantProblem(t, l, "timeout: 1s", "")
	wantProblem(t, l, "memory: 1G", "a.yaml:1: memory cannot be enforced here")
	for _, keys := range []string{"tasks: 5", "user: no-such-account"} {
		if err := newRun(t, keys, "").start(t, l); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}

func TestSystemManager(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	l := newLauncher(t, Auto)
	if l.Kind() != Systemd || !l.System() {
		t.Fatalf("got the %s launcher", l.Kind())
	}
	wantOutput(t, l, "", `grep -qE '/runner.slice/runner-a-test-[0-9]+.service$' /proc/self/cgroup && echo $HOME`, "/root")
	// The executable lies in a private directory under /tmp, which each of these hides.
	wantOutput(t, l, "user: daemon", "id -un", "daemon")
	wantOutput(t, l, "unit: {PrivateTmp: yes}", "ls /tmp", "")
	wantOutput(t, l, "unit: {DynamicUser: yes}", `[ $(id -u) -gt 60000 ] && echo dynamic`, "dynamic")
	wantOutput(t, l, "unit: {NoExecPaths: /, ExecPaths: /usr}", "echo ran", "ran")
	wantOutput(t, l, "user: no-such-account", "echo ran", "never began")

	wantProblem(t, l, "memory: 1G, cpu: 1, tasks: 9, unit: {ProtectSystem: strict}", "")
	wantProblem(t, l, "unit: {DeviceAllow: nonsense}", "DeviceAllow cannot be enforced here: systemd says")
	if err := newRun(t, "unit: {DeviceAllow: nonsense}", "").start(t, l); !errors.Is(err, ErrRefused) {
		t.Errorf("a bad setting gave %v", err)
	}
	testenv.Eventually(t, "every unit to be unloaded", func() bool {
		return testenv.Output(t, "systemctl", "list-units", "--all", "--no-legend", "runner-*") == ""
	})
}

func TestLimitsThatWouldBeIgnoredAreRefused(t *testing.T) {
	if !testenv.UnderSystemd(t, "--unified") {
		return
	}
	controllers, err := os.ReadFile("/sys/fs/cgroup/cgroup.controllers")
	want := "no memory cgroup controller"
	if err != nil || strings.Contains(string(controllers), "memory") {
		want = "" // only a host with hybrid cgroups keeps it back
	}
	wantProblem(t, newLauncher(t, Systemd), "memory: 1G", want)
}

// awaitManager waits out a re-exec. systemctl returns as soon as its own
// connection closes, which may be before the launcher's does.
func awaitManager(t *testing.T, l Launcher) {
	t.Helper()
	testenv.Eventually(t, "the new manager to answer", func() bool {
		_, _, err := l.Session(t.Context())
		return err == nil
	})
}

func TestWithoutTheBus(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	before := newLauncher(t, Systemd)
	session, _, _ := before.Session(t.Context())
	testenv.Output(t, "systemctl", "stop", "dbus.socket", "dbus.service")
	for _, l := range []Launcher{before, newLauncher(t, Systemd)} {
		wantOutput(t, l, "", "echo ran", "ran")
	}
	testenv.Output(t, "systemctl", "daemon-reexec")
	awaitManager(t, before)
	wantOutput(t, before, "", "echo ran", "ran")
	if id, stopping, err := before.Session(t.Context()); id != session || stopping || err != nil {
		t.Errorf("the session went from %q to %q, stopping %t: %v", session, id, stopping, err)
	}
}

// A start that meets a re-exec may fail, but then the lock tells what became of it.
func TestStartsDuringReloadAndReexec(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	l := newLauncher(t, Systemd)
	for _, verb := range []string{"daemon-reload", "daemon-reexec"} {
		var starters sync.WaitGroup
		batch, failures := make([]*run, 40), make([]error, 40)
		for i := range batch {
			batch[i] = newRun(t, "", fmt.Sprint("echo ", i))
		}
		for i, r := range batch {
			starters.Go(func() { failures[i] = r.start(t, l) })
			if i == 0 {
				starters.Go(func() {
					if out, err := exec.Command("systemctl", verb).CombinedOutput(); err != nil {
						t.Errorf("%v: %s", err, out)
					}
				})
			}
		}
		starters.Wait()
		for i, r := range batch {
			got, err := r.await(t), failures[i]
			mayFail := verb == "daemon-reexec" && !errors.Is(err, ErrRefused)
			if err != nil && !mayFail || got != fmt.Sprint(i) && (err == nil || got != "never began") {
				t.Errorf("%s: run %d gave %q: %v", verb, i, got, err)
			}
		}
		awaitManager(t, l)
		wantOutput(t, l, "", "echo after", "after")
	}
}

func TestPreviewUnit(t *testing.T) {
	config := configure(t, "tasks: 5")
	if preview, err := PreviewUnit(config, "a", ""); err != nil || !strings.Contains(preview.Text, "\nTasksMax=15\n") {
		t.Errorf("%v: %+v", err, preview)
	}
	for _, names := range [][2]string{{"b", ""}, {"a", "far"}} {
		if _, err := PreviewUnit(config, names[0], names[1]); err == nil {
			t.Errorf("%q has a unit", names)
		}
	}
}
