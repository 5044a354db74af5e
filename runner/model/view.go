package model

import (
	"fmt"
	"strings"
)

// JobView is a job with what is known about it now.
type JobView struct {
	Job   Job   `cbor:"1,keyasint"`
	State State `cbor:"2,keyasint,omitempty"`
	// Reason says why a waiting job waits.
	Reason string `cbor:"3,keyasint,omitempty"`

	// Of its cohort or its run, as far as it has one.
	CohortSize int    `cbor:"4,keyasint,omitempty"`
	Unit       string `cbor:"5,keyasint,omitempty"`
	RunsOn     string `cbor:"6,keyasint,omitempty"`
	Started    Time   `cbor:"7,keyasint,omitempty"`
	Usage      Usage  `cbor:"8,keyasint,omitempty"`
	OutputSize int64  `cbor:"9,keyasint,omitempty"`
	Truncated  bool   `cbor:"10,keyasint,omitempty"`
}

// Status summarises a scheduler. Waiting and Running count jobs.
type Status struct {
	Now       Time             `cbor:"1,keyasint,omitempty"`
	Waiting   int              `cbor:"2,keyasint,omitempty"`
	Running   int              `cbor:"3,keyasint,omitempty"`
	Paused    []Scope          `cbor:"4,keyasint,omitempty"`
	Hosts     []HostStatus     `cbor:"5,keyasint,omitempty"`
	Agents    []AgentStatus    `cbor:"6,keyasint,omitempty"`
	Resources []ResourceStatus `cbor:"7,keyasint,omitempty"` // those that need recovery
	Launcher  string           `cbor:"8,keyasint,omitempty"`
	// Trouble says why new jobs are refused, if they are.
	Trouble string `cbor:"9,keyasint,omitempty"`
}

// HostStatus counts a host's slots. Used includes Idle, the warm units without work.
type HostStatus struct {
	Name   string `cbor:"1,keyasint" json:"name"`
	Slots  int    `cbor:"2,keyasint" json:"slots"`
	Urgent int    `cbor:"3,keyasint" json:"urgent"`
	Used   int    `cbor:"4,keyasint" json:"used"`
	Idle   int    `cbor:"5,keyasint" json:"idle"`
}

// AgentStatus counts an agent's jobs.
type AgentStatus struct {
	Tally Tally `cbor:"1,keyasint"`
	// Configured is false for an agent that a reload removed while it had jobs.
	Configured    bool `cbor:"2,keyasint,omitempty"`
	Waiting       int  `cbor:"3,keyasint,omitempty"`
	Running       int  `cbor:"4,keyasint,omitempty"`
	LiveRuns      int  `cbor:"5,keyasint,omitempty"`
	OldestWaiting Time `cbor:"6,keyasint,omitempty"`
}

// ResourceStatus says how far a resource's recovery has come.
type ResourceStatus struct {
	Name  string `cbor:"1,keyasint" json:"name"`
	State string `cbor:"2,keyasint" json:"state"`
}

// DescribeJobs names jobs for a sentence: "job 7", or "jobs 7, 9-12". A long
// list is cut short.
func DescribeJobs(ids []JobID) string {
	const maxRanges = 6
	switch len(ids) {
	case 0:
		return "no job"
	case 1:
		return fmt.Sprintf("job %d", ids[0])
	}
	var ranges []string
	for len(ids) > 0 && len(ranges) < maxRanges {
		n := 1
		for n < len(ids) && ids[n] == ids[n-1]+1 {
			n++
		}
		text := fmt.Sprint(ids[0])
		if n > 1 {
			text += fmt.Sprint("-", ids[n-1])
		}
		ranges, ids = append(ranges, text), ids[n:]
	}
	text := "jobs " + strings.Join(ranges, ", ")
	if len(ids) > 0 {
		text += fmt.Sprintf(" and %d more", len(ids))
	}
	return text
}

// Filter selects jobs. A zero field selects all.
type Filter struct {
	Agent  string  `cbor:"1,keyasint,omitempty"`
	States []State `cbor:"2,keyasint,omitempty"`
	// Since and Until bound the time of submission.
	Since Time `cbor:"3,keyasint,omitempty"`
	Until Time `cbor:"4,keyasint,omitempty"`
	// Text must occur in an argument or in the key.
	Text string `cbor:"5,keyasint,omitempty"`
	// Before selects lower ids, to continue a listing.
	Before JobID `cbor:"6,keyasint,omitempty"`
	Limit  int   `cbor:"7,keyasint,omitempty"`
}
