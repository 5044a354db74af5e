package nomad

import (
	"context"
	"errors"
	"io/fs"
	"math"

	"example.org/unit-runner/runner/model"
)

// retract discards the job of a submit that got no answer, if there is one.
// Nomad has no handle for it, so nothing else would.
func (t *task) retract() {
	ctx := context.Background()
	err := persist(ctx, t.findJob)
	if err != nil { // a daemon that has just woken may answer the later request first
		sleep(ctx, retryInterval)
		err = persist(ctx, t.findJob)
	}
	if err != nil {
		return
	}
	taken, err := t.closeAttempt()
	for errors.Is(err, errUnwritable) && sleep(ctx, retryInterval) {
		taken, err = t.closeAttempt()
	}
	if err == nil && !taken {
		_ = persist(ctx, t.discard) // it may have been pruned
	}
}

// findJob asks what the task's token was answered. The daemon refuses this spec,
// so an unknown token makes no job.
func (t *task) findJob(ctx context.Context) error {
	admission, err := t.daemon.Submit(ctx, model.Spec{After: []model.JobID{math.MaxUint64}}, t.token())
	t.Job = admission.ID
	return err
}

// closeAttempt keeps later starts from the task's job, unless one has taken it.
func (t *task) closeAttempt() (taken bool, err error) {
	mark, err := openBookmark(t.config)
	if errors.Is(err, fs.ErrNotExist) { // the allocation is gone
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer mark.close()
	if current := mark.Attempt == t.Attempt; !current || mark.Job != 0 {
		return current, nil
	}
	mark.place = place{}
	return false, mark.save()
}
