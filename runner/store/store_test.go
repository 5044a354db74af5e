package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

func TestAnyBytesSurvive(t *testing.T) {
	f := create(t)
	var every []byte
	for b := range 256 {
		every = append(every, byte(b))
	}
	job := f.job("a", "caf\xe9", "caf\xe8", "", string(every), strings.Repeat("x", 1<<20))
	job.Key, job.Context = "\xff", &model.Context{Payload: every, Meta: map[string]string{"\xfe": "\xfd"}}
	batch := f.finish(&model.Batch{Jobs: []model.Job{job}}, success, f.job("a"))
	f.finish(batch, success, f.job("a"))
	large := bytes.Repeat(every, 1000)
	batch.Runs[0].Output, batch.Runs[1].Output = f.saveOutput(1, every), f.saveOutput(2, large)
	f.commit(batch)
	instance := f.Instance

	expect(t, f.reopen().Jobs, []*model.Job{&job})
	expect(t, f.readOutput(1), every)
	expect(t, f.readOutput(2), large)
	expect(t, f.Instance, instance)
}

func TestAJobIsInOneStateAtATime(t *testing.T) {
	f := create(t)
	job := f.job("a")
	only := func(state model.State) {
		t.Helper()
		expect(t, f.list(model.Filter{}), ids(1))
		expect(t, f.list(model.Filter{States: []model.State{state}}), ids(1))
	}
	f.commit(&model.Batch{Jobs: []model.Job{job}}, f.finish(&model.Batch{}, failure, job))
	only(model.Failed)
	f.commit(&model.Batch{Jobs: []model.Job{job}})
	only(model.Waiting)
	f.commit(f.finish(&model.Batch{}, success, job))
	only(model.Succeeded)
	expect(t, len(f.reopen().Jobs), 0)
}

func TestUnitsComeAndGo(t *testing.T) {
	f := create(t)
	f.commit(&model.Batch{Units: []model.Unit{{ID: 1}, {ID: 2}}}, &model.Batch{Units: []model.Unit{{ID: 2, Cursor: 9}}, GoneUnits: []model.UnitID{1, 7}})
	expect(t, f.reopen().Units, []model.Unit{{ID: 2, Cursor: 9}})
}

func TestAnErasedJobTakesItsReceipt(t *testing.T) {
	f := create(t)
	job := f.job("a")
	job.Token = "t"
	f.commit(
		&model.Batch{Jobs: []model.Job{job}, Receipts: []model.Receipt{{Token: "t", Admissions: []model.Admission{{ID: 1}}}}},
		&model.Batch{Erased: ids(1, 2)})
	expect(t, f.list(model.Filter{}), nil)
	expect(t, f.receipt("t"), nil)
	expect(t, f.history.Bytes, 0)
}

func TestNoTokenFailsACommit(t *testing.T) {
	f := create(t)
	long := strings.Repeat("x", 100_000)
	answer := []model.Admission{{ID: 1, Joined: true}, {Error: model.Invalid.Errorf("no")}}
	f.commit(&model.Batch{Receipts: []model.Receipt{{Token: long + "a", Admissions: answer}, {Admissions: answer}}})
	expect(t, f.receipt(long+"a"), answer)
	expect(t, f.receipt(long+"b"), nil)
}

func TestACommitMayBeRepeated(t *testing.T) {
	f := create(t)
	job := f.job("a")
	batches := []*model.Batch{{}, {Jobs: []model.Job{job}, Meta: f.meta}, f.finish(&model.Batch{Meta: f.meta}, success, job)}
	once, err := f.Commit(batches, 0)
	check(t, err)
	twice, err := f.Commit(batches, 0)
	check(t, err)
	expect(t, twice, once)
	expect(t, f.list(model.Filter{}), ids(1))
}

func TestEndedAfterFollowsTheOrderOfEnding(t *testing.T) {
	f := create(t)
	batch := &model.Batch{}
	for id := model.RunID(300); id > 0; id-- {
		batch.Runs = append(batch.Runs, model.Run{ID: id})
	}
	f.commit(batch)
	want := model.RunID(300)
	for seq := store.Seq(0); seq < f.history.Last; {
		runs, last, err := f.EndedAfter(seq)
		check(t, err)
		for _, run := range runs {
			expect(t, run.ID, want)
			want--
		}
		seq = last
	}
	expect(t, want, 0)
}

func TestList(t *testing.T) {
	f := create(t)
	expect(t, f.list(model.Filter{Since: epoch}), nil)
	batch := &model.Batch{}
	f.finish(batch, success, f.job("scan", "caf\xe9"))
	f.finish(batch, failure, f.job("scanner", "x", "a cafe"))
	f.finish(batch, cancelled, f.job("unpack", "scan"))
	batch.Jobs = append(batch.Jobs, f.job("scan"), f.job("unpack"))
	batch.Jobs[4].Key = "cafe"
	f.finish(batch, success, f.job("unpack", strings.Repeat("-", 70_000)+"scan"))
	f.commit(batch)
	states := func(states ...model.State) model.Filter { return model.Filter{States: states} }
	for _, c := range []struct {
		filter model.Filter
		want   []model.JobID
	}{
		{model.Filter{}, ids(6, 5, 4, 3, 2, 1)},
		{model.Filter{Limit: 2}, ids(6, 5)},
		{model.Filter{Limit: 2, Before: 5}, ids(4, 3)},
		{model.Filter{Agent: "scan"}, ids(4, 1)},
		{model.Filter{Text: "scan"}, ids(6, 3)},
		{model.Filter{Text: "cafe"}, ids(5, 2)},
		{model.Filter{Text: "\xe9"}, ids(1)},
		{model.Filter{Text: "caf", Agent: "unpack"}, ids(5)},
		{model.Filter{Since: at(model.JobID(2)), Until: at(model.JobID(5))}, ids(4, 3, 2)},
		{model.Filter{Since: at(model.JobID(7))}, nil},
		{model.Filter{Until: epoch}, nil},
		{states(model.Waiting), ids(5)},
		{states(model.Running, model.Cancelled), ids(4, 3)},
		{states(model.Failed, model.Succeeded), ids(6, 2, 1)},
	} {
		if got := f.list(c.filter); model.DescribeJobs(got) != model.DescribeJobs(c.want) {
			t.Errorf("%+v lists %v, not %v", c.filter, got, c.want)
		}
	}
}

func TestTheFileGrowsInSmallStepsAndIsPrivate(t *testing.T) {
	f := create(t)
	batch := &model.Batch{}
	for range 10_000 {
		batch.Jobs = append(batch.Jobs, f.upload())
	}
	f.commit(batch)
	info, err := os.Stat(filepath.Join(f.dir, "state.db"))
	check(t, err)
	if info.Size() > 3<<20 || info.Mode().Perm() != 0o600 {
		t.Errorf("state.db has %d bytes, and mode %s", info.Size(), info.Mode())
	}
}
