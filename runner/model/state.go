package model

import (
	"slices"
	"time"

	"example.org/unit-runner/coalesce"
)

// Meta is the scheduler's state apart from jobs and units.
type Meta struct {
	LastJob JobID   `cbor:"1,keyasint,omitempty"`
	LastRun RunID   `cbor:"2,keyasint,omitempty"`
	Paused  []Scope `cbor:"3,keyasint,omitempty"`
	// Marked lists the resources that need recovery.
	Marked []string `cbor:"4,keyasint,omitempty"`
	// Clock is the time of the save, to tell whether the clock has been set back since.
	Clock Time `cbor:"5,keyasint,omitempty"`
}

// Scope is a host, an agent, or, with neither, everything.
type Scope struct {
	Host  string `cbor:"1,keyasint,omitempty" json:"host,omitempty"`
	Agent string `cbor:"2,keyasint,omitempty" json:"agent,omitempty"`
}

// Covers reports whether the scope includes agent on host.
func (s Scope) Covers(agent, host string) bool {
	return (s.Agent == "" || s.Agent == agent) && (s.Host == "" || s.Host == host)
}

func (s Scope) String() string {
	switch {
	case s.Agent != "" && s.Host != "":
		return "agent " + s.Agent + " on host " + s.Host
	case s.Agent != "":
		return "agent " + s.Agent
	case s.Host != "":
		return "host " + s.Host
	}
	return "everything"
}

// Tally counts what an agent has done. Pruning does not reduce it.
type Tally struct {
	Agent     string `cbor:"1,keyasint"`
	Submitted uint64 `cbor:"2,keyasint,omitempty"`
	// Collapsed counts the runs saved: a finished cohort of n jobs adds n-1.
	Collapsed uint64 `cbor:"3,keyasint,omitempty"`
	// Jobs counts finished jobs by state, and Runs counts runs by kind of result.
	Jobs   [StateCount]uint64         `cbor:"4,keyasint"`
	Runs   [coalesce.KindCount]uint64 `cbor:"5,keyasint"`
	Waited Histogram                  `cbor:"6,keyasint"`
	Ran    Histogram                  `cbor:"7,keyasint"`
}

// HistogramBounds are the upper bounds of all buckets of a Histogram but the last.
var HistogramBounds = [...]time.Duration{
	10 * time.Millisecond, 100 * time.Millisecond, time.Second, 10 * time.Second, time.Minute, 10 * time.Minute, time.Hour,
}

// Histogram counts durations. Its buckets are not cumulative.
type Histogram struct {
	Buckets [len(HistogramBounds) + 1]uint64 `cbor:"1,keyasint"`
	Seconds float64                          `cbor:"2,keyasint,omitempty"`
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	bucket, _ := slices.BinarySearch(HistogramBounds[:], d)
	h.Buckets[bucket]++
	h.Seconds += max(d, 0).Seconds()
}

// Snapshot is what a scheduler starts from.
type Snapshot struct {
	Meta    Meta
	Jobs    []*Job // unfinished, by id
	Units   []Unit
	Tallies []Tally
}

// Batch is a set of changes that is saved whole or not at all.
type Batch struct {
	// Epoch numbers the batches of one scheduler, from 1.
	Epoch     uint64
	Meta      Meta
	Jobs      []Job
	Erased    []JobID
	Units     []Unit
	GoneUnits []UnitID
	Runs      []Run // in the order that they ended
	Tallies   []Tally
	Receipts  []Receipt
	// Notices are for the journal, once the batch is saved.
	Notices []Notice
}

// Event is what a journal entry reports.
type Event uint8

// The events.
const (
	EventQueued Event = iota
	EventJoined
	EventStarted
	EventFinished
	EventRecovered
)

func (e Event) String() string {
	return [...]string{"queued", "joined", "started", "finished", "recovered"}[e]
}

// Notice is an event other than EventFinished, which a Run reports.
type Notice struct {
	Event             Event
	Agent, Host, Unit string
	Run               RunID
	Jobs              []JobID
	Text              string // for EventRecovered
}
