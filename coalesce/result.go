package coalesce

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Kind says how a run, or a job that never ran, ended.
type Kind uint8

// The kinds. Their numbers are stored, and the zero value is not a success.
const (
	Lost Kind = iota
	Exited
	Signaled
	Timeout
	OOM
	ExecFailed
	Cancelled
	DependencyFailed

	KindCount = iota
)

// String returns the kind as JSON and the journal spell it.
func (k Kind) String() string {
	if k >= KindCount {
		k = Lost
	}
	return [...]string{"lost", "exited", "signaled", "timeout", "oom", "exec-failed", "cancelled", "dependency-failed"}[k]
}

// The exit statuses of a waiting command that are not the job's own.
const (
	ExitTimeout       = 124
	ExitRunnerError   = 125
	ExitCannotExecute = 126
	ExitNotFound      = 127
	exitSignalBase    = 128
)

// Result is what every member of a cohort is told.
type Result struct {
	Kind Kind `cbor:"1,keyasint,omitempty"`
	// Waited is set when a process ended, and Status is its raw wait status.
	Waited bool               `cbor:"2,keyasint,omitempty"`
	Status syscall.WaitStatus `cbor:"3,keyasint,omitempty"`
	// Errno is why the command could not be executed.
	Errno Errno `cbor:"4,keyasint,omitempty"`
	// Unanswered is set when an agent left without the OK that it owed.
	Unanswered bool `cbor:"5,keyasint,omitempty"`
	// Detail adds to the sentence of String.
	Detail string `cbor:"6,keyasint,omitempty"`
}

// Errno is a syscall.Errno that can be stored: CBOR has no uintptr.
type Errno uint16

// ErrnoOf returns the number that err wraps, or 0.
func ErrnoOf(err error) Errno {
	errno, _ := errors.AsType[syscall.Errno](err)
	return Errno(errno)
}

// FromExecError returns the result of a command that could not be started.
func FromExecError(err error) Result {
	return Result{Kind: ExecFailed, Errno: ErrnoOf(err), Detail: err.Error()}
}

// FromWaitStatus returns the result of a process that ended by itself.
func FromWaitStatus(status syscall.WaitStatus) Result {
	if status.Signaled() {
		return Result{Kind: Signaled, Waited: true, Status: status}
	}
	return Result{Kind: Exited, Waited: true, Status: status}
}

// Success reports whether the work is known to be done.
func (r Result) Success() bool {
	return r.Kind == Exited && r.Waited && r.Status == 0 && !r.Unanswered
}

// Code returns the command's exit code, if it has one. A command that could
// not be executed has the code that a shell would give it.
func (r Result) Code() (code int, ok bool) {
	switch {
	case r.Kind == ExecFailed && r.Errno == Errno(syscall.ENOENT):
		return ExitNotFound, true
	case r.Kind == ExecFailed:
		return ExitCannotExecute, true
	case r.Waited && r.Status.Exited():
		return r.Status.ExitStatus(), true
	}
	return 0, false
}

// Signal returns the signal that the command died of, if it did.
func (r Result) Signal() (signal syscall.Signal, ok bool) {
	if r.Waited && r.Status.Signaled() {
		return r.Status.Signal(), true
	}
	return 0, false
}

// ExitStatus returns the status that a waiting command exits with. It is 0
// only for a success.
func (r Result) ExitStatus() int {
	switch r.Kind {
	case Timeout:
		return ExitTimeout
	case Exited, Signaled, OOM, ExecFailed:
		if signal, ok := r.Signal(); ok {
			return exitSignalBase + int(signal)
		}
		if code, _ := r.Code(); code != 0 || r.Success() {
			return code
		}
		return 1
	default:
		return ExitRunnerError
	}
}

// String completes a sentence that starts with "the job".
func (r Result) String() string {
	text := r.summary()
	if r.Unanswered {
		text += " before it answered OK"
	}
	if r.Detail != "" {
		text += ": " + r.Detail
	}
	return text
}

func (r Result) summary() string {
	switch r.Kind {
	case Exited:
		return fmt.Sprintf("exited with code %d", r.Status.ExitStatus())
	case Signaled:
		if r.Status.CoreDump() {
			return "died of " + SignalName(r.Status.Signal()) + " (core dumped)"
		}
		return "died of " + SignalName(r.Status.Signal())
	case Timeout:
		return "timed out"
	case OOM:
		return "ran out of memory"
	case ExecFailed:
		return "could not be executed"
	case Cancelled:
		return "was cancelled"
	case DependencyFailed:
		return "did not run"
	default:
		return "was lost"
	}
}

// SignalName returns a name such as SIGTERM.
func SignalName(signal syscall.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return name
	}
	return "signal " + strconv.Itoa(int(signal))
}
