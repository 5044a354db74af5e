package store_test

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

var writeSample = flag.Bool("write-sample", false, "add a sample of the current format to testdata/state")

func samplePath(version int) string {
	return fmt.Sprintf("../../testdata/state/v%d.db.gz", version)
}

// version1 is what the sample of format 1 holds. It sets every stored field, and
// must stay as it is: the file stands for the stores of users who upgrade.
func version1() *model.Batch {
	crashed := coalesce.Result{Kind: coalesce.Signaled, Waited: true, Status: syscall.WaitStatus(syscall.SIGSEGV), Unanswered: true}
	missing := coalesce.Result{Kind: coalesce.ExecFailed, Errno: coalesce.ErrnoOf(syscall.ENOENT), Detail: "/opt/scan"}
	finished := func(id model.JobID, result coalesce.Result, triggered ...model.JobID) model.Job {
		run := model.RunID(id)
		return model.Job{
			Spec: model.Spec{Agent: "scan"}, ID: id, Submitted: at(id), Run: run,
			Outcome: &model.Outcome{At: at(run), Result: result, Record: run, Triggered: triggered},
		}
	}
	return &model.Batch{
		Meta: model.Meta{LastJob: 6, LastRun: 7, Paused: []model.Scope{{Host: "north", Agent: "scan"}}, Marked: []string{"db"}, Clock: epoch},
		Jobs: []model.Job{
			finished(1, success, 5), finished(2, crashed), finished(3, missing), finished(4, cancelled),
			{Spec: model.Spec{Agent: "index"}, ID: 5, Parent: 1, Run: 6},
			{
				Spec: model.Spec{
					Agent: "scan", Args: []string{"caf\xe9", ""}, Key: "k", Host: "north", Attributes: []string{"fast"}, After: ids(1, 5),
					Context:  &model.Context{Payload: []byte{0, 255}, Meta: map[string]string{"name": "value"}},
					Priority: -3, Urgent: true, Alone: true, Hold: true,
				},
				ID: 6, Submitted: epoch + 1, UID: 1000, Token: "token", Awaits: ids(5), Run: 7, LastRun: 2,
				Joined: epoch + 2, NotBefore: epoch + 3, Failures: 1, Vanishes: 2, FalseStarts: 3,
			},
		},
		Units: []model.Unit{{
			ID: 5, Name: "runner-index-5.service", Agent: "index", Host: "north", Placement: "north\x00|\x00index", Slot: 2, Warm: true,
			Boot: "boot", Recovers: "cache", Uses: []string{"db"}, Coalesce: coalesce.ByAgent, Then: []string{"scan"},
			Retries: 4, Backoff: time.Second, Leaving: model.ForRecovery, Cursor: 123,
			Runs: []model.LiveRun{{ID: 6, Key: coalesce.Key{1, 2, 31: 3}, Selector: "north", Args: []string{"x"}, Started: epoch + 4}},
		}},
		Runs: []model.Run{
			{
				ID: 1, Agent: "scan", Host: "north", Unit: "runner-scan-1.service", Recovers: "db", Jobs: ids(1), Result: success,
				Requeued: 2, Waited: time.Minute, Started: epoch, Ended: at(model.RunID(1)),
				Usage:  model.Usage{CPU: time.Millisecond, PeakMemory: 1 << 20, Items: 9},
				Output: model.Output{Size: 3, Truncated: true, Inline: []byte("out")},
			},
			{ID: 2, Jobs: ids(2), Result: crashed, Output: model.Output{FileSize: 9000}},
			{ID: 3, Jobs: ids(3), Result: missing},
			{ID: 4, Jobs: ids(4), Result: cancelled},
		},
		Tallies: []model.Tally{{
			Agent: "scan", Submitted: 5, Collapsed: 6,
			Jobs:   [model.StateCount]uint64{model.Succeeded: 1, model.Failed: 2, model.Cancelled: 3},
			Runs:   [coalesce.KindCount]uint64{coalesce.Lost: 1, coalesce.Timeout: 2, coalesce.OOM: 3, coalesce.DependencyFailed: 4},
			Waited: model.Histogram{Buckets: [...]uint64{1, 7: 2}, Seconds: 1.5}, Ran: model.Histogram{Seconds: 2.5},
		}},
		Receipts: []model.Receipt{{
			Token: "token", Admissions: []model.Admission{{ID: 6, Run: 7, Joined: true}, {Error: model.QueueFull.Errorf("full")}},
		}},
	}
}

func saveSample(t *testing.T, batch *model.Batch) {
	f := create(t)
	_, err := f.Commit([]*model.Batch{batch}, 3)
	check(t, err)
	plain, err := os.ReadFile(filepath.Join(f.dir, "state.db"))
	check(t, err)
	file, err := os.OpenFile(samplePath(store.Version), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	check(t, err)
	packer := gzip.NewWriter(file)
	_, err = packer.Write(plain)
	check(t, err)
	check(t, packer.Close())
	check(t, file.Close())
}

func openSample(t *testing.T, version int) *fixture {
	packed, err := os.ReadFile(samplePath(version))
	check(t, err)
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	plain, err := io.ReadAll(unpacker)
	check(t, err)
	f := &fixture{t: t, dir: t.TempDir()}
	check(t, os.WriteFile(filepath.Join(f.dir, "state.db"), plain, 0o600))
	f.open()
	t.Cleanup(func() { f.Close() })
	return f
}

func TestFormat1IsReadWhole(t *testing.T) {
	want := version1()
	if *writeSample {
		saveSample(t, want)
	}
	f := openSample(t, 1)
	snapshot, history, err := f.Load()
	check(t, err)
	expect(t, snapshot, model.Snapshot{Meta: want.Meta, Jobs: []*model.Job{&want.Jobs[4], &want.Jobs[5]}, Units: want.Units, Tallies: want.Tallies})
	expect(t, [2]store.Seq{history.Journaled, history.Last}, [2]store.Seq{3, 4})
	jobs, err := f.Jobs(f.list(model.Filter{})...)
	check(t, err)
	for _, job := range want.Jobs {
		expect(t, jobs[job.ID], &job)
	}
	runs, _, err := f.EndedAfter(0)
	check(t, err)
	expect(t, runs, []*model.Run{&want.Runs[0], &want.Runs[1], &want.Runs[2], &want.Runs[3]})
	expect(t, f.receipt("token"), want.Receipts[0].Admissions)

	f.meta, f.history = snapshot.Meta, history
	f.commit(f.finish(&model.Batch{GoneUnits: []model.UnitID{5}}, success, want.Jobs[4]))
	f.prune(everything)
	expect(t, f.list(model.Filter{}), ids(6, 5))
	expect(t, len(f.reopen().Jobs), 1)
}
