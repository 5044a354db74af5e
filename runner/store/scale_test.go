package store_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// BenchmarkCommit saves each job twice: when it is accepted, and with its run.
func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{1, 100, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := create(b)
			var waiting []model.Job
			for b.Loop() {
				batch := &model.Batch{}
				for _, job := range waiting {
					f.finish(batch, success, job)
				}
				waiting = waiting[:0]
				for range size {
					waiting = append(waiting, f.upload())
				}
				batch.Jobs = append(batch.Jobs, waiting...)
				f.commit(batch)
			}
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "jobs/s")
		})
	}
}

func BenchmarkReceipts100000(b *testing.B) {
	for b.Loop() {
		batch := &model.Batch{}
		for range 100_000 {
			batch.Receipts = append(batch.Receipts, model.Receipt{Token: rand.Text(), Admissions: []model.Admission{{ID: 1}}})
		}
		create(b).commit(batch)
	}
}

func BenchmarkRestart100000(b *testing.B) {
	f := create(b)
	batch := &model.Batch{}
	for range 100_000 {
		batch.Jobs = append(batch.Jobs, f.upload())
	}
	f.commit(batch)
	config, err := agentconf.Parse([]agentconf.File{{Name: "a.yaml", Data: []byte("agents: {unpack: {command: x}}")}}, agentconf.Options{})
	check(b, err)
	for b.Loop() {
		expect(b, sched.New(config, f.reopen(), epoch, sched.Options{}).Unfinished(), 100_000)
	}
}

func BenchmarkHistory1000000(b *testing.B) {
	f := create(b)
	for range 100 {
		batch := &model.Batch{}
		for range 10_000 {
			f.finish(batch, success, f.upload())
		}
		f.commit(batch)
	}
	for _, c := range []struct {
		name   string
		filter model.Filter
		found  int
	}{
		{"newest", model.Filter{}, 50},
		{"failed", model.Filter{States: []model.State{model.Failed}}, 0},
		{"until", model.Filter{Until: at(model.JobID(1000))}, 50},
		{"another agent", model.Filter{Agent: "pack"}, 0},
		{"argument", model.Filter{Text: "000000000007.tar"}, 1},
		{"argument that is the agent's name", model.Filter{Text: "unpack"}, 0},
	} {
		b.Run("list/"+c.name, func(b *testing.B) {
			for c.filter.Limit = 50; b.Loop(); {
				expect(b, len(f.list(c.filter)), c.found)
			}
		})
	}
	b.Run("job and run", func(b *testing.B) {
		for id := model.JobID(1); b.Loop(); id = id*7%999_983 + 1 {
			jobs, err := f.Jobs(id)
			check(b, err)
			_, err = f.Run(jobs[id].Run)
			check(b, err)
		}
	})
	small := func(b *testing.B) {
		for b.Loop() {
			f.commit(&model.Batch{Jobs: []model.Job{f.upload()}})
		}
	}
	b.Run("commit", small)
	f.prune(everything)
	b.Run("commit after pruning", small)
}
