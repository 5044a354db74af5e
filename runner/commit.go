package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

const (
	// While the queue is busy and nothing waits for a save, results gather for
	// this long, so that warm agents do not share their cores with a sync per job.
	gatherTime  = 10 * time.Millisecond
	commitRetry = 250 * time.Millisecond
)

// committer is the state of saving. Daemon.mutex guards it.
type committer struct {
	pending, urgent chan struct{} // prompts for commitLoop

	saved   uint64 // the newest epoch on disk
	history store.History
	// progress is closed, and replaced, after each commit.
	progress chan struct{}
	awaiting []*saveWaiter
	// receipts holds the answers to submits until the store does.
	receipts map[string][]model.Admission
	// unsaved is commit's own: the batches that are being saved, or have failed
	// to be. trouble says why they failed.
	unsaved    []*model.Batch
	trouble    *model.Error
	savingFrom time.Time // zero between commits
	trimmer    trimmer
}

// saveWaiter is a caller that waits for an epoch to be on disk.
type saveWaiter struct {
	epoch uint64
	jobs  []model.JobID // to take back if it cannot be saved
	done  chan error
}

func newCommitter() committer {
	return committer{
		pending: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		progress: make(chan struct{}), receipts: map[string][]model.Admission{},
	}
}

// prompt signals a channel that has room for one signal.
func prompt(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (d *Daemon) promptCommit() {
	if d.core.Epoch() <= d.saved {
		return
	}
	if len(d.awaiting) > 0 || d.core.Blocked() || d.core.Unfinished() == 0 {
		prompt(d.urgent)
	}
	prompt(d.pending)
}

// durably is change, for an event that must be on disk before it is answered.
// The event returns the jobs that it added, which a failure takes back.
func (d *Daemon) durably(ctx context.Context, event func() (added []model.JobID)) error {
	waiter := &saveWaiter{done: make(chan error, 1)}
	open := d.change(func() {
		waiter.jobs = event()
		if waiter.epoch = d.core.Epoch(); waiter.epoch <= d.saved {
			waiter.done <- nil
		} else {
			d.awaiting = append(d.awaiting, waiter)
		}
	})
	if !open {
		return errClosed
	}
	select {
	case err := <-waiter.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// catchUp returns once the store holds all that has happened so far.
func (d *Daemon) catchUp(ctx context.Context) error {
	return d.durably(ctx, func() []model.JobID { return nil })
}

// commitLoop is the store's only writer.
func (d *Daemon) commitLoop() {
	pruner := newPruner(d)
	defer pruner.timer.Stop()
	for gathered := time.NewTimer(0); ; {
		select {
		case <-d.ctx.Done():
			return
		case <-pruner.timer.C:
			pruner.prune()
			continue
		case <-d.pending:
		}
		select {
		case <-d.urgent:
		case <-gathered.C:
		}
		for d.commit() != nil {
			select {
			case <-d.ctx.Done():
				return
			case <-pruner.timer.C: // it may make room
				pruner.prune()
			case <-time.After(commitRetry):
				pruner.schedule()
			}
		}
		gathered.Reset(gatherTime)
		pruner.schedule()
	}
}

// commit saves all that is pending, in one transaction.
func (d *Daemon) commit() error {
	var batches []*model.Batch
	d.inspect(func() {
		if batch := d.core.Flush(); batch != nil {
			d.unsaved = append(d.unsaved, batch)
		}
		if batches = d.unsaved; len(batches) > 0 {
			d.savingFrom = time.Now()
		}
	})
	if len(batches) == 0 {
		return nil
	}
	history, err := d.store.Commit(batches, d.journaled())
	if err != nil {
		d.change(func() { d.commitFailed(err) })
		return err
	}
	d.unsaved = nil
	// Ledgers stay until the store has all that they say.
	var tidy []func()
	d.change(func() {
		d.history = history
		for _, batch := range batches {
			tidy = append(tidy, d.forgetUnits(batch)...)
			d.commitSucceeded(batch)
			d.trimmer.note(len(batch.Jobs), d.core.Unfinished())
		}
		d.savingFrom = time.Time{}
		close(d.progress)
		d.progress = make(chan struct{})
	})
	if d.journal != nil {
		d.journal.Saved(batches)
	}
	if d.options.Saved != nil {
		for _, batch := range batches {
			d.options.Saved(batch)
		}
	}
	for _, do := range tidy {
		do()
	}
	return nil
}

// journaled returns the last run whose result needs no more writing.
func (d *Daemon) journaled() store.Seq {
	if d.journal == nil {
		return d.history.Last
	}
	return d.journal.Written()
}

func (d *Daemon) commitSucceeded(batch *model.Batch) {
	if d.trouble != nil {
		d.trouble = nil
		d.log.Info("the state can be saved again")
	}
	d.saved = batch.Epoch
	d.core.Saved(batch)
	for _, receipt := range batch.Receipts {
		delete(d.receipts, receipt.Token)
	}
	d.awaiting = slices.DeleteFunc(d.awaiting, func(w *saveWaiter) bool {
		if w.epoch <= d.saved {
			w.done <- nil
		}
		return w.epoch <= d.saved
	})
	d.publish(batch)
}

// commitFailed refuses every submit that has not been answered. The other
// changes stay, for the next attempt.
func (d *Daemon) commitFailed(err error) {
	if d.trouble == nil {
		d.log.Error("cannot save the state; new jobs are refused until that works", "error", err)
	}
	d.trouble, d.savingFrom = model.Unavailable.Errorf("the daemon cannot save its state: %v", err), time.Time{}
	var refused []model.JobID
	for _, w := range d.awaiting {
		refused = append(refused, w.jobs...)
		w.done <- d.trouble
	}
	d.core.Retract(refused)
	d.awaiting = nil
	clear(d.receipts)
	for _, batch := range d.unsaved {
		batch.Notices = nil
	}
}

// afterCommits calls done now and after each commit, until it returns true.
func (d *Daemon) afterCommits(ctx context.Context, done func() (bool, error)) error {
	for {
		var progress <-chan struct{}
		d.inspect(func() { progress = d.progress })
		if finished, err := done(); finished || err != nil {
			return err
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Healthy returns an error if a commit has taken longer than limit, and does
// not return at all if the scheduler is stuck.
func (d *Daemon) Healthy(limit time.Duration) (err error) {
	d.inspect(func() {
		if !d.savingFrom.IsZero() && time.Since(d.savingFrom) > limit {
			err = errors.New("a commit has not returned")
		}
	})
	return err
}
