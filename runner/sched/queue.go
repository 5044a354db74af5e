package sched

import (
	"container/heap"
	"iter"
	"slices"
	"sort"
)

// queue is a heap of cohorts. A cohort is in at most one queue.
type queue struct {
	cohorts []*cohort
	byTime  bool // soonest first; else by priority, then age
}

func (q *queue) Len() int { return len(q.cohorts) }

func (q *queue) Less(i, j int) bool {
	a, b := q.cohorts[i], q.cohorts[j]
	switch {
	case q.byTime && a.readyAt != b.readyAt:
		return a.readyAt < b.readyAt
	case a.priority != b.priority:
		return a.priority > b.priority
	}
	return a.oldest < b.oldest
}

func (q *queue) Swap(i, j int) {
	q.cohorts[i], q.cohorts[j] = q.cohorts[j], q.cohorts[i]
	q.cohorts[i].position, q.cohorts[j].position = int32(i), int32(j)
}

func (q *queue) Push(item any) {
	co := item.(*cohort)
	co.queue, co.position = q, int32(len(q.cohorts))
	q.cohorts = append(q.cohorts, co)
}

func (q *queue) Pop() any {
	last := len(q.cohorts) - 1
	co := q.cohorts[last]
	q.cohorts[last], q.cohorts = nil, q.cohorts[:last]
	co.queue = nil
	return co
}

func (co *cohort) dequeue() {
	if co.queue != nil {
		heap.Remove(co.queue, int(co.position))
	}
}

// inOrder yields the cohorts, foremost first. It looks only at those that it
// yields, and at their children in the heap.
func (q *queue) inOrder() iter.Seq[*cohort] {
	return func(yield func(*cohort) bool) {
		if len(q.cohorts) == 0 || !yield(q.cohorts[0]) {
			return
		}
		var next []int // the foremost last
		for at := 0; ; {
			for child := 2*at + 1; child < min(2*at+3, len(q.cohorts)); child++ {
				place := sort.Search(len(next), func(i int) bool { return q.Less(next[i], child) })
				next = slices.Insert(next, place, child)
			}
			if len(next) == 0 {
				return
			}
			if at, next = next[len(next)-1], next[:len(next)-1]; !yield(q.cohorts[at]) {
				return
			}
		}
	}
}
