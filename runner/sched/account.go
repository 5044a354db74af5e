package sched

import (
	"container/heap"

	"example.org/unit-runner/runner/model"
)

// account is what the core counts for an agent name, configured or not.
type account struct {
	model.Tally
	waiting backlog
	running int
	changed bool
}

func (c *Core) account(agent string) *account {
	a := c.accounts[agent]
	if a == nil {
		a = &account{Tally: model.Tally{Agent: agent}}
		c.accounts[agent] = a
	}
	return a
}

// start counts a waiting job as running.
func (a *account) start(j *job) {
	heap.Remove(&a.waiting, int(j.place))
	a.running++
}

// requeue counts a running job as waiting.
func (a *account) requeue(j *job) {
	heap.Push(&a.waiting, j)
	a.running--
}

// backlog is a heap of waiting jobs, the first submitted on top.
type backlog []*job

func (b backlog) Len() int           { return len(b) }
func (b backlog) Less(i, j int) bool { return b[i].Submitted < b[j].Submitted }

func (b backlog) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].place, b[j].place = int32(i), int32(j)
}

func (b *backlog) Push(item any) {
	j := item.(*job)
	j.place, *b = int32(len(*b)), append(*b, j)
}

func (b *backlog) Pop() any {
	last := len(*b) - 1
	j := (*b)[last]
	j.place, (*b)[last], *b = -1, nil, (*b)[:last]
	return j
}
