package store

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"example.org/unit-runner/runner/model"
)

// Seq numbers runs in the order that they ended, from 1.
type Seq uint64

// History is the state of the record of ended runs.
type History struct {
	Last Seq `cbor:"1,keyasint,omitempty"`
	// Journaled is the last run whose result is known to be in the journal.
	Journaled Seq `cbor:"2,keyasint,omitempty"`
	// Bytes is the size of finished jobs, runs and their output.
	Bytes int64 `cbor:"3,keyasint,omitempty"`
}

// writer is a write transaction. It keeps the first error.
type writer struct {
	txn
	history History
	err     error
}

func (s *Store) write(do func(*writer)) (history History, err error) {
	err = s.update(func(tx txn) error {
		w := &writer{txn: tx}
		if w.history, w.err = tx.history(); w.err == nil {
			do(w)
			w.put(tx.bucket(metaBucket), []byte(historyKey), encode(&w.history))
		}
		history = w.history
		return w.err
	})
	return history, err
}

func (w *writer) check(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *writer) put(b *bbolt.Bucket, key, record []byte) { w.check(b.Put(key, record)) }

// recordOverhead is about what bbolt spends on a record besides its value.
const recordOverhead = 32

// putHistory and deleteHistory keep History.Bytes up to date.
func (w *writer) putHistory(b *bbolt.Bucket, key, record []byte) {
	w.history.Bytes += int64(len(record)) + recordOverhead
	w.put(b, key, record)
}

func (w *writer) deleteHistory(b *bbolt.Bucket, key []byte) {
	if record := b.Get(key); record != nil {
		w.history.Bytes -= int64(len(record)) + recordOverhead
		w.check(b.Delete(key))
	}
}

// Commit saves batches, and the progress of the journal, in one transaction.
// They are on disk when it returns.
func (s *Store) Commit(batches []*model.Batch, journaled Seq) (History, error) {
	return s.write(func(w *writer) {
		w.history.Journaled = max(w.history.Journaled, journaled)
		for _, batch := range batches {
			w.apply(batch)
		}
	})
}

func (w *writer) apply(batch *model.Batch) {
	meta := w.bucket(metaBucket)
	before, err := get[model.Meta](meta, []byte(schedulerKey))
	w.check(err)
	w.put(meta, []byte(schedulerKey), encode(&batch.Meta))
	w.applyJobs(batch, cmp.Or(before, &model.Meta{}).LastJob)

	units := w.bucket(unitsBucket)
	for i := range batch.Units {
		w.put(units, key(batch.Units[i].ID), encode(&batch.Units[i]))
	}
	for _, id := range batch.GoneUnits {
		w.check(units.Delete(key(id)))
	}
	runs, ended := w.bucket(runsBucket), w.bucket(endedBucket)
	for i := range batch.Runs {
		run := &batch.Runs[i]
		w.history.Last++
		w.history.Bytes += run.Output.FileSize
		w.putHistory(runs, key(run.ID), encode(run))
		w.putHistory(ended, key(w.history.Last), key(run.ID))
	}
	for i := range batch.Tallies {
		w.put(w.bucket(talliesBucket), []byte(batch.Tallies[i].Agent), encode(&batch.Tallies[i]))
	}
	w.putReceipts(batch.Receipts)
}

func (w *writer) putReceipts(receipts []model.Receipt) {
	b := w.bucket(receiptsBucket)
	b.FillPercent = bbolt.DefaultFillPercent // tokens come in any order
	for _, receipt := range slices.SortedStableFunc(slices.Values(receipts), func(a, b model.Receipt) int { return cmp.Compare(a.Token, b.Token) }) {
		if receipt.Token != "" {
			w.deleteHistory(b, receiptKey(receipt.Token))
			w.putHistory(b, receiptKey(receipt.Token), encode(&receipt.Admissions))
		}
	}
}

func (w *writer) deleteReceipt(job *model.Job) {
	if job.Token != "" {
		w.deleteHistory(w.Bucket([]byte(receiptsBucket)), receiptKey(job.Token))
	}
}

// receiptKey shortens a long token, which as a key would fail every commit.
func receiptKey(token string) []byte {
	const most = 128
	if len(token) <= most {
		return []byte(token)
	}
	digest := sha256.Sum256([]byte(token))
	return append([]byte(token[:most]), digest[:]...)
}

// applyJobs puts each job in the bucket of its state, and takes it out of any
// other. Jobs after lastKnown are new, and so are in none.
func (w *writer) applyJobs(batch *model.Batch, lastKnown model.JobID) {
	unfinished, succeeded, unsuccessful := w.bucket(unfinishedBucket), w.bucket(succeededBucket), w.bucket(unsuccessfulBucket)
	// bbolt splits pages only at the commit, so any order but this is quadratic.
	jobs := make([]*model.Job, len(batch.Jobs))
	for i := range jobs {
		jobs[i] = &batch.Jobs[i]
	}
	slices.SortFunc(jobs, func(a, b *model.Job) int { return cmp.Compare(a.ID, b.ID) })

	remove := func(id []byte) {
		if cursor := unfinished.Cursor(); isAt(cursor, id) {
			w.check(cursor.Delete())
			return
		}
		w.deleteHistory(unsuccessful, id)
		w.deleteHistory(succeeded, id)
	}
	for _, job := range jobs {
		id := key(job.ID)
		if job.ID <= lastKnown {
			remove(id)
		}
		switch {
		case job.Outcome == nil:
			w.put(unfinished, id, encode(job))
		case job.Outcome.Result.Success():
			w.putHistory(succeeded, id, encode(job))
		default:
			w.putHistory(unsuccessful, id, encode(job))
		}
	}
	for _, id := range slices.Backward(batch.Erased) {
		job, err := w.job(id)
		if w.check(err); job != nil {
			w.deleteReceipt(job)
			remove(key(id))
		}
	}
}

func isAt(cursor *bbolt.Cursor, key []byte) bool {
	found, _ := cursor.Seek(key)
	return string(found) == string(key)
}

// Retention says which history may go.
type Retention struct {
	Before   model.Time // runs that ended earlier are too old
	MaxBytes int64
	Seen     *Seq // if not nil, runs after it stay, since a watcher has yet to see them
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
	var files []model.RunID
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
					files = append(files, run.ID)
				}
			}
			return w.err == nil
		}))
		for _, seq := range seqs {
			w.deleteHistory(w.bucket(endedBucket), key(seq))
		}
	})
	if err != nil {
		return pruned, err
	}
	for _, run := range files {
		err = errors.Join(err, s.removeOutput(run))
	}
	return pruned, err
}

func (w *writer) deleteRun(run *model.Run, keep Retention) bool {
	var doomed []*model.Job
	for _, id := range run.Jobs {
		job, err := w.job(id)
		w.check(err)
		switch {
		case job == nil:
		case job.Outcome == nil:
			if job.LastRun == run.ID {
				return false
			}
		case job.Outcome.Record != run.ID:
		case job.Hold || keep.Protected(job):
			return false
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
