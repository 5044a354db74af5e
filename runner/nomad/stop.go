package nomad

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/wire"
)

// stopPatience is how long Nomad is kept waiting for a daemon that is away.
const stopPatience = 5 * time.Second

// StopTask withdraws the task's job. Only if that leaves its run without
// members does the run get the signal, and SIGKILL after the timeout.
func (d *Driver) StopTask(_ context.Context, request *wire.StopRequest) (*wire.Empty, error) {
	t, err := d.task(request.TaskId)
	if err != nil {
		return nil, err
	}
	signal, err := parseSignal(request.Signal)
	if err != nil && request.Signal != "" {
		t.tell("kill_signal: %v; using SIGTERM", err)
	}
	grace := max(request.Timeout.AsDuration(), time.Nanosecond) // 0 would mean the agent's own
	return &wire.Empty{}, insist(func(ctx context.Context) error { return t.withdraw(ctx, signal, grace) })
}

// DestroyTask lets the daemon prune the job.
func (d *Driver) DestroyTask(ctx context.Context, request *wire.DestroyRequest) (*wire.Empty, error) {
	t, err := d.task(request.TaskId)
	if err != nil {
		return &wire.Empty{}, nil // it can come twice
	}
	if !request.Force {
		if view, err := t.view(ctx); err == nil && view.Job.Outcome == nil {
			return nil, fmt.Errorf("job %d has not finished", t.Job)
		}
	}
	d.tasks.Delete(request.TaskId)
	return &wire.Empty{}, insist(t.discard)
}

// SignalTask signals the command, if the task is its run's only member.
func (d *Driver) SignalTask(ctx context.Context, request *wire.SignalRequest) (*wire.Empty, error) {
	t, err := d.task(request.TaskId)
	if err != nil {
		return nil, err
	}
	signal, err := parseSignal(request.Signal)
	if err != nil {
		return nil, err
	}
	if _, err := t.view(ctx); err != nil {
		return nil, err
	}
	return &wire.Empty{}, t.daemon.Signal(ctx, t.Job, signal)
}

func (t *task) withdraw(ctx context.Context, signal syscall.Signal, grace time.Duration) error {
	view, err := t.view(ctx)
	if err == nil && view.Job.Outcome == nil {
		// Its answer can only be that the job has just finished.
		_, err = t.daemon.Cancel(ctx, []model.JobID{t.Job}, signal, grace)
	}
	return err
}

func (t *task) discard(ctx context.Context) error {
	if err := t.withdraw(ctx, 0, 0); err != nil {
		return err
	}
	return t.daemon.Release(ctx, t.Job)
}

// insist makes a call about a job that may be gone. If the daemon is away for
// long, it returns, and goes on trying: Nomad would give up after a few errors.
func insist(call func(context.Context) error) error {
	done := make(chan error, 1)
	go func() { done <- persist(context.Background(), call) }()
	select {
	case err := <-done:
		if codeOf(err) != model.NotFound {
			return err
		}
	case <-time.After(stopPatience):
	}
	return nil
}

// parseSignal reads a signal as a user types it: SIGUSR1, usr1 or 10.
func parseSignal(text string) (syscall.Signal, error) {
	const highest = 64
	if number, err := strconv.Atoi(text); err == nil && number > 0 && number <= highest {
		return syscall.Signal(number), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, fmt.Errorf("unknown signal %.40q", text)
}
