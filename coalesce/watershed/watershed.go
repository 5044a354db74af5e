// Package watershed is the lock-file form of the engine: callers of one
// idempotent command share runs through two files, with no daemon. The files
// and their locking are those of chiark-utils' watershed, so the two programs
// can serve each other's callers.
//
// A caller joins the accumulating cohort by opening ID.cohort, and queues for
// ID.lock. The first member to get the lock unlinks the cohort, which closes it
// to newcomers, runs the command, and writes the wait status into it. The other
// members find the status there. If there is none, the runner died, and the
// next member takes its place.
package watershed

import (
	"errors"
	"syscall"
	"time"

	"example.org/unit-runner/coalesce"
)

// Call is one caller's request.
type Call struct {
	Dir, ID string
	Command []string
}

// Outcome is how a call was answered.
type Outcome struct {
	Result coalesce.Result
	// Run is nil if another caller ran the command.
	Run *Run
}

// Run describes a run that this process made.
type Run struct {
	Called, Started, Ended time.Time
	CPU                    time.Duration
	PeakMemory             int64
	// Callers is the size of the cohort. The C program's callers cannot be counted.
	Callers int
	// Interrupt is the last termination signal that was passed to the command.
	Interrupt syscall.Signal
}

// Do returns the result of a run that started after Do was called. If it ran
// the command but could not tell the cohort, it returns an error as well.
//
// It takes over the process's signals and children, so call it once and exit.
func (c Call) Do() (Outcome, error) {
	called := time.Now()
	// Go answers SIGQUIT with a stack dump and exit status 2, which would pass
	// for the command's.
	restoreQuit := useDefaultAction(syscall.SIGQUIT)
	cohort, err := join(c.Dir, c.ID)
	if err != nil {
		return Outcome{}, err
	}
	defer cohort.files.root.Close()
	defer cohort.file.Close()

	// A member whose run is over does not queue again behind the next run.
	lock, err := acquire(cohort.files, cohort.done)
	if err != nil {
		return Outcome{}, err
	}
	if cohort.done() {
		result, err := cohort.result()
		return Outcome{Result: result}, errors.Join(err, lock.release())
	}
	if err := cohort.seal(); err != nil {
		return Outcome{}, errors.Join(err, lock.release())
	}

	restoreQuit()
	run := &Run{Called: called}
	result, err := run.execute(c.Command, lock)
	if err != nil {
		return Outcome{}, errors.Join(err, lock.release())
	}
	run.Callers = cohort.size()
	// The signal was meant for this caller. The others still want a whole run.
	if run.Interrupt == 0 {
		err = cohort.record(result)
	}
	return Outcome{result, run}, errors.Join(err, lock.release())
}
