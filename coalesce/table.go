package coalesce

import "slices"

// Lane names the jobs that may share a run: those with one key that ask for
// the same host and attributes.
type Lane struct {
	Key      Key
	Selector string
}

// Table holds the watershed of every lane. A cohort C passes through three
// states, and never goes back:
//
//	accumulating  new jobs join it; a lane has at most one   (Open)
//	running       closed, so that no job joins a started run (Start)
//	done          forgotten                                  (Finish, Abandon)
//
// Lanes with the zero Key are never recorded, so nothing joins or blocks them.
// The zero Table is empty, and the zero C means "no cohort".
type Table[C comparable] struct {
	accumulating map[Lane]C
	running      map[Key][]running[C]
}

type running[C comparable] struct {
	cohort         C
	selector, host string
}

// Accumulating returns the cohort that a new job of the lane joins.
func (t *Table[C]) Accumulating(lane Lane) C { return t.accumulating[lane] }

// Open makes cohort the one that new jobs of the lane join.
func (t *Table[C]) Open(lane Lane, cohort C) {
	if lane.Key == (Key{}) {
		return
	}
	if t.accumulating == nil {
		t.accumulating = map[Lane]C{}
	}
	t.accumulating[lane] = cohort
}

// Abandon forgets the lane's accumulating cohort.
func (t *Table[C]) Abandon(lane Lane) { delete(t.accumulating, lane) }

// Start closes cohort to new jobs, and records that it runs on host.
func (t *Table[C]) Start(lane Lane, host string, cohort C) {
	if lane.Key == (Key{}) {
		return
	}
	if t.accumulating[lane] == cohort {
		t.Abandon(lane)
	}
	if t.running == nil {
		t.running = map[Key][]running[C]{}
	}
	t.running[lane.Key] = append(t.running[lane.Key], running[C]{cohort, lane.Selector, host})
}

// Finish forgets a running cohort.
func (t *Table[C]) Finish(lane Lane, cohort C) {
	rest := slices.DeleteFunc(t.running[lane.Key], func(r running[C]) bool { return r.cohort == cohort })
	if len(rest) == 0 {
		delete(t.running, lane.Key)
		return
	}
	t.running[lane.Key] = rest
}

// Blocker returns the running cohort that keeps the lane from starting on
// host: the lane's own, or one of the same key on that host. With no host, it
// considers only the former.
func (t *Table[C]) Blocker(lane Lane, host string) (blocker C) {
	for _, r := range t.running[lane.Key] {
		if r.selector == lane.Selector || r.host == host {
			return r.cohort
		}
	}
	return blocker
}
