package watershed

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/coalesce"
)

// ExitTrouble is the exit status for everything but the command's own.
const ExitTrouble = 127

// Exit is how a caller reports an outcome.
type Exit struct {
	// Signal, if not 0, is what to die of. The rest is for when that fails.
	Signal  syscall.Signal
	Message string
	Status  int
}

// Exit words the outcome of the command whose first word is name.
func (o Outcome) Exit(name string) Exit {
	exit, status := Exit{Status: ExitTrouble}, o.Result.Status
	switch {
	case o.Result.Kind == coalesce.ExecFailed:
		exit.Message = fmt.Sprintf("failed to execute `%s': %s", name, capitalise(o.Result.Detail))
	case status.Exited():
		if exit.Status = status.ExitStatus(); exit.Status != 0 && o.Run == nil {
			exit.Message = fmt.Sprintf("`%s' failed with error exit status %d (in another invocation)", name, exit.Status)
		}
	case status.Signaled():
		signal := status.Signal()
		exit.Message = fmt.Sprintf("`%s' died due to fatal signal %s", name, describe(signal))
		if status.CoreDump() {
			exit.Message += " (core dumped)"
		}
		if signal == syscall.SIGPIPE || o.Run != nil && signal == o.Run.Interrupt {
			exit.Signal = signal
		}
	default:
		exit.Message = fmt.Sprintf("`%s' failed with crazy wait status %#x", name, uint32(status))
	}
	return exit
}

// describe agrees with glibc's strsignal.
func describe(signal syscall.Signal) string {
	const firstRealTime, lastRealTime = 34, 64
	switch {
	case unix.SignalName(signal) != "":
		return capitalise(signal.String())
	case firstRealTime <= signal && signal <= lastRealTime:
		return fmt.Sprintf("Real-time signal %d", int(signal-firstRealTime))
	}
	return fmt.Sprintf("Unknown signal %d", int(signal))
}

// capitalise turns Go's text for an errno or a signal back into C's.
func capitalise(text string) string {
	first := min(1, len(text))
	return strings.ToUpper(text[:first]) + text[first:]
}

// Die ends this process by a signal. It returns if the signal is blocked, or if
// this is a container's first process.
func Die(signal syscall.Signal) {
	useDefaultAction(signal)
	runtime.LockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
}

// useDefaultAction removes Go's handler, which os/signal cannot do.
func useDefaultAction(signal syscall.Signal) (restore func()) {
	// Large enough for any machine's struct sigaction. All zeros is SIG_DFL.
	type action [8]uint64
	swap := func(next *action) (old *action) {
		const maskSize = 8
		old = new(action)
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(old)), maskSize, 0, 0)
		return old
	}
	old := swap(new(action))
	return func() { swap(old) }
}
