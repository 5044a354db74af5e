package systemd_test

import (
	"os/exec"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestStoppingTheDaemonLeavesRunsAndTheSocket(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	sh.Run("runner submit reindex")
	sh.Await("cat $DIR/runs", "uploads:")
	unit := sh.Show("1").Unit
	sh.Expect("systemctl show -P Slice "+unit, "runner.slice")
	callers := testenv.Background(t, sh.Command("until [ -e $DIR/enough ]; do runner submit selftest; done"))
	sh.Run("for i in $(seq 25); do systemctl restart runner.service; done; touch $DIR/enough")
	if result := callers(); result.Status != 0 {
		t.Errorf("a submit during the restarts: %s", result.Stderr)
	}
	sh.Run("systemctl stop runner.service; test -S /run/runner/runner.sock")
	sh.Expect("systemctl is-active "+unit, "active")

	// The run records its result through a file that was opened in a sandbox which is now gone.
	sh.Run("echo 7 >$DIR/gate")
	sh.Await("systemctl is-active "+unit, "inactive")
	sh.Expect("runner wait 1 2>/dev/null || echo $?", "7")
	sh.Expect("cat $DIR/runs", "uploads:")
}

func TestWatchdogReplacesAStuckDaemon(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	override(sh, "runner.service", "[Service]\nWatchdogSec=2\nTimeoutAbortSec=1")
	sh.Run("systemctl start runner.service; systemctl kill --signal=STOP runner.service")
	sh.Await("journalctl -u runner.service", "Watchdog timeout")
	sh.Expect("runner exec selftest | grep -o 'gid=[0-9]*(runner-job)' | tr -d 0-9", "gid=(runner-job)")
}

func TestSandboxCausesNoFalseWarnings(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	sh.Run(`systemctl start runner.service; useradd -m alice
		for dir in /home/alice/bin $DIR/bin /var/tmp/bin /dev/shm/bin /run/bin; do
			install -d -m 700 -o alice $dir; install -m 700 -o alice /bin/pwd $dir
			n=$((n + 1)); file=/etc/runner/agents.d/a$n.yaml
			echo "agents: {a$n: {command: $dir/pwd, dir: $dir, user: alice, tasks: 5}}" >$file
			chown alice $file; chmod 600 $file
		done`)
	sh.Expect("runner reload 2>&1", "reloaded")
	sh.Expect("runner exec a1", "/home/alice/bin")

	sh.Run("rm /home/alice/bin/pwd")
	if said := sh.Run("runner reload 2>&1"); !strings.Contains(said, "/home/alice/bin/pwd") {
		t.Errorf("no warning of a missing program: %s", said)
	}
}

func TestBadConfiguration(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	sh.Run("systemctl start runner.service")
	sh.Write("/etc/runner/agents.d/new.yaml", "agents: {new: {comand: echo}}")
	if sh.Try("systemctl reload runner.service").Status == 0 {
		t.Error("a bad reload succeeded")
	}
	sh.Await("journalctl -u runner.service", "new.yaml:1")
	sh.Run("runner exec selftest")

	if sh.Try("systemctl restart runner.service").Status == 0 {
		t.Error("the daemon started")
	}
	first := testenv.Background(t, exec.Command("runner", "exec", "new", "patient"))
	sh.Await("systemctl is-failed runner.socket", "failed")
	if refusal := sh.Try("runner submit --json selftest"); !strings.Contains(refusal.Stdout, `"unavailable"`) {
		t.Errorf("with a daemon that cannot start: %+v", refusal)
	}

	sh.Write("/etc/runner/agents.d/new.yaml", "agents: {new: {command: echo}}")
	sh.Await("systemctl restart runner.service && echo started", "started") // once the trigger limit has passed
	if result := first(); result.Stdout != "patient\n" {
		t.Errorf("the caller that waited: %+v", result)
	}
	sh.Write("/etc/runner/agents.d/new.yaml", "agents: {new: {command: echo reloaded}}")
	sh.Expect("systemctl reload runner.service; runner exec new", "reloaded")
}

func TestExposureIsAsDocumented(t *testing.T) {
	if sh := boot(t); sh != nil {
		score := sh.Run(`systemd-analyze security runner.service | sed -n 's/.*exposure level for runner.service: \([0-9.]* [A-Z]*\).*/\1/p'`)
		if score == "" || !strings.Contains(sh.Run("cat ../docs/install.md"), score) {
			t.Errorf("docs/install.md does not give the score %q", score)
		}
	}
}
