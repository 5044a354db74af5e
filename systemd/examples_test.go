package systemd_test

import (
	"strings"
	"testing"
)

func TestExamplesVerify(t *testing.T) {
	if sh := boot(t); sh != nil {
		sh.Expect("systemd-analyze verify --man=no $(ls examples | grep -v yaml) 2>&1", "")
	}
}

func TestPathUnitLosesNoChangeDuringARun(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	sh.Run("systemctl start uploads-changed.path; mkdir /srv/uploads/a")
	sh.Await("cat $DIR/runs", "uploads: a\n")
	sh.Run("mkdir /srv/uploads/b")
	sh.Await("runner show --json 2", `"waiting"`)
	sh.Run("touch $DIR/gate; runner wait --all")
	sh.Expect("cat $DIR/runs", "uploads: a\nuploads: a b")

	// Far past systemd's default limits on starts and triggers.
	sh.Run("for i in $(seq 300); do touch /srv/uploads/c; sleep 0.002; done; rm -r /srv/uploads/*; mkdir /srv/uploads/last")
	sh.Await("tail -1 $DIR/runs", "uploads: last\n")
	sh.Expect("systemctl is-active uploads-changed.path", "active")
}

// The run can read its input before the submit has exited.
func TestPathUnitLosesNoChangeDuringASubmit(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	override(sh, "runner-submit@.service", "[Service]\nExecStart=/bin/sh -c 'until [ -e $DIR/exit ]; do sleep 0.02; done'")
	sh.Run("touch $DIR/gate; systemctl start uploads-changed.path; mkdir /srv/uploads/a")
	sh.Await("cat $DIR/runs", "uploads: a\n")
	sh.Run("mkdir /srv/uploads/b")
	sh.Await("systemctl list-jobs", "uploads-changed.service")
	sh.Run("touch $DIR/exit")
	sh.Await("cat $DIR/runs", "uploads: a b\n")
}

func TestTimerServiceHasTheRunsOutputAndStatus(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	override(sh, "nightly-reindex.timer", "[Timer]\nOnActiveSec=1ms\nAccuracySec=1ms")
	sh.Run("echo 3 >$DIR/gate; mkdir /srv/uploads/a; systemctl start nightly-reindex.timer")
	sh.Await("systemctl is-failed nightly-reindex.service", "failed")
	sh.Expect("systemctl show -P ExecMainStatus nightly-reindex.service", "3")
	sh.Await("journalctl -u nightly-reindex.service", "uploads: a")
}

func TestSubmitTemplate(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	sh.Write("/etc/runner/agents.d/dashed.yaml", "agents: {clear-cache: {command: [echo, cleared]}}")
	sh.Run("runner pause; for i in $(seq 12); do systemctl start runner-submit@clear-cache; done; runner resume; runner wait --all")
	if job := sh.Show("12"); job.State != "succeeded" || job.CohortSize != 12 {
		t.Errorf("the last of a burst: %+v", job)
	}
	sh.Expect("runner logs 12", "cleared")

	if sh.Try("systemctl start runner-submit@nobody-knows").Status == 0 {
		t.Error("the unit of an unknown agent succeeded")
	}
}

func TestStoppingAnExecUnitEndsTheRun(t *testing.T) {
	sh := boot(t)
	if sh == nil {
		return
	}
	sh.Run("runner pause; systemctl start --no-block nightly-reindex.service")
	sh.Await("systemctl status nightly-reindex.service", `Status: "job 1 waits: `)
	if status, reason := sh.Try("systemctl status nightly-reindex.service").Stdout, sh.Show("1").Reason; !strings.Contains(reason, "paused") || !strings.Contains(status, reason) {
		t.Errorf("the reason is %q, and the status:\n%s", reason, status)
	}
	sh.Run("runner resume")
	sh.Await("systemctl status nightly-reindex.service", "job 1 is running")
	sh.Await("cat $DIR/runs", "uploads:")
	sh.Run("systemctl restart runner.service")
	sh.Expect("systemctl show -P ActiveState nightly-reindex.service", "activating")

	sh.Run("systemctl stop nightly-reindex.service")
	job := sh.Show("1")
	if job.State != "cancelled" || job.Unit == "" {
		t.Fatalf("after the stop: %+v", job)
	}
	sh.Expect("systemctl show -P MainPID "+job.Unit, "0")
	sh.Expect("systemctl show -P Result nightly-reindex.service", "signal")
}
