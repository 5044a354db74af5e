package store_test

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

const epoch = model.Time(1_800_000_000 * time.Second)

var (
	success   = coalesce.FromWaitStatus(0)
	failure   = coalesce.FromWaitStatus(1 << 8)
	cancelled = coalesce.Result{Kind: coalesce.Cancelled}
)

// fixture is a store, with the ids that a scheduler would keep.
type fixture struct {
	*store.Store
	t       testing.TB
	dir     string
	meta    model.Meta
	history store.History
}

func create(t testing.TB) *fixture {
	f := &fixture{t: t, dir: t.TempDir()}
	f.open()
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.Store, err = store.Open(f.dir)
	check(f.t, err)
}

func (f *fixture) reopen() model.Snapshot {
	f.t.Helper()
	check(f.t, f.Close())
	f.open()
	snapshot, history, err := f.Load()
	check(f.t, err)
	expect(f.t, history, f.history)
	return snapshot
}

// commit saves batches, with all earlier runs in the journal.
func (f *fixture) commit(batches ...*model.Batch) {
	f.t.Helper()
	for _, batch := range batches {
		batch.Meta = f.meta
	}
	var err error
	f.history, err = f.Commit(batches, f.history.Last)
	check(f.t, err)
}

// at is when a job is submitted, and when a run ends.
func at[ID ~uint64](id ID) model.Time { return epoch.Add(time.Duration(id) * time.Second) }

func (f *fixture) job(agent string, args ...string) model.Job {
	f.meta.LastJob++
	return model.Job{ID: f.meta.LastJob, Submitted: at(f.meta.LastJob), Spec: model.Spec{Agent: agent, Args: args}}
}

func (f *fixture) upload() model.Job {
	job := f.job("unpack", fmt.Sprintf("/srv/uploads/2027/%012d.tar.gz", f.meta.LastJob+1))
	job.Run, job.Joined = model.RunID(job.ID), job.Submitted
	return job
}

// finish adds to a batch a run that answers jobs.
func (f *fixture) finish(batch *model.Batch, result coalesce.Result, jobs ...model.Job) *model.Batch {
	f.meta.LastRun++
	id := f.meta.LastRun
	run := model.Run{ID: id, Agent: jobs[0].Agent, Host: "localhost", Unit: "runner-unpack-abcdefgh-1.service", Result: result, Started: at(id) - 1, Ended: at(id)}
	for _, job := range jobs {
		job.Run, job.Outcome = id, &model.Outcome{At: run.Ended, Result: result, Record: id}
		run.Jobs, batch.Jobs = append(run.Jobs, job.ID), append(batch.Jobs, job)
	}
	batch.Runs = append(batch.Runs, run)
	return batch
}

func (f *fixture) saveOutput(run model.RunID, data []byte) model.Output {
	f.t.Helper()
	output, err := f.SaveOutput(run, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	check(f.t, err)
	return output
}

func (f *fixture) readOutput(id model.RunID) (data []byte) {
	f.t.Helper()
	run, err := f.Run(id)
	check(f.t, err)
	check(f.t, f.ReadOutput(run, func(records io.ReaderAt) error {
		data, err = io.ReadAll(io.NewSectionReader(records, 0, 1<<30))
		return err
	}))
	return data
}

// list counts the jobs with even ids as running.
func (f *fixture) list(filter model.Filter) (ids []model.JobID) {
	f.t.Helper()
	running := map[model.JobID]bool{}
	for id := model.JobID(2); id <= f.meta.LastJob; id += 2 {
		running[id] = true
	}
	jobs, err := f.List(filter, running)
	check(f.t, err)
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

func (f *fixture) receipt(token string) []model.Admission {
	f.t.Helper()
	admissions, err := f.Receipt(token)
	check(f.t, err)
	return admissions
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func ids(ids ...model.JobID) []model.JobID { return ids }
