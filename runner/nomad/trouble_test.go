package nomad

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/wire"
	"example.org/unit-runner/runner/testenv"
)

func TestAStartThatTimedOutLeavesNoJob(t *testing.T) {
	r := newRig(t)
	// The same start again, so that the job exists however little of the request was sent.
	config := r.start("sh", "exec sleep 600").Config
	r.newPlugin()
	r.check(syscall.Kill(r.daemon.PID(), syscall.SIGSTOP))
	r.check(unix.Waitid(unix.P_PID, r.daemon.PID(), new(unix.Siginfo), unix.WSTOPPED, nil)) // every thread
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := r.driver.StartTask(ctx, &wire.StartRequest{Task: config})
	r.check(syscall.Kill(r.daemon.PID(), syscall.SIGCONT))
	if err == nil {
		t.Fatal("a stopped daemon answered")
	}
	testenv.Eventually(t, "the job's end and release", func() bool {
		view, err := r.driver.settings.Load().daemon.Show(t.Context(), 1)
		return err == nil && view.State == model.Cancelled && !view.Job.Hold
	})
	if reply := r.wait(r.start("sh", "true")); reply.Result.Code != 0 {
		t.Errorf("the next start: %v", reply)
	}
}

func TestAJobThatALaterStartTookIsKept(t *testing.T) {
	r := newRig(t)
	taken, err := r.driver.task(r.start("sh", "true").Config.Id)
	r.check(err)
	r.driver.newTask(taken.config, ticket{Attempt: taken.Attempt}).retract()
	if view, err := taken.view(t.Context()); err != nil || !view.Job.Hold {
		t.Errorf("%+v: %v", view, err)
	}
}

func TestWaitOutlastsABookmarkThatCannotBeOpened(t *testing.T) {
	r := newRig(t)
	handle := r.start("sh", "until [ -e go ]; do sleep 0.01; done; echo done")
	r.check(os.Remove(r.path(".task.runner")))
	r.check(os.Mkdir(r.path(".task.runner"), 0o755))
	replies := make(chan *wire.WaitReply, 1)
	go func() {
		reply, _ := r.driver.WaitTask(t.Context(), &wire.TaskRef{TaskId: handle.Config.Id})
		replies <- reply
	}()
	for told := false; !told; {
		select {
		case event := <-r.driver.events:
			told = strings.Contains(event.Message, "is a directory")
		case reply := <-replies:
			t.Fatalf("while the run lives: %v", reply)
		}
	}
	r.check(os.Remove(r.path(".task.runner")))
	r.daemon.Write("go", "")
	if reply := <-replies; reply.Result.Code != 0 || r.log("stdout.0") != "done\n" {
		t.Errorf("%v, with the logs %q", reply, r.log("stdout.0"))
	}
}
