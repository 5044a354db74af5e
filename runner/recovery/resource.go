// Package recovery keeps the users of a shared resource off it after one of
// them dies, until a recover command has run once, alone, and succeeded.
//
// Resource makes the decisions. The daemon feeds it from its units, and Guard
// from a directory of lock files.
package recovery

import (
	"time"

	"example.org/unit-runner/coalesce"
)

// Resource is what is known about one shared resource.
type Resource struct {
	Marked     bool // a user died, and no recovery has succeeded since
	Users      int  // users with any process alive
	Recovering bool // the recover command has any process alive
}

// Step is what must happen next.
type Step uint8

// The steps.
const (
	Admit     Step = iota // users may enter
	StopUsers             // stop the users, and admit none
	Recover               // run the recover command
	Wait                  // for the recover command
)

// Next returns the step that the resource's state calls for.
func (r Resource) Next() Step {
	switch {
	case r.Recovering:
		return Wait
	case !r.Marked:
		return Admit
	case r.Users > 0:
		return StopUsers
	default:
		return Recover
	}
}

// Unclean reports whether a user that ended so may have left the resource
// damaged: it vanished, or died of a signal.
func Unclean(result coalesce.Result) bool {
	_, signaled := result.Signal()
	return signaled || result.Kind == coalesce.Lost
}

// DefaultBackoff is the wait after the first failure of a recover command.
const DefaultBackoff = time.Second

// MaxBackoff bounds the wait between recover commands.
const MaxBackoff = 5 * time.Minute

// Backoff returns the wait after so many failures in a row: first, doubling up
// to limit.
func Backoff(first, limit time.Duration, failures int) time.Duration {
	wait := first
	for ; failures > 1 && 0 < wait && wait < limit; failures-- {
		wait = min(2*wait, limit)
	}
	return wait
}
