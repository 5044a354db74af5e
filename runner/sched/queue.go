package sched

import "container/heap"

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

// first returns the foremost cohort that is not blocked. It looks only at the
// blocked cohorts ahead of that one, and at their children in the heap.
func (q *queue) first(blocked func(*cohort) bool) *cohort {
	var search func(i int) int
	search = func(i int) int {
		if i >= len(q.cohorts) {
			return -1
		}
		if !blocked(q.cohorts[i]) {
			return i
		}
		left, right := search(2*i+1), search(2*i+2)
		if left < 0 || right >= 0 && q.Less(right, left) {
			return right
		}
		return left
	}
	if i := search(0); i >= 0 {
		return q.cohorts[i]
	}
	return nil
}
