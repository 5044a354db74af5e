package store

import "example.org/unit-runner/runner/model"

// Retention says which history may go.
type Retention struct {
	Before   model.Time // runs that ended earlier are too old
	MaxBytes int64
	Seen     *Seq // if not nil, runs after it stay, since a watcher has yet to see them
	// Awaited reports whether a job is needed with all its attempts.
	Awaited func(*model.Job) bool
	// Protected reports whether a finished job is needed all the same.
	Protected func(*model.Job) bool
}

// Pruned is how far a Prune came.
type Pruned struct {
	History History
	// Resume is where to go on, if the work was cut short to let commits through.
	Resume Seq
	// Oldest is when the first run that was young enough to stay ended, if any.
	Oldest model.Time
}

const pruneBudget = 5000 // jobs and runs in one transaction

// Prune deletes the runs from a Seq on that are too old, or over the size, with
// their jobs and output. It keeps those that are not yet in the journal.
func (s *Store) Prune(from Seq, keep Retention) (pruned Pruned, err error) {
	pruned.History, err = s.write(func(w *writer) {
		var seqs []Seq
		budget := pruneBudget
		w.check(w.eachEnded(from, func(seq Seq, run *model.Run) bool {
			switch {
			case seq > w.history.Journaled || keep.Seen != nil && seq > *keep.Seen || run.Ended >= keep.Before && w.history.Bytes <= keep.MaxBytes:
				pruned.Oldest = run.Ended
				return false
			case budget <= 0:
				pruned.Resume = seq
				return false
			}
			budget -= 1 + len(run.Jobs)
			if w.deleteRun(run, keep) {
				seqs = append(seqs, seq)
				if run.Output.FileSize > 0 {
					// Before the commit, which on a full disk may need the space.
					w.check(s.removeOutput(run.ID))
				}
			}
			return w.err == nil
		}))
		for _, seq := range seqs {
			w.deleteHistory(w.bucket(endedBucket), key(seq))
		}
	})
	return pruned, err
}

func (w *writer) deleteRun(run *model.Run, keep Retention) bool {
	var doomed []*model.Job
	for _, id := range run.Jobs {
		job, err := w.job(id)
		w.check(err)
		switch {
		case job == nil:
		case job.Hold || keep.Awaited(job):
			return false
		case job.Outcome == nil:
			if job.LastRun == run.ID {
				return false
			}
		case job.Outcome.Record != run.ID:
		case keep.Protected(job):
			return false
		case job.Parent != 0 && w.bucket(runsBucket).Get(key(job.Parent)) != nil:
			return false // the older run was spared, and to wait for its jobs is to wait for this one
		default:
			doomed = append(doomed, job)
		}
	}
	for _, job := range doomed {
		w.deleteHistory(w.bucket(succeededBucket), key(job.ID))
		w.deleteHistory(w.bucket(unsuccessfulBucket), key(job.ID))
		w.deleteReceipt(job)
	}
	w.deleteHistory(w.bucket(runsBucket), key(run.ID))
	w.history.Bytes -= run.Output.FileSize
	return true
}
