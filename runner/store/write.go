package store

import (
	"cmp"
	"crypto/sha256"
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
	// Live counts unfinished jobs and units. No checksum covers bbolt's pages,
	// so this is what shows that one has lost a record.
	Live int `cbor:"4,keyasint,omitempty"`
}

// writer is a write transaction. It keeps the first error.
type writer struct {
	txn
	history History
	lastJob model.JobID // no later one is in any bucket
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

// putLive and deleteLive keep History.Live up to date.
func (w *writer) putLive(b *bbolt.Bucket, key, record []byte) {
	w.history.Live++
	w.put(b, key, record)
}

func (w *writer) deleteLive(b *bbolt.Bucket, key []byte) (existed bool) {
	cursor := b.Cursor()
	if found, _ := cursor.Seek(key); string(found) != string(key) {
		return false
	}
	w.history.Live--
	w.check(cursor.Delete())
	return true
}

// Commit saves batches, and the progress of the journal, in one transaction.
// They are on disk when it returns.
func (s *Store) Commit(batches []*model.Batch, journaled Seq) (History, error) {
	return s.write(func(w *writer) {
		w.history.Journaled = max(w.history.Journaled, journaled)
		before, err := get[model.Meta](w.bucket(metaBucket), []byte(schedulerKey))
		if w.check(err); before != nil {
			w.lastJob = before.LastJob
		}
		for _, batch := range batches {
			w.apply(batch)
		}
	})
}

func (w *writer) apply(batch *model.Batch) {
	w.put(w.bucket(metaBucket), []byte(schedulerKey), encode(&batch.Meta))
	w.applyJobs(batch)
	w.lastJob = max(w.lastJob, batch.Meta.LastJob)

	units := w.bucket(unitsBucket)
	for i := range batch.Units {
		id := key(batch.Units[i].ID)
		w.deleteLive(units, id)
		w.putLive(units, id, encode(&batch.Units[i]))
	}
	for _, id := range batch.GoneUnits {
		w.deleteLive(units, key(id))
	}
	runs, ended := w.bucket(runsBucket), w.bucket(endedBucket)
	for i := range batch.Runs {
		run := &batch.Runs[i]
		if runs.Get(key(run.ID)) != nil { // a commit that failed may have been written all the same
			continue
		}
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

// applyJobs puts each job in the bucket of its state, and takes it out of any other.
func (w *writer) applyJobs(batch *model.Batch) {
	unfinished, succeeded, unsuccessful := w.bucket(unfinishedBucket), w.bucket(succeededBucket), w.bucket(unsuccessfulBucket)
	// bbolt splits pages only at the commit, so any order but this is quadratic.
	jobs := make([]*model.Job, len(batch.Jobs))
	for i := range jobs {
		jobs[i] = &batch.Jobs[i]
	}
	slices.SortFunc(jobs, func(a, b *model.Job) int { return cmp.Compare(a.ID, b.ID) })

	remove := func(id []byte) {
		if !w.deleteLive(unfinished, id) {
			w.deleteHistory(unsuccessful, id)
			w.deleteHistory(succeeded, id)
		}
	}
	for _, job := range jobs {
		id := key(job.ID)
		if job.ID <= w.lastJob {
			remove(id)
		}
		switch {
		case job.Outcome == nil:
			w.putLive(unfinished, id, encode(job))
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
