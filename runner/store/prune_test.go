package store_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

var everything = store.Retention{Before: math.MaxInt64, MaxBytes: math.MaxInt64}

// prune makes one whole pass.
func (f *fixture) prune(keep store.Retention) (pruned store.Pruned) {
	f.t.Helper()
	if keep.Awaited = noJob; keep.Protected == nil {
		keep.Protected = noJob
	}
	for more := true; more; more = pruned.Resume != 0 {
		var err error
		pruned, err = f.Prune(pruned.Resume, keep)
		check(f.t, err)
	}
	f.history = pruned.History
	return pruned
}

func (f *fixture) outputs() (names []string) {
	files, err := os.ReadDir(filepath.Join(f.dir, "output"))
	check(f.t, err)
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}

// withHistory has three finished jobs, each with a receipt and 100 kB of output.
func withHistory(t *testing.T) *fixture {
	f := create(t)
	for _, token := range []string{"1", "2", "3"} {
		job := f.job("a")
		job.Token = token
		batch := f.finish(&model.Batch{Receipts: []model.Receipt{{Token: token, Admissions: []model.Admission{{ID: job.ID}}}}}, success, job)
		batch.Runs[0].Output = f.saveOutput(f.meta.LastRun, make([]byte, 100_000))
		f.commit(batch)
	}
	f.commit()
	return f
}

func (f *fixture) expectEmpty() {
	f.t.Helper()
	expect(f.t, f.list(model.Filter{}), nil)
	expect(f.t, f.outputs(), nil)
	expect(f.t, f.history.Bytes, 0)
}

func TestPruneByAge(t *testing.T) {
	f := withHistory(t)
	second := at(model.RunID(2))
	expect(t, f.prune(store.Retention{Before: second, MaxBytes: math.MaxInt64}).Oldest, second)
	expect(t, f.list(model.Filter{}), ids(3, 2))
	expect(t, f.outputs(), []string{"2", "3"})
	expect(t, len(f.receipt("1"))+len(f.receipt("2")), 1)
	expect(t, f.prune(everything).Oldest, 0)
	f.expectEmpty()
	expect(t, f.reopen().Meta.LastJob, 3)
}

func TestPruneBySize(t *testing.T) {
	f := withHistory(t)
	f.prune(store.Retention{MaxBytes: 150_000})
	expect(t, f.list(model.Filter{}), ids(3))
}

func noJob(*model.Job) bool { return false }

func TestPruneSparesWhatIsNeeded(t *testing.T) {
	f := withHistory(t)
	held := f.job("a")
	held.Hold = true
	cohort := f.finish(&model.Batch{}, failure, held, f.job("a"))
	f.commit(cohort)
	f.commit(f.finish(&model.Batch{}, success, f.job("not yet in the journal")))

	keep := everything
	keep.Seen = new(store.Seq(0))
	f.prune(keep)
	expect(t, f.list(model.Filter{}), ids(6, 5, 4, 3, 2, 1))
	keep.Seen, keep.Protected = nil, func(job *model.Job) bool { return job.ID == 2 }
	f.prune(keep)
	expect(t, f.list(model.Filter{}), ids(6, 5, 4, 2))
	expect(t, len(f.readOutput(2)), 100_000)

	released := cohort.Jobs[0]
	released.Hold = false
	f.commit(&model.Batch{Jobs: []model.Job{released}})
	f.prune(everything)
	f.expectEmpty()
}

func TestPruneKeepsTheLastAttemptOfAWaitingJob(t *testing.T) {
	f := create(t)
	job := f.job("a")
	f.commit(f.finish(&model.Batch{}, failure, job))
	job.LastRun = 1
	f.commit(&model.Batch{Jobs: []model.Job{job}})
	f.prune(everything)
	if run, err := f.Run(1); run == nil {
		t.Fatalf("the attempt is gone (%v)", err)
	}
	f.commit(f.finish(&model.Batch{}, success, job))
	f.commit()
	f.prune(everything)
	f.expectEmpty()
}

func TestALongPruneComesInParts(t *testing.T) {
	f := create(t)
	batch := &model.Batch{}
	for range 10_000 {
		f.finish(batch, success, f.upload())
	}
	f.commit(batch)
	f.commit()
	pruned, err := f.Prune(0, store.Retention{Awaited: noJob, Protected: noJob})
	if err != nil || pruned.Resume == 0 {
		t.Fatalf("%+v, %v", pruned, err)
	}
	f.prune(everything)
	f.expectEmpty()
}

func TestLoadSweepsUpAfterACrash(t *testing.T) {
	f := withHistory(t)
	f.saveOutput(4, make([]byte, 100_000))
	draft := filepath.Join(f.dir, "state.db.draft-X")
	check(t, os.WriteFile(draft, nil, 0o600))
	f.reopen()
	expect(t, f.outputs(), []string{"1", "2", "3"})
	if _, err := os.Stat(draft); err == nil {
		t.Error("the draft is left")
	}
}
