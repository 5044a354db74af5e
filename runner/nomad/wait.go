package nomad

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/wire"
)

// retryInterval is the wait for a daemon that is away, or a disk that is full.
const retryInterval = time.Second

// WaitTask returns once the job is over and its output is in the task's logs.
// To cancel it does nothing to the job.
func (d *Driver) WaitTask(ctx context.Context, request *wire.TaskRef) (*wire.WaitReply, error) {
	t, err := d.task(request.TaskId)
	if err != nil {
		return nil, err
	}
	result, err := t.wait(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		result = coalesce.Result{Kind: coalesce.Lost, Detail: err.Error()}
	}
	return exitOf(t.Job, result), nil
}

func (t *task) wait(ctx context.Context) (coalesce.Result, error) {
	mark, err := t.claim()
	if err != nil && !errors.Is(err, errUnwritable) {
		return coalesce.Result{}, err
	}
	defer func() { mark.close() }()
	var view model.JobView
	relay := func() (truncated bool, err error) {
		if mark == nil {
			if mark, err = t.claim(); err != nil {
				return false, err
			}
		}
		return t.relay(ctx, mark)
	}
	show := func(ctx context.Context) (err error) {
		view, err = t.view(ctx)
		return err
	}
	if err := persist(ctx, show); err != nil {
		return coalesce.Result{}, err
	}

	story := t.narrate(ctx)
	defer story.stop()
	truncated, err := relay()
	for told := false; errors.Is(err, errUnwritable) && view.Job.Outcome == nil; told = true {
		// The daemon has the output, so the job goes on, and the logs may yet catch up.
		if !told {
			t.tell("%v", err)
		}
		sleep(ctx, retryInterval)
		if err = persist(ctx, show); err == nil {
			truncated, err = relay()
		}
	}
	switch {
	case ctx.Err() != nil || codeOf(err) == model.NotFound:
		return coalesce.Result{}, errors.Join(ctx.Err(), err)
	case err != nil:
		t.tell("The logs are incomplete (%v); on the node, see runner logs %d", err, t.Job)
	case truncated:
		t.tell("Output past the daemon's max_output was dropped")
	}

	// Unlike Show, Wait tells only of what has been saved.
	var outcome *model.Outcome
	err = t.daemon.Wait(ctx, []model.JobID{t.Job}, false, func(_ model.JobID, o *model.Outcome) { outcome = o })
	if err == nil {
		err = persist(ctx, show)
	}
	if err != nil || outcome == nil {
		return coalesce.Result{}, err
	}
	story.end(view)
	return t.withStatus(ctx, outcome.Result, view.Job.Run), nil
}

// claim opens the bookmark, and notes that Nomad knows of the job.
func (t *task) claim() (*bookmark, error) {
	if t.unreadable != nil {
		return nil, t.unreadable
	}
	mark, err := openBookmark(t.config)
	if err != nil {
		return nil, err
	}
	if mark.Attempt != t.Attempt { // a power cut lost it
		mark.place = place{Attempt: t.Attempt}
	}
	mark.Job, mark.Claimed = t.Job, true
	if err := mark.save(); err != nil {
		mark.close()
		return nil, err
	}
	return mark, nil
}

// withStatus adds how the command ended to the result of a job whose cancelling stopped its run.
func (t *task) withStatus(ctx context.Context, result coalesce.Result, id model.RunID) coalesce.Result {
	if result.Kind == coalesce.Cancelled && !result.Waited && id != 0 {
		if run, _ := t.daemon.Run(ctx, id); run != nil && run.Result.Kind == coalesce.Cancelled {
			return run.Result
		}
	}
	return result
}

// exitOf gives an error for whatever the command did not bring on itself, so
// that a cancelled command that exits with 0 is no success.
func exitOf(job model.JobID, result coalesce.Result) *wire.WaitReply {
	code := result.ExitStatus()
	if result.Kind == coalesce.Cancelled && result.Waited {
		code = coalesce.FromWaitStatus(result.Status).ExitStatus()
	}
	signal, _ := result.Signal()
	reply := &wire.WaitReply{Result: &wire.ExitResult{Code: int32(code), Signal: int32(signal), OomKilled: result.Kind == coalesce.OOM}}
	if result.Kind != coalesce.Exited && result.Kind != coalesce.Signaled || result.Unanswered {
		reply.Error = display.Escape(fmt.Sprintf("job %d %s", job, result))
	}
	return reply
}

// persist repeats a call for as long as the daemon is unavailable.
func persist(ctx context.Context, call func(context.Context) error) error {
	for {
		if err := call(ctx); codeOf(err) != model.Unavailable || !sleep(ctx, retryInterval) {
			return err
		}
	}
}
