// Package model holds the records that the scheduler keeps, the store saves
// and the socket carries. Field numbers and enumerations are a stored format:
// add to them, and never reuse a number.
package model

import (
	"slices"
	"time"

	"example.org/unit-runner/coalesce"
)

// JobID names a job. It is never reused.
type JobID uint64

// RunID names a cohort, and the run that answers it.
type RunID uint64

// Time is nanoseconds since 1970. The zero Time means "never".
type Time int64

// Now reads the clock.
func Now() Time { return Time(time.Now().UnixNano()) }

// Add returns t moved by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Std converts t for the standard library.
func (t Time) Std() time.Time { return time.Unix(0, int64(t)) }

// MaxJobSize is the most bytes that one job may hold.
const MaxJobSize = 1 << 20

// Waiter names a client that submits jobs, and will ask for their results later.
type Waiter uint64

// Spec is what a submitter asks for.
type Spec struct {
	// Agent may be empty if Attributes or Host pick one out.
	Agent string   `cbor:"1,keyasint,omitempty"`
	Args  []string `cbor:"2,keyasint,omitempty"`
	// Key replaces the arguments in deciding what is a duplicate.
	Key        string   `cbor:"3,keyasint,omitempty"`
	Host       string   `cbor:"4,keyasint,omitempty"`
	Attributes []string `cbor:"5,keyasint,omitempty"`
	// After lists jobs that must succeed first.
	After    []JobID  `cbor:"6,keyasint,omitempty"`
	Context  *Context `cbor:"7,keyasint,omitempty"`
	Priority int32    `cbor:"8,keyasint,omitempty"`
	Urgent   bool     `cbor:"9,keyasint,omitempty"`
	// Alone gives the job a run of its own, as coalesce: none does. A daemon takes
	// it only from its own process, which is how the rows of a queue arrive.
	Alone bool `cbor:"10,keyasint,omitempty"`
	// Hold keeps the job and its output from being pruned until it is released.
	Hold bool `cbor:"11,keyasint,omitempty"`
	// Waiter keeps them from being pruned while a client attends under this number.
	Waiter Waiter `cbor:"12,keyasint,omitempty"`
}

// Context is data for a job's line in RUNNER_TRIGGERS. It counts as arguments
// do in deciding what is a duplicate.
type Context struct {
	Payload []byte            `cbor:"1,keyasint,omitempty"`
	Meta    map[string]string `cbor:"2,keyasint,omitempty"`
}

// Size is what the job counts against MaxJobSize.
func (s *Spec) Size() int {
	size := len(s.Agent) + len(s.Key) + len(s.Host) + 8*len(s.After)
	for _, words := range [][]string{s.Args, s.Attributes} {
		for _, word := range words {
			size += len(word) + 1
		}
	}
	if s.Context != nil {
		size += len(s.Context.Payload)
		for name, value := range s.Context.Meta {
			size += len(name) + len(value) + 2
		}
	}
	return size
}

// Job is one accepted trigger.
type Job struct {
	Spec
	ID        JobID  `cbor:"32,keyasint"`
	Submitted Time   `cbor:"33,keyasint,omitempty"`
	UID       uint32 `cbor:"34,keyasint,omitempty"`
	// Parent is the run whose then submitted this job.
	Parent RunID `cbor:"35,keyasint,omitempty"`
	// Token names the Receipt that is pruned with this job.
	Token string `cbor:"36,keyasint,omitempty"`
	// Awaits is the part of After that has not finished.
	Awaits []JobID `cbor:"37,keyasint,omitempty"`
	// Run is the job's cohort, or the run that it finished in. LastRun is the
	// attempt before that, and Earlier has the rest, oldest first.
	Run       RunID   `cbor:"38,keyasint,omitempty"`
	LastRun   RunID   `cbor:"39,keyasint,omitempty"`
	Earlier   []RunID `cbor:"47,keyasint,omitempty"`
	Joined    Time    `cbor:"40,keyasint,omitempty"`
	NotBefore Time    `cbor:"41,keyasint,omitempty"`

	Failures    uint32 `cbor:"42,keyasint,omitempty"`
	Vanishes    uint8  `cbor:"43,keyasint,omitempty"`
	FalseStarts uint8  `cbor:"44,keyasint,omitempty"`
	// Retried is set once a user has queued the finished job again.
	Retried bool `cbor:"46,keyasint,omitempty"`

	// Outcome is nil until the job has finished.
	Outcome *Outcome `cbor:"45,keyasint,omitempty"`
}

// PastRuns returns the attempts before Run, oldest first.
func (j *Job) PastRuns() []RunID {
	if j.LastRun == 0 {
		return nil
	}
	return append(slices.Clip(j.Earlier), j.LastRun)
}

// AddPastRun records an attempt that is over, unless it is known.
func (j *Job) AddPastRun(run RunID) {
	if run != 0 && run != j.LastRun {
		j.Earlier, j.LastRun = j.PastRuns(), run
	}
}

// Outcome is how a job finished. The members of a cohort share one.
type Outcome struct {
	At     Time            `cbor:"1,keyasint,omitempty"`
	Result coalesce.Result `cbor:"2,keyasint"`
	// Record is the Run that reports this outcome, and is pruned with the job.
	Record    RunID   `cbor:"3,keyasint,omitempty"`
	Triggered []JobID `cbor:"4,keyasint,omitempty"`
}

// State is where a job is in its life.
type State uint8

// The states.
const (
	Waiting State = iota
	Running
	Succeeded
	Failed
	Cancelled

	StateCount = iota
)

func (s State) String() string {
	return [...]string{"waiting", "running", "succeeded", "failed", "cancelled"}[s]
}

// State returns the final state that the outcome gives a job.
func (o *Outcome) State() State {
	switch {
	case o.Result.Success():
		return Succeeded
	case o.Result.Kind == coalesce.Cancelled:
		return Cancelled
	default:
		return Failed
	}
}

// Admission is the answer to one submitted job: an ID or an Error.
type Admission struct {
	ID JobID `cbor:"1,keyasint,omitempty"`
	// Run is provisional: a job that is retried or requeued moves to another.
	Run    RunID  `cbor:"2,keyasint,omitempty"`
	Joined bool   `cbor:"3,keyasint,omitempty"`
	Error  *Error `cbor:"4,keyasint,omitempty"`
}

// Receipt is the saved answer to a submit, for when it is sent again.
type Receipt struct {
	Token      string
	Admissions []Admission
}
