package api

import (
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.org/unit-runner/runner/model"
)

// Method is a call, with the types of its request and its replies.
type Method[Request, Reply any] Tag

// The methods. The client package says what each does.
const (
	Submit  = Method[[]Order, []model.Admission](1)
	Wait    = Method[WaitRequest, []Finished](2)
	Watch   = Method[WatchRequest, WatchReply](3)
	Logs    = Method[LogsRequest, LogsReply](4)
	Show    = Method[[]model.JobID, []model.JobView](5)
	List    = Method[model.Filter, []model.JobView](6)
	Run     = Method[model.RunID, *model.Run](7)
	Status  = Method[StatusRequest, model.Status](8)
	Cancel  = Method[CancelRequest, []model.Admission](9)
	Retry   = Method[[]model.JobID, []model.Admission](10)
	Release = Method[[]model.JobID, None](11)
	Signal  = Method[SignalRequest, None](12)
	Pause   = Method[model.Scope, None](13)
	Resume  = Method[model.Scope, None](14)
	Drain   = Method[model.Scope, None](15)
	Reload  = Method[None, []string](16)
	Load    = Method[model.JobID, LoadReply](17)
	Attend  = Method[model.Waiter, None](18)
)

// None is an empty request or reply.
type None struct{}

// MaxToken is the largest TokenSize.
const MaxToken = 512

// LineToken is the token of one line in a batch.
func LineToken(token string, line int) string { return token + "#" + strconv.Itoa(line) }

// TokenSize is the length of a token, without what LineToken adds.
func TokenSize(token string) int {
	if at := strings.LastIndexByte(token, '#'); at >= 0 {
		if line, err := strconv.Atoi(token[at+1:]); err == nil && LineToken(token[:at], line) == token {
			return at
		}
	}
	return len(token)
}

// MaxListed is the most jobs in one reply to List.
const MaxListed = 1000

// Order is jobs that are submitted under one token. An order whose token is
// known gets the answer that it got before.
type Order struct {
	Token string       `cbor:"1,keyasint,omitempty"`
	Specs []model.Spec `cbor:"2,keyasint"`
}

// WaitRequest asks to be told as each of some jobs finishes.
type WaitRequest struct {
	Jobs []model.JobID `cbor:"1,keyasint"`
	// Chain includes the jobs that they trigger through then.
	Chain bool `cbor:"2,keyasint,omitempty"`
}

// Finished tells of jobs that share an outcome.
type Finished struct {
	Jobs []model.JobID `cbor:"1,keyasint"`
	// Outcome is nil for jobs that do not exist.
	Outcome *model.Outcome `cbor:"2,keyasint,omitempty"`
}

// Cursor is a place in the order in which runs ended. Zero is the beginning.
type Cursor uint64

// WatchRequest asks for runs as they end.
type WatchRequest struct {
	// After is where to start; nil means now.
	After *Cursor `cbor:"1,keyasint,omitempty"`
	// UntilIdle ends the call once no job waits or runs.
	UntilIdle bool `cbor:"2,keyasint,omitempty"`
	// Output includes small outputs, and keeps runs from being pruned until the
	// client has dealt with them.
	Output bool `cbor:"3,keyasint,omitempty"`
}

// WatchReply is some runs, and the place after them.
type WatchReply struct {
	Runs   []*model.Run `cbor:"1,keyasint,omitempty"`
	Cursor Cursor       `cbor:"2,keyasint,omitempty"`
}

// Position is a number of bytes into a run's output, both streams counted.
type Position struct {
	Run    model.RunID `cbor:"1,keyasint,omitempty"`
	Offset int64       `cbor:"2,keyasint,omitempty"`
}

// LogsRequest asks for a job's output or, with no Job, for that of From.Run.
type LogsRequest struct {
	Job  model.JobID `cbor:"1,keyasint,omitempty"`
	From Position    `cbor:"2,keyasint,omitempty"`
	// Follow goes on, through any retries, until the job has finished and a
	// run that it was the last to leave has ended.
	Follow bool `cbor:"3,keyasint,omitempty"`
	// FromFirst starts at the job's first attempt, and not at its latest, if From names none.
	FromFirst bool `cbor:"4,keyasint,omitempty"`
}

// LogsReply is a piece of output, which may be empty. The last reply has none.
type LogsReply struct {
	Next   Position `cbor:"1,keyasint,omitempty"`
	Stderr bool     `cbor:"2,keyasint,omitempty"`
	Data   []byte   `cbor:"3,keyasint,omitempty"`
	// Truncated, in the last reply, says that output past max_output was dropped.
	Truncated bool `cbor:"4,keyasint,omitempty"`
}

// StatusRequest asks for a summary.
type StatusRequest struct {
	// Ages includes each agent's oldest waiting job.
	Ages bool `cbor:"1,keyasint,omitempty"`
}

// CancelRequest withdraws jobs. A run that is left without members gets Signal,
// and SIGKILL after Grace; zero values mean SIGTERM and the agent's own grace.
type CancelRequest struct {
	Jobs   []model.JobID  `cbor:"1,keyasint"`
	Signal syscall.Signal `cbor:"2,keyasint,omitempty"`
	Grace  time.Duration  `cbor:"3,keyasint,omitempty"`
}

// SignalRequest signals the command of a job that is its run's only member.
type SignalRequest struct {
	Job    model.JobID    `cbor:"1,keyasint"`
	Signal syscall.Signal `cbor:"2,keyasint"`
}

// LoadReply is what the processes of a live run use, without its supervisor.
type LoadReply struct {
	Unit model.UnitID `cbor:"1,keyasint,omitempty"`
	At   model.Time   `cbor:"2,keyasint,omitempty"`
	// User and System count from the start of the unit.
	User     time.Duration `cbor:"3,keyasint,omitempty"`
	System   time.Duration `cbor:"4,keyasint,omitempty"`
	Resident int64         `cbor:"5,keyasint,omitempty"`
}
