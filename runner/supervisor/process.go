package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/proctree"
)

// supervisor is the state that exec and warm units share.
type supervisor struct {
	setup    ledger.Setup
	noCgroup bool
	reader   *ledger.Reader
	triggers *os.File // kept, so that it stays open
	events   events
	recorder recorder

	tree *proctree.Tree
	// exit is the command's pidfd until it has fired, or -1. SIGCHLD may come milliseconds later.
	exit   int
	pipes  [2]int // by stream; -1 once closed
	buffer []byte
	// onOutput gets what the pipes deliver, and onControl what step does not handle.
	onOutput  func(stream, []byte)
	onControl func(ledger.Op)
	// input is the command's stdin, or -1, and unsent is what it has yet to take.
	input  int
	unsent []byte
	sent   int64

	// Once the tree is being ended: the signal, when orphans get it, when SIGKILL follows, and why.
	ending           syscall.Signal
	searchAt, killAt time.Time
	verdict          *coalesce.Result
}

// searchDelay puts off the search for orphans, whose cost grows with the machine's
// processes. Most commands have gone by then, and left none.
const searchDelay = 250 * time.Millisecond

// start runs the command. If it cannot, it returns the run's result.
func (s *supervisor) start(argv []string) *coalesce.Result {
	failed := func(what string, err error) *coalesce.Result {
		return &coalesce.Result{Kind: coalesce.ExecFailed, Detail: what + ": " + err.Error()}
	}
	if err := s.applyEnvironment(); err != nil {
		return failed("env", err)
	}
	if s.setup.Dir != "" {
		if err := unix.Chdir(s.setup.Dir); err != nil {
			return failed("dir "+s.setup.Dir, err)
		}
	}
	var files []uintptr
	for fd, ours := range []*int{&s.input, &s.pipes[stdout], &s.pipes[stderr]} {
		theirs, err := s.connect(fd, ours)
		if err != nil {
			return failed("descriptor "+strconv.Itoa(fd), err)
		}
		defer unix.Close(theirs) // the command has its own copy
		files = append(files, uintptr(theirs))
	}
	if s.noCgroup {
		unix.CloseOnExec(passedLock)
		files = append(append(files, slices.Repeat([]uintptr{^uintptr(0)}, inheritedLock-len(files))...), passedLock)
	}
	var err error
	s.exit = -1
	s.tree, err = proctree.Start(argv, &syscall.ProcAttr{Env: os.Environ(), Files: files, Sys: &syscall.SysProcAttr{Setpgid: true, PidFD: &s.exit}})
	if err != nil {
		return new(coalesce.FromExecError(fmt.Errorf("%s: %w", argv[0], err)))
	}
	if s.setup.MemoryLimited {
		preferAsOOMVictim(s.tree.Leader)
	}
	return nil
}

// connect returns what is to be the command's descriptor fd, and sets our end of it.
func (s *supervisor) connect(fd int, ours *int) (theirs int, err error) {
	if fd == unix.Stdin && !s.setup.Stdin && !s.setup.Warm {
		*ours = -1
		return unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	if *ours, theirs = ends[0], ends[1]; fd == unix.Stdin {
		*ours, theirs = theirs, *ours
	}
	return theirs, unix.SetNonblock(*ours, true)
}

// end starts to end the process tree. The first verdict stands, and none
// counts once the command has exited by itself.
func (s *supervisor) end(verdict *coalesce.Result, signal syscall.Signal, grace time.Duration) {
	if s.tree.Reap(); s.verdict == nil && !s.tree.Exited {
		s.verdict = verdict
	}
	if s.ending == 0 {
		grace = cmp.Or(grace, s.setup.Grace)
		s.ending, s.searchAt, s.killAt = cmp.Or(signal, syscall.SIGTERM), after(min(grace/4, searchDelay)), time.Now().Add(grace)
		s.tree.SignalGroup(s.ending)
		s.reap()
	}
}

// step waits for one round of events, until deadline at the latest, and acts
// on those that mean the same to every unit.
func (s *supervisor) step(deadline time.Time) {
	polled := [4]unix.PollFd{{Fd: -1}, {Fd: -1}, {Fd: -1}, {Fd: int32(s.exit), Events: unix.POLLIN}}
	if !s.recorder.full() {
		for i, pipe := range s.pipes {
			polled[i] = unix.PollFd{Fd: int32(pipe), Events: unix.POLLIN}
		}
	}
	if len(s.unsent) > 0 {
		polled[2] = unix.PollFd{Fd: int32(s.input), Events: unix.POLLOUT}
	}
	if !s.recorder.flush() {
		deadline = earliest(deadline, time.Now().Add(diskRetry))
	}
	controls, signalled := s.events.wait(polled[:], earliest(deadline, earliest(s.searchAt, s.killAt)))

	for i := range s.pipes {
		if polled[i].Revents != 0 {
			s.read(stream(i))
		}
	}
	if polled[2].Revents != 0 {
		s.send(nil)
	}
	if polled[3].Revents != 0 {
		s.exit, signalled = -1, true
	}
	if signalled && s.events.terminated.Load() {
		controls = append(controls, ledger.Control{Op: ledger.OpStop})
	}
	for _, control := range controls {
		switch control.Op {
		case ledger.OpStop:
			s.end(&coalesce.Result{Kind: coalesce.Cancelled}, control.Signal, control.Grace)
		case ledger.OpSignal:
			s.tree.SignalLeader(control.Signal)
		default:
			s.onControl(control.Op)
		}
	}
	if passed(s.searchAt) {
		s.searchAt, signalled = time.Time{}, true
	}
	if passed(s.killAt) {
		s.ending, s.killAt, signalled = syscall.SIGKILL, time.Time{}, true
	}
	if signalled {
		s.reap()
	}
}

func (s *supervisor) reap() {
	switch s.tree.Reap(); {
	case s.tree.Empty, !s.tree.Exited && !s.searchAt.IsZero():
	case s.ending != 0:
		s.tree.Signal(s.ending)
	case s.tree.Exited:
		s.end(nil, 0, 0) // what the command left behind
	}
}

// read passes on one read from a pipe, and returns its length.
func (s *supervisor) read(from stream) int {
	if s.pipes[from] < 0 {
		return 0
	}
	if s.buffer == nil {
		s.buffer = make([]byte, 64<<10)
	}
	n, err := unix.Read(s.pipes[from], s.buffer)
	switch {
	case n > 0:
		s.onOutput(from, s.buffer[:n])
		return n
	case errors.Is(err, unix.EINTR):
		return s.read(from)
	case !errors.Is(err, unix.EAGAIN):
		_ = unix.Close(s.pipes[from])
		s.pipes[from] = -1
	}
	return 0
}

// drain reads what a pipe holds now. It is bounded, because a writer that is
// still alive could keep it going for ever.
func (s *supervisor) drain(from stream) {
	const largestPipe = 1 << 20
	for total := 0; total < largestPipe; {
		n := s.read(from)
		if n == 0 {
			return
		}
		total += n
	}
}

// send writes to the command's stdin, without waiting for it.
func (s *supervisor) send(data []byte) {
	s.unsent = append(s.unsent, data...)
	switch n, err := unix.Write(s.input, s.unsent); {
	case err == nil:
		s.unsent, s.sent = s.unsent[:copy(s.unsent, s.unsent[n:])], s.sent+int64(n)
	case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
		s.unsent = nil // it is leaving, and SIGCHLD will say how
	}
}

func (s *supervisor) closeInput() {
	if s.input >= 0 {
		_ = unix.Close(s.input)
	}
	s.input, s.unsent = -1, nil
}

// outcome returns how the command ended, once the tree is empty.
func (s *supervisor) outcome() (coalesce.Result, model.Usage) {
	result := coalesce.FromWaitStatus(s.tree.Status)
	switch {
	case s.verdict != nil:
		result.Kind, result.Detail = s.verdict.Kind, s.verdict.Detail
	case !result.Success() && !s.noCgroup && oomKilled():
		result.Kind = coalesce.OOM
	}
	return result, model.Usage{CPU: s.tree.CPU, PeakMemory: s.tree.PeakMemory}
}

// after returns the deadline for a timeout, of which 0 means none.
func after(timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func timedOut(detail string, limit time.Duration) *coalesce.Result {
	return &coalesce.Result{Kind: coalesce.Timeout, Detail: detail + " " + limit.String()}
}
