package store

import (
	"cmp"
	"errors"
	"fmt"

	"example.org/unit-runner/runner/model"
)

// Load returns what a scheduler starts from. If that is intact, it deletes the
// output of runs that have no record, so it comes before any SaveOutput.
func (s *Store) Load() (snapshot model.Snapshot, history History, err error) {
	err = s.view(func(tx txn) (err error) {
		meta, err := get[model.Meta](tx.bucket(metaBucket), []byte(schedulerKey))
		if err != nil {
			return err
		}
		snapshot.Meta = *cmp.Or(meta, &model.Meta{})
		history, err = tx.history()
		return errors.Join(err,
			each(tx.bucket(unfinishedBucket), func(job *model.Job) { snapshot.Jobs = append(snapshot.Jobs, job) }),
			each(tx.bucket(unitsBucket), func(unit *model.Unit) { snapshot.Units = append(snapshot.Units, *unit) }),
			each(tx.bucket(talliesBucket), func(tally *model.Tally) { snapshot.Tallies = append(snapshot.Tallies, *tally) }))
	})
	if err == nil && (len(snapshot.Jobs)+len(snapshot.Units) != history.Live || !ascending(snapshot.Jobs)) {
		err = fmt.Errorf("%w: jobs are missing or repeated", ErrDamaged)
	}
	if err == nil {
		err = s.sweep()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", s.db.Path(), err)
	}
	return snapshot, history, err
}

func ascending(jobs []*model.Job) bool {
	for i := 1; i < len(jobs); i++ {
		if jobs[i].ID <= jobs[i-1].ID {
			return false
		}
	}
	return true
}

func (tx txn) history() (History, error) {
	history, err := get[History](tx.bucket(metaBucket), []byte(historyKey))
	return *cmp.Or(history, &History{}), err
}

// Jobs returns those of the jobs that exist.
func (s *Store) Jobs(ids ...model.JobID) (map[model.JobID]*model.Job, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	jobs := make(map[model.JobID]*model.Job, len(ids))
	return jobs, s.view(func(tx txn) error {
		for _, id := range ids {
			job, err := tx.job(id)
			if err != nil {
				return err
			}
			if job != nil {
				jobs[id] = job
			}
		}
		return nil
	})
}

func (tx txn) job(id model.JobID) (*model.Job, error) {
	for _, name := range jobBuckets {
		if job, err := get[model.Job](tx.bucket(name), key(id)); job != nil {
			return job, err
		}
	}
	return nil, nil
}

// Run returns a run that has ended, or nil.
func (s *Store) Run(id model.RunID) (run *model.Run, err error) {
	err = s.view(func(tx txn) (err error) {
		run, err = get[model.Run](tx.bucket(runsBucket), key(id))
		return err
	})
	return run, err
}

// Receipt returns the answer that a token was given, or nil.
func (s *Store) Receipt(token string) (admissions []model.Admission, err error) {
	err = s.view(func(tx txn) error {
		saved, err := get[[]model.Admission](tx.bucket(receiptsBucket), receiptKey(token))
		if saved != nil {
			admissions = *saved
		}
		return err
	})
	return admissions, err
}

// EndedAfter returns the next few runs that ended after a Seq, and the last one's Seq.
func (s *Store) EndedAfter(after Seq) (runs []*model.Run, last Seq, err error) {
	const most = 256
	last = after
	err = s.view(func(tx txn) error {
		return tx.eachEnded(after+1, func(seq Seq, run *model.Run) bool {
			runs, last = append(runs, run), seq
			return len(runs) < most
		})
	})
	return runs, last, err
}

func (tx txn) eachEnded(from Seq, use func(Seq, *model.Run) (more bool)) error {
	cursor, runs := tx.bucket(endedBucket).Cursor(), tx.bucket(runsBucket)
	for seq, id := cursor.Seek(key(from)); seq != nil; seq, id = cursor.Next() {
		run, err := get[model.Run](runs, id)
		if err != nil || run != nil && !use(idOf[Seq](seq), run) {
			return err
		}
	}
	return nil
}
