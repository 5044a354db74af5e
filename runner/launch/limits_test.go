package launch_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// daemon is the real program, under one account.
type daemon struct {
	t       *testing.T
	account string
	dir     string // every account may write here; DIR in a configuration
}

func newDaemon(t *testing.T, account, agents string) *daemon {
	t.Helper()
	d := &daemon{t, account, testenv.TempDir(t)}
	text := "user: daemon\nhosts: {localhost: {slots: 8}}\nagents:" + strings.ReplaceAll(agents, "DIR", d.dir)
	if err := os.WriteFile(d.dir+"/agents.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Output(t, "chown", "-R", account, d.dir)
	testenv.Output(t, "chmod", "1777", d.dir)
	return d
}

func (d *daemon) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Build(d.t, "runner"), args...)
	cmd.Dir = "/"
	testenv.AsUser(d.t, cmd, d.account)
	cmd.Env = append(cmd.Env, "RUNNER_CONFIG="+d.dir+"/agents.yaml", "RUNNER_STATE_DIR="+d.dir+"/state", "RUNNER_SOCKET="+d.dir+"/sock")
	return cmd
}

func (d *daemon) start() *daemon {
	cmd := d.command("daemon", "--launcher", "systemd")
	cmd.Stderr = d.t.Output()
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	testenv.Eventually(d.t, "the daemon to answer", func() bool { return d.command("status").Run() == nil })
	return d
}

func (d *daemon) output(args ...string) string {
	out, _ := d.command(args...).Output()
	return string(bytes.TrimSpace(out))
}

type job struct {
	Unit   string
	Result struct {
		Kind string
		Code int
	}
	Output string
}

func (d *daemon) show(id string) (j job) {
	d.t.Helper()
	if err := json.Unmarshal([]byte(d.output("show", "--json", id)), &j); err != nil {
		d.t.Fatalf("job %q: %v", id, err)
	}
	return j
}

func (d *daemon) await(id string) job {
	d.t.Helper()
	d.output("wait", id)
	j := d.show(id)
	j.Output = d.output("logs", id)
	return j
}

func (d *daemon) want(agent, kind, output string) {
	d.t.Helper()
	if j := d.await(d.output("submit", agent)); j.Result.Kind != kind || j.Output != output {
		d.t.Errorf("%s: got %+v, want %s with %q", agent, j, kind, output)
	}
}

// held is an agent that runs until release.
const held = `
  held:
    command: [sh, -c, 'echo before; until [ -e DIR/go ]; do sleep 0.02; done; echo after; exit 7']
    env: {TOKEN: secret-value}
    unit: {NoNewPrivileges: yes}
`

func (d *daemon) hold(args ...string) (id string) {
	id = d.output(append([]string{"submit", "held"}, args...)...)
	testenv.Eventually(d.t, "the run to start", func() bool { return d.output("logs", id) == "before" })
	return id
}

func (d *daemon) release(id string) {
	d.t.Helper()
	testenv.Output(d.t, "touch", d.dir+"/go")
	if j := d.await(id); j.Result.Kind != "exited" || j.Result.Code != 7 || j.Output != "before\nafter" {
		d.t.Errorf("got %+v", j)
	}
}

func TestLimitsBite(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	d := newDaemon(t, "root", `
  place: {command: [sh, -c, 'echo $(id -un) $PWD "$A" $GOMAXPROCS'], user: nobody, dir: /usr, env: {A: '$B %n'}}
  no-dir: {command: pwd, dir: /no/such}
  no-user: {command: id, user: no-such-account}
  stubborn: {command: [sh, -c, 'trap "" TERM; sleep 1000'], timeout: 100ms, grace: 100ms}
  fits: {command: dd if=/dev/zero of=/dev/null bs=30M count=1 status=none, memory: 32M}
  hog: {command: dd if=/dev/zero of=/dev/null bs=64M count=1 status=none, memory: 32M}
  unit-hog: {command: dd if=/dev/zero of=/dev/null bs=64M count=1 status=none, unit: {MemoryMax: 32M}}
  forks: {command: [sh, -c, 'exec 2>&-; for i in $(seq 40); do sleep 1000 & echo $i; done'], tasks: 5}
  spins:
    cpu: 10%
    timeout: 30s
    command:
      - sh
      - -c
      - |
        unit=$(sed -n 's/.*:\(.*runner-spins.*\)/\1/p' /proc/self/cgroup | head -1)
        until grep -qs '^nr_throttled [1-9]' /sys/fs/cgroup$unit/cpu.stat /sys/fs/cgroup/cpu*$unit/cpu.stat; do :; done
  writes: &writes
    command: [sh, -c, 'touch DIR/file 2>&- && echo wrote; wc -l <$RUNNER_TRIGGERS; nice']
  sandboxed:
    <<: *writes
    unit:
      ProtectSystem: strict
      ReadOnlyPaths: DIR
      ProtectHome: yes
      ProtectProc: invisible
      ProcSubset: pid
      PrivateDevices: yes
      PrivateNetwork: yes
      PrivateUsers: yes
      MemoryDenyWriteExecute: yes
      CapabilityBoundingSet: ""
      RestrictAddressFamilies: none
      RestrictNamespaces: yes
      SystemCallFilter: ["@system-service", "~@privileged @resources"]
      Nice: 5
`).start()
	d.want("place", "exited", "nobody /usr $B %n")
	d.want("no-dir", "exec-failed", "")
	d.want("no-user", "exec-failed", "")
	d.want("stubborn", "timeout", "")
	d.want("fits", "exited", "")
	d.want("hog", "oom", "")
	d.want("unit-hog", "oom", "")
	d.want("spins", "exited", "")
	d.want("writes", "exited", "wrote\n1\n0")
	d.want("sandboxed", "exited", "1\n5")

	// Besides the shell, it gets its limit, and what the supervisor leaves of its allowance.
	if children := len(strings.Fields(d.await(d.output("submit", "forks")).Output)); children < 4 || children > 13 {
		t.Errorf("a limit of 5 tasks allowed %d children", children)
	}
}

func TestOtherAccountsCannotReadArgumentsOrEnvironment(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	d := newDaemon(t, "root", held).start()
	id := d.hold("secret-argument")
	unit := d.show(id).Unit
	look := exec.Command("sh", "-c", `systemctl show "$0"; systemctl cat "$0"; grep -rsa secret "$1"
		cd /proc/$(systemctl show -P MainPID "$0") && cat cmdline environ fd/0`, unit, d.dir)
	look.Dir = "/"
	testenv.AsUser(t, look, "nobody")
	out, _ := look.Output()
	if !bytes.Contains(out, []byte("ActiveState=active")) || !bytes.Contains(out, []byte("supervise\x00")) || bytes.Contains(out, []byte("secret")) {
		t.Errorf("another account saw:\n%s", out)
	}
	d.release(id)
}

func TestRunsSurviveReloadAndReexec(t *testing.T) {
	for account, manager := range map[string]string{"root": "--system", "daemon": "--user"} {
		t.Run(account, func(t *testing.T) {
			if !testenv.UnderSystemd(t) {
				return
			}
			if account != "root" {
				testenv.StartUserManager(t, account)
			}
			systemctl := func(args ...string) string {
				cmd := exec.Command("systemctl", append(args, manager)...)
				testenv.AsUser(t, cmd, account)
				out, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v: %s", cmd, err, out)
				}
				return string(out)
			}
			d := newDaemon(t, account, held+"  who: {command: id -un}").start()
			id := d.hold()
			for _, verb := range []string{"daemon-reload", "daemon-reexec"} {
				systemctl(verb)
				d.want("who", "exited", "daemon")
				if got := systemctl("show", "-pLoadState,SubState,Slice", d.show(id).Unit); got != "Slice=runner.slice\nLoadState=loaded\nSubState=running\n" {
					t.Errorf("after %s: %s", verb, got)
				}
			}
			d.release(id)
		})
	}
}

func TestUserManagerRefusesWhatItCannotEnforce(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	testenv.StartUserManager(t, "daemon")
	for keys, want := range map[string]string{
		"user: nobody":             "only root can change account",
		"unit: {DynamicUser: yes}": "needs the system manager",
	} {
		out, err := newDaemon(t, "daemon", " {a: {command: x, "+keys+"}}").command("daemon").CombinedOutput()
		if err == nil || !strings.Contains(string(out), "agents.yaml:3: ") || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v: %s", keys, err, out)
		}
	}

	// Whether it has the controller depends on the host. Either way, the hog must not succeed.
	d := newDaemon(t, "daemon", " {hog: {command: dd if=/dev/zero of=/dev/null bs=64M count=1, memory: 32M}}")
	run := d.command("run")
	run.Stdin = strings.NewReader("hog\n")
	out, err := run.CombinedOutput()
	if err == nil || !strings.Contains(string(out), "no memory cgroup controller") && !strings.Contains(string(out), "out of memory") {
		t.Errorf("%v: %s", err, out)
	}

	// A user's manager mounts on a directory that the first sandboxed system service makes.
	testenv.Output(t, "systemd-run", "-q", "--wait", "-p", "ProtectSystem=strict", "true")
	newDaemon(t, "daemon", `
  sandboxed: {command: [sh, -c, 'test -e DIR || echo hidden'], unit: {PrivateUsers: yes, PrivateTmp: yes}}
`).start().want("sandboxed", "exited", "hidden")
}
