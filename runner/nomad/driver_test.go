package nomad

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/grpc/status"

	"example.org/unit-runner/runner/nomad/wire"
	"example.org/unit-runner/runner/testenv"
)

// rig calls a driver as Nomad does, at moments that a real agent cannot be made to pick.
type rig struct {
	*testing.T
	daemon   *testenv.Daemon
	driver   *Driver
	allocDir string
	starts   int
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, allocDir: t.TempDir(), daemon: testenv.StartDaemon(t, `
max_queue: 1
agents:
  sh: {command: [sh, -c], dir: $DIR}
  retried: {command: [sh, -c], dir: $DIR, retries: 2, backoff: 1ms}`)}
	r.check(os.MkdirAll(r.path("alloc/logs"), 0o777))
	r.check(os.MkdirAll(r.path("task/local"), 0o777))
	r.newPlugin()
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.allocDir, name) }

func (r *rig) log(name string) string {
	text, _ := os.ReadFile(r.path("alloc/logs/task." + name))
	return string(text)
}

func (r *rig) newPlugin(recovered ...*wire.TaskHandle) {
	r.driver = New()
	r.driver.configure(r.daemon.Socket, nil)
	for _, handle := range recovered {
		_, err := r.driver.RecoverTask(r.Context(), &wire.RecoverRequest{Handle: handle})
		r.check(err)
	}
}

func (r *rig) try(agent, line string) (*wire.TaskHandle, error) {
	config, err := msgpack.Marshal(taskConfig{Agent: agent, Args: []string{line}})
	r.check(err)
	r.starts++
	reply, err := r.driver.StartTask(r.Context(), &wire.StartRequest{Task: &wire.TaskConfig{
		Id: fmt.Sprint("alloc/task/", r.starts), Name: "task", AllocId: "alloc", AllocDir: r.allocDir, Msgpack: config,
		Env: map[string]string{"NOMAD_JOB_ID": "job/dispatch-1-0", "NOMAD_JOB_PARENT_ID": "job"},
	}})
	return reply.GetHandle(), err
}

func (r *rig) start(agent, line string) *wire.TaskHandle {
	r.Helper()
	handle, err := r.try(agent, line)
	r.check(err)
	return handle
}

func (r *rig) wait(handle *wire.TaskHandle) *wire.WaitReply {
	r.Helper()
	reply, err := r.driver.WaitTask(r.Context(), &wire.TaskRef{TaskId: handle.Config.Id})
	r.check(err)
	return reply
}

func (r *rig) destroy(handle *wire.TaskHandle) {
	r.Helper()
	_, err := r.driver.DestroyTask(r.Context(), &wire.DestroyRequest{TaskId: handle.Config.Id, Force: true})
	r.check(err)
}

func TestAStartThatNomadForgotIsNotRunAgain(t *testing.T) {
	r := newRig(t)
	const line = "echo >>runs; wc -l <runs"
	r.start("sh", line)
	r.daemon.Run("wait", "--all")
	r.newPlugin()
	r.wait(r.start("sh", line))
	if got := r.log("stdout.0"); got != "1\n" {
		t.Fatalf("after the same start twice, the logs are %q", got)
	}
	r.newPlugin() // and DestroyTask is lost with the old one
	r.wait(r.start("sh", line))
	if got := r.log("stdout.0"); got != "1\n2\n" {
		t.Errorf("after a restart of the task, the logs are %q", got)
	}
	testenv.Eventually(t, "the first job's release", func() bool {
		view, err := r.driver.settings.Load().daemon.Show(t.Context(), 1)
		return err == nil && !view.Job.Hold
	})
}

func TestLogsResumeAtAnyByte(t *testing.T) {
	r := newRig(t)
	r.wait(r.start("sh", "printf old; printf older >&2"))
	handle := r.start("sh", "printf abc; printf def >&2; printf ghi")
	r.wait(handle)
	r.destroy(handle)
	for out := range 7 {
		for err := range 4 {
			r.check(os.Truncate(r.path("alloc/logs/task.stdout.0"), int64(3+out)))
			r.check(os.Truncate(r.path("alloc/logs/task.stderr.0"), int64(5+err)))
			r.newPlugin(handle, handle)
			if reply := r.wait(handle); reply.Result.Code != 0 || r.log("stdout.0") != "oldabcghi" || r.log("stderr.0") != "olderdef" {
				t.Fatalf("cut at %d and %d: %v, %q, %q", out, err, reply, r.log("stdout.0"), r.log("stderr.0"))
			}
		}
	}
}

func TestAttemptsWhileThePluginIsAway(t *testing.T) {
	r := newRig(t)
	handle := r.start("retried", `echo >>runs; echo "try $(wc -l <runs)"; until [ -e go ]; do sleep 0.01; done; echo failed; false`)
	ctx, hangUp := context.WithCancel(t.Context())
	gone := make(chan error)
	go func() {
		_, err := r.driver.WaitTask(ctx, &wire.TaskRef{TaskId: handle.Config.Id})
		gone <- err
	}()
	testenv.Eventually(t, "the first line", func() bool { return r.log("stdout.0") == "try 1\n" })
	if hangUp(); <-gone == nil {
		t.Fatal("a cancelled wait gave a result")
	}
	r.daemon.Write("go", "")
	r.daemon.Try("wait", "--all")
	r.newPlugin(handle)
	for range 2 {
		if reply := r.wait(handle); reply.Result.Code != 1 || r.log("stdout.0") != "try 1\nfailed\ntry 2\nfailed\ntry 3\nfailed\n" {
			t.Errorf("%v, with the logs %q", reply, r.log("stdout.0"))
		}
	}
}

func TestLogsRotate(t *testing.T) {
	r := newRig(t)
	for index := range logFiles {
		name := r.path(fmt.Sprint("alloc/logs/task.stdout.", index))
		r.check(os.WriteFile(name, nil, 0o644))
		r.check(os.Truncate(name, logFileSize-2))
	}
	handle := r.start("sh", "printf abcde")
	for range 2 {
		r.wait(handle)
		if _, err := os.Stat(r.path("alloc/logs/task.stdout.0")); err == nil || !strings.HasSuffix(r.log("stdout.9"), "\x00ab") || r.log("stdout.10") != "cde" {
			t.Errorf("the oldest file: %v; the newest: %q", err, r.log("stdout.10"))
		}
	}
}

func TestAnotherJobWithTheSameIDIsLeftAlone(t *testing.T) {
	r := newRig(t)
	handle := r.start("sh", "true")
	r.daemon.Run("wait", "--all")
	r.check(r.daemon.Stop(syscall.SIGTERM))
	r.check(os.RemoveAll(r.daemon.StateDir))
	r.daemon.Start()
	id := r.daemon.Run("submit", "sh", "echo private; exec sleep 600")

	if reply := r.wait(handle); reply.Result.Code != 125 || !strings.Contains(reply.Error, "job "+id+" was lost") || r.log("stdout.0") != "" {
		t.Errorf("%v, with the logs %q", reply, r.log("stdout.0"))
	}
	if r.destroy(handle); r.daemon.Show(id).State != "running" {
		t.Errorf("the other job is %+v", r.daemon.Show(id))
	}
}

func TestAHandleFromANewerDriverIsLostNotRerun(t *testing.T) {
	r := newRig(t)
	handle := r.start("sh", "true")
	handle.Version++
	r.newPlugin(handle)
	if reply := r.wait(handle); reply.Result.Code != 125 || !strings.Contains(reply.Error, "version 2") {
		t.Error(reply)
	}
}

func TestOnlyPassingTroubleIsRecoverable(t *testing.T) {
	r := newRig(t)
	r.daemon.Run("submit", "sh", "exec sleep 600")
	if _, err := r.try("sh", "true"); len(status.Convert(err).Details()) != 1 {
		t.Errorf("with a full queue: %v", err)
	}
	if _, err := r.try("typo", "true"); err == nil || len(status.Convert(err).Details()) != 0 {
		t.Errorf("with an unknown agent: %v", err)
	}
}

func TestOddFilesInTheAllocationAreRefused(t *testing.T) {
	write := func(r *rig, name string, size int) { r.check(os.WriteFile(r.path(name), make([]byte, size), 0o644)) }
	for want, prepare := range map[string]func(*rig){
		"could be local/a or local/b": func(r *rig) { write(r, "task/local/a", 1); write(r, "task/local/b", 1) },
		"larger than a job may be":    func(r *rig) { write(r, "task/local/a", 1<<20+1) },
		"escapes":                     func(r *rig) { r.check(os.Symlink("../../task/x", r.path("alloc/logs/task.stdout.0"))) },
		"task.stderr.0":               func(r *rig) { r.check(syscall.Mkfifo(r.path("alloc/logs/task.stderr.0"), 0o644)) },
		"is a link": func(r *rig) {
			r.check(os.Remove(r.path("task/local")))
			r.check(os.Symlink("../alloc", r.path("task/local")))
		},
	} {
		r := newRig(t)
		prepare(r)
		if _, err := r.try("sh", "true"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLoadWithoutUnits(t *testing.T) {
	r := newRig(t)
	r.start("sh", `(x=$(head -c 20000000 /dev/zero | tr '\0' x); sleep 600; echo "$x") & wait`)
	testenv.Eventually(t, "the subshell's CPU and memory", func() bool {
		load, err := r.driver.settings.Load().daemon.Load(t.Context(), 1)
		return err == nil && load.Resident > 20e6 && load.Resident < 100e6 && load.User+load.System > 0
	})
}
