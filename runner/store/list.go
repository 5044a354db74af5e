package store

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"

	"go.etcd.io/bbolt"

	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/model"
)

// List returns the newest jobs that match a filter, newest first. The store
// cannot tell waiting from running, so running says which unfinished jobs run.
// It is a set, and no callback, because a read must never wait for a lock: a
// commit that grows the file waits for the read, and holds up all later ones.
func (s *Store) List(filter model.Filter, running map[model.JobID]bool) (jobs []*model.Job, err error) {
	filter.Limit = cmp.Or(max(filter.Limit, 0), math.MaxInt)
	wants := func(states ...model.State) bool {
		return len(filter.States) == 0 || slices.ContainsFunc(states, func(s model.State) bool { return slices.Contains(filter.States, s) })
	}
	wanted := map[bucket]bool{
		unfinishedBucket:   wants(model.Waiting, model.Running),
		succeededBucket:    wants(model.Succeeded),
		unsuccessfulBucket: wants(model.Failed, model.Cancelled),
	}
	err = s.view(func(tx txn) error {
		for _, name := range jobBuckets {
			if !wanted[name] {
				continue
			}
			found, err := scan(tx.bucket(name), filter,
				func(id model.JobID) bool {
					return name != unfinishedBucket || wants(model.Waiting) && wants(model.Running) || running[id] == wants(model.Running)
				},
				func(job *model.Job) bool { return job.Outcome == nil || wants(job.Outcome.State()) })
			if err != nil {
				return err
			}
			jobs = append(jobs, found...)
		}
		return nil
	})
	slices.SortFunc(jobs, func(a, b *model.Job) int { return cmp.Compare(b.ID, a.ID) })
	return jobs[:min(len(jobs), filter.Limit)], err
}

// scan walks a bucket backwards. Ids rise with the time of submission, so a
// range of time is a range of keys.
func scan(b *bbolt.Bucket, filter model.Filter, wantID func(model.JobID) bool, want func(*model.Job) bool) (jobs []*model.Job, err error) {
	cursor := b.Cursor()
	last, _ := cursor.Last()
	if last == nil {
		return nil, nil
	}
	first, end := model.JobID(0), idOf[model.JobID](last)+1
	firstSince := func(at model.Time) model.JobID {
		return model.JobID(sort.Search(int(end), func(id int) bool {
			var job model.Job
			_, record := cursor.Seek(key(model.JobID(id)))
			return decode(record, &job) == nil && job.Submitted >= at
		}))
	}
	if filter.Since != 0 {
		first = firstSince(filter.Since)
	}
	if filter.Until != 0 {
		end = firstSince(filter.Until)
	}
	if filter.Before != 0 {
		end = min(end, filter.Before)
	}

	newest := cursor.Prev
	if found, _ := cursor.Seek(key(end)); found == nil {
		newest = cursor.Last
	}
	id, record := newest()
	agent, text := []byte(nil), []byte(filter.Text)
	if filter.Agent != "" {
		agent = codec.Append(nil, &filter.Agent) // with its length, so that longer names do not match
	}
	for ; id != nil && idOf[model.JobID](id) >= first && len(jobs) < filter.Limit; id, record = cursor.Prev() {
		// Strings are stored as they are, so most records need no decoding.
		if !bytes.Contains(record, text) || !bytes.Contains(record, agent) || !wantID(idOf[model.JobID](id)) {
			continue
		}
		job := new(model.Job)
		if err := decode(record, job); err != nil {
			return nil, err
		}
		hasText := filter.Text == "" || strings.Contains(job.Key, filter.Text) ||
			slices.ContainsFunc(job.Args, func(arg string) bool { return strings.Contains(arg, filter.Text) })
		if hasText && (filter.Agent == "" || job.Agent == filter.Agent) && want(job) {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}
