package pgqueue

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// listed is how many ready rows of a kind one scan remembers.
	listed = 10_000
	// A scan reads every waiting row. The next waits so many times as long as it
	// took: after a notification, and when only polling.
	scanRest, pollRest = 4, 50
	// Once a scan takes longer than slowScan, up to fewRows new rows do not wait for one.
	slowScan = 5 * time.Millisecond
	fewRows  = 1000
	// followCredit is the rest that follow may skip, so that one slow answer delays no row.
	followCredit = time.Second
)

// kind is rows that compete for the same room.
type kind struct {
	agent   string
	fansOut bool
}

// candidate is a row that was ready when it was last seen.
type candidate struct {
	kind
	id       rowID
	priority int32
}

func (c candidate) compare(other candidate) int {
	return cmp.Or(cmp.Compare(other.priority, c.priority), cmp.Compare(c.id, other.id))
}

// readyRows remembers candidates between scans, so that the cost of a claim does
// not grow with the queue. A claim checks its rows again.
type readyRows struct {
	lists map[kind][]candidate // best first; none is empty
	cut   map[kind]bool        // the scan left some out
	// stale is set when rows may be ready that are not listed.
	stale              bool
	nextScan, nextPoll time.Time
	notified           bool // since the last glance
	slow               bool
	highest            rowID   // as of the last scan
	written            []rowID // since the last follow
	nextFollow         time.Time
	since              map[kind]time.Time // when each list began
}

func (r *readyRows) notify() { r.stale, r.notified = true, true }

// due returns when to scan next.
func (r *readyRows) due() time.Time {
	if r.stale {
		return r.nextScan
	}
	return r.nextPoll
}

// wake returns when to scan or follow next.
func (r *readyRows) wake() time.Time {
	if len(r.written) > 0 && r.nextFollow.Before(r.due()) {
		return r.nextFollow
	}
	return r.due()
}

// age brings since up to date.
func (r *readyRows) age() {
	maps.DeleteFunc(r.since, func(k kind, _ time.Time) bool { return r.lists[k] == nil })
	for k := range r.lists {
		r.since[k] = cmp.Or(r.since[k], time.Now())
	}
}

func (r *readyRows) scan(s *session, types []string) error {
	start := time.Now()
	r.stale, r.notified = false, false
	highest, err := query(s, pgx.RowTo[rowID], highestSQL)
	if err != nil {
		return err
	}
	found, err := query(s, readCandidate, scanSQL, types, listed)
	if err != nil {
		return err
	}
	r.lists, r.cut = map[kind][]candidate{}, map[kind]bool{}
	for _, c := range found {
		r.lists[c.kind] = append(r.lists[c.kind], c)
		r.cut[c.kind] = len(r.lists[c.kind]) == listed
	}
	took := time.Since(start)
	r.highest, r.slow = highest[0], took > slowScan
	r.nextScan, r.nextPoll = time.Now().Add(scanRest*took), time.Now().Add(max(pollRest*took, tick))
	return nil
}

// follow adds the rows that became ready when others were written. It reads all
// the prerequisites of their dependants, so it rests as a scan does.
func (r *readyRows) follow(s *session, types []string) error {
	start := time.Now()
	if len(r.written) == 0 || start.Before(r.nextFollow) {
		return nil
	}
	found, err := query(s, readCandidate, followSQL, types, r.written)
	if err != nil {
		return err
	}
	r.merge(found)
	credit := min(start.Sub(r.nextFollow), followCredit)
	r.written, r.nextFollow = nil, time.Now().Add(scanRest*time.Since(start)-credit)
	return nil
}

// glance adds the rows that are newer than the last scan, where another would be
// slow, and reports whether there were any.
func (r *readyRows) glance(s *session, types []string) (added bool, err error) {
	if !r.slow || !r.notified {
		return false, nil
	}
	r.notified = false
	found, err := query(s, readCandidate, newerSQL, types, r.highest, fewRows)
	if len(found) == fewRows { // the best may be among the rest
		return false, err
	}
	r.merge(found)
	return len(found) > 0, err
}

func (r *readyRows) merge(found []candidate) {
	slices.SortFunc(found, candidate.compare)
	for _, c := range found {
		if at, known := slices.BinarySearchFunc(r.lists[c.kind], c, candidate.compare); !known {
			r.lists[c.kind] = slices.Insert(r.lists[c.kind], at, c)
		}
	}
}

// take removes the best candidates, one by one, for as long as admit accepts any.
// A kind that it refuses once is passed over.
func (r *readyRows) take(admit func(candidate) bool) {
	for refused := map[kind]bool{}; ; {
		var best *candidate
		for k, list := range r.lists {
			if !refused[k] && (best == nil || list[0].compare(*best) < 0) {
				best = &list[0]
			}
		}
		if best == nil {
			return
		}
		switch k := best.kind; {
		case !admit(*best):
			refused[k] = true
		case len(r.lists[k]) > 1:
			r.lists[k] = r.lists[k][1:]
		default:
			delete(r.lists, k)
			delete(r.since, k)
			r.stale = r.stale || r.cut[k]
		}
	}
}
