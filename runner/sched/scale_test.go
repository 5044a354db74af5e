package sched_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// rig runs a core with no store behind it.
type rig struct {
	*sched.Core
	config *config
	live   []sched.Effect
	next   int
}

func newRig(t testing.TB, text string) *rig {
	r := &rig{config: parse(t, text)}
	r.Core = sched.New(r.config, model.Snapshot{}, epoch, sched.Options{UnitName: unitName})
	return r
}

func upload(agent string, i int) model.Spec {
	return model.Spec{Agent: agent, Args: []string{fmt.Sprintf("/srv/uploads/2027/%012d.tar.gz", i)}}
}

// add submits n different jobs, to the agents in turn.
func (r *rig) add(n int) {
	for range n {
		r.next++
		r.Advance(epoch + model.Time(r.next))
		if err := r.Submit(upload(r.config.Agents[r.next%len(r.config.Agents)].Name, r.next), 0, nil).Error; err != nil {
			panic(err)
		}
	}
	r.step()
}

func (r *rig) step() {
	r.Dispatch()
	if batch := r.Flush(); batch != nil {
		r.Saved(batch)
	}
	for _, e := range r.Effects() {
		if e.Run != 0 {
			r.live = append(r.live, e)
		}
	}
}

func (r *rig) endOne() {
	e := r.live[0]
	r.live = r.live[1:]
	r.RunEnded(e.Unit, e.Run, sched.Report{Result: exited(0)})
	r.UnitGone(e.Unit, false)
	r.step()
}

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapInuse
}

func heapFor(t testing.TB, jobs int) (mebibytes float64) {
	before, r := heapInUse(), newRig(t, plain)
	r.add(jobs)
	defer runtime.KeepAlive(r)
	return float64(heapInUse()-before) / (1 << 20)
}

func TestABacklogFitsItsMemory(t *testing.T) {
	if used := heapFor(t, 100_000); used > 100 {
		t.Errorf("100,000 waiting jobs take %.0f MiB", used)
	}
}

func TestABurstGivesItsMemoryBack(t *testing.T) {
	before, r := heapInUse(), newRig(t, plain)
	for r.add(100_000); r.Unfinished() > 0; {
		r.endOne()
	}
	if after := heapInUse(); after > before+2<<20 {
		t.Errorf("%d kB are still in use", (after-before)>>10)
	}
	r.add(1)
	if len(r.live) != 1 {
		t.Error("the next job does not start")
	}
}

func BenchmarkBacklogMemory(b *testing.B) {
	for _, jobs := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(heapFor(b, jobs), "MiB")
			}
		})
	}
}

func BenchmarkDuplicates100000(b *testing.B) {
	for b.Loop() {
		r := newRig(b, plain)
		r.add(2)
		job := upload("a", 2)
		for range 100_000 {
			r.Submit(job, 0, nil)
		}
		r.step()
	}
}

// lines is a configuration of n lines, for so many agents and hosts.
func lines(n, agents, hosts, slots int) string {
	var text strings.Builder
	for host := range hosts {
		fmt.Fprintf(&text, "%%Host h%d %d\n", host, slots)
	}
	for i := range n {
		fmt.Fprintf(&text, "agent=a%d host=h%d | work\n", i%agents, i/agents%hosts)
	}
	return text.String()
}

// BenchmarkJob is the whole life of one job, at a steady depth of the queue.
func BenchmarkJob(b *testing.B) {
	const roomy = "max_queue: 2000000\n"
	for _, c := range []struct {
		name, config string
		backlog      int
	}{
		{"backlog=10", plain, 10},
		{"backlog=100000", plain, 100_000},
		{"backlog=1000000", roomy + plain, 1_000_000},
		{"live=1000", "hosts: {h: {slots: 1000}}\n" + plain, 10_000},
		{"lines=10000,agents=10000", lines(10_000, 10_000, 1, 8), 100_000},
		{"lines=10000,agents=100,hosts=100", lines(10_000, 100, 100, 10), 100_000},
		{"lines=10000,hosts=5000", lines(5000, 1, 5000, 1), 100_000},
		{"lines=10000,all at their max", lines(10_000, 1000, 1, 20_000), 100_000},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, c.config)
			r.add(c.backlog)
			for b.Loop() {
				r.endOne()
				r.add(1)
			}
		})
	}
}

func BenchmarkBacklog100000(b *testing.B) {
	r := newRig(b, plain)
	r.add(100_000)
	b.Run("status", func(b *testing.B) {
		for b.Loop() {
			r.Status(true)
		}
	})
	b.Run("reload", func(b *testing.B) {
		for b.Loop() {
			r.Reload(r.config)
		}
	})
}
