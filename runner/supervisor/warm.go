package supervisor

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

type phase uint8

const (
	starting phase = iota // a run is in hand, and waits for the first OK
	ready                 // the first OK has come
	working
	answered // the OK has come, and the run is not yet recorded
	idle
)

const (
	maxStartupNoise = 64 << 10
	// What a process prints after an OK would be filed under a run that follows at once.
	// So it takes no offers for so many runs after any output that may be of that kind.
	waryRuns = 100
)

// warm feeds one process a line at a time.
type warm struct {
	*supervisor
	phase    phase
	run      ledger.Assigned // in hand
	items    int64
	lineAt   int64 // how much was sent before the run's line
	lines    lines
	noise    []byte // from before the first OK, in case that never comes
	wary     int    // runs left
	retiring bool
	fault    error

	// What ends the process when it passes: the limit of the phase, and silence.
	deadline, silentAt time.Time
}

// serve takes runs until the process leaves or is retired.
func (s *supervisor) serve(first ledger.Assigned) error {
	w := &warm{supervisor: s, run: first, deadline: after(s.setup.StartTimeout)}
	s.onOutput, s.onControl = w.output, w.control
	s.recorder.begin(s.reader.Offset, s.setup.MaxOutput)
	if refusal := s.start(s.setup.Command); refusal != nil {
		s.recorder.end(*refusal, model.Usage{})
		return ledger.MarkLeftClean(os.Stdin)
	}

	for !s.tree.Empty && w.fault == nil {
		s.step(earliest(w.deadline, w.silentAt))
		w.advance()
	}
	if w.fault != nil {
		return w.fault
	}
	s.drain(stdout)
	s.drain(stderr)
	w.lines.finish(w.line)
	w.advance()
	result, usage := s.outcome()
	if w.phase != idle {
		s.recorder.keep(stderr, w.noise)
		result.Unanswered, usage.Items = result.Kind == coalesce.Exited, w.items
		s.recorder.unread = w.leftUnread()
		s.recorder.end(result, usage)
	}
	s.recorder.journal.endLines()
	s.recorder.journal.flush()
	if result.Status.Signaled() {
		return nil
	}
	return ledger.MarkLeftClean(os.Stdin)
}

// leftUnread reports whether the process left by itself without reading the run
// in hand. That does not count for its first run, which might then never end.
func (w *warm) leftUnread() bool {
	inPipe, err := unix.IoctlGetInt(w.input, unix.TIOCINQ)
	return err == nil && w.verdict == nil && w.lineAt > 0 && w.sent-int64(inPipe) <= w.lineAt
}

// advance acts on what the last step brought.
func (w *warm) advance() {
	if w.phase == ready && !w.tree.Exited {
		w.drain(stderr)
		w.handOver()
	}
	if w.phase == answered {
		w.drain(stderr) // written before the OK, so it is this job's
		w.finishRun(coalesce.FromWaitStatus(0))
	}
	if w.phase == idle && w.retiring && w.input >= 0 {
		w.closeInput()
		w.deadline = time.Now().Add(w.setup.Grace)
	}
	if !w.silentAt.IsZero() && w.recorder.full() { // we are not listening
		w.silentAt = after(w.setup.SilenceTimeout)
	}
	var verdict *coalesce.Result
	switch {
	case passed(w.silentAt):
		verdict = timedOut("it printed nothing for", w.setup.SilenceTimeout)
	case !passed(w.deadline):
		return
	case w.phase == starting:
		verdict = timedOut("it did not print its first OK within", w.setup.StartTimeout)
	case w.phase == working:
		verdict = timedOut("the limit is", w.setup.Timeout)
	}
	w.deadline, w.silentAt = time.Time{}, time.Time{}
	w.end(verdict, 0, 0)
}

func (w *warm) finishRun(result coalesce.Result) {
	w.recorder.end(result, model.Usage{Items: w.items})
	w.phase, w.deadline, w.silentAt = idle, time.Time{}, time.Time{}
	if !result.Success() || !w.takeOffer() {
		w.events.tellOwner()
	}
}

// takeOffer starts the next run that the daemon has offered, if there is one.
func (w *warm) takeOffer() (taken bool) {
	r := &w.recorder
	if w.wary = max(w.wary-1, 0); w.wary > 0 || w.events.offers.Pipe == 0 || r.offset-r.outputAt > model.MaxInline || !w.willing() {
		return false
	}
	var record []byte
	if w.run, record, w.fault = w.events.offers.Take(); record == nil || w.fault != nil {
		return false
	}
	r.pending = append(r.pending, record...)
	if r.begin(r.offset, w.setup.MaxOutput); w.events.ownerRules() {
		w.handOver()
	} else { // the next daemon may have read the ledger already, and takes the run for waiting
		r.unread, w.retiring = true, true
		r.end(coalesce.Result{}, model.Usage{})
	}
	return true
}

// willing reports whether an idle unit can take a run.
func (w *warm) willing() bool {
	w.retiring = w.retiring || w.tree.Exited || w.pipes[stdout] < 0
	return !w.retiring && w.ending == 0
}

func (w *warm) control(op ledger.Op) {
	switch {
	case op == ledger.OpRetire:
		w.retiring = true
	case op == ledger.OpAssigned && w.phase == idle:
		if w.reap(); !w.willing() {
			return
		}
		if w.run, w.fault = w.readRun(w.recorder.offset); w.fault == nil {
			w.recorder.begin(w.reader.Offset, w.setup.MaxOutput)
			w.handOver()
		}
	}
}

func (w *warm) handOver() {
	w.lines.finish(w.line) // a prompt, say, which is not this job's
	w.items, w.noise, w.lineAt = 0, nil, w.sent
	line, refusal := jobLine(w.run.Args)
	if refusal != nil {
		w.finishRun(*refusal)
		return
	}
	w.phase, w.deadline, w.silentAt = working, after(w.setup.Timeout), after(w.setup.SilenceTimeout)
	w.send([]byte(line))
}

func (w *warm) output(from stream, data []byte) {
	if w.phase == working && w.ending == 0 {
		w.silentAt = after(w.setup.SilenceTimeout)
	}
	if from == stdout {
		w.lines.feed(data, w.line)
	} else {
		w.recorder.journal.write(stderr, w.file(stderr, data))
	}
}

// file keeps output with the run that caused it, and returns what should go to the journal.
func (w *warm) file(from stream, data []byte) []byte {
	if w.phase > working || w.phase == working && from == stderr {
		w.wary = waryRuns
	}
	switch {
	case w.phase == working, w.phase == answered && from == stderr:
		return w.recorder.keep(from, data)
	case w.phase <= ready && len(w.noise) < maxStartupNoise:
		w.noise = append(w.noise, data...)
	}
	return data
}

func (w *warm) line(text []byte, whole bool) {
	line := agentLine{kind: lineOutput, text: text, level: info}
	if whole {
		line = parseLine(text)
	}
	switch {
	case line.kind == lineOutput:
		w.recorder.journal.line(line.level, w.file(stdout, line.text))
	case line.kind == lineItems:
		w.items += line.items
	case line.kind == lineDB:
		w.recorder.journal.line(failure, w.file(stderr, []byte("runner: DB: lines are refused; the agent needs its own database connection\n")))
		w.send([]byte("ERROR\nOK\n"))
	case line.kind != lineOK || w.verdict != nil: // too late, once it has been told to stop
	case w.phase == starting:
		w.phase = ready
	case w.phase == working:
		w.phase = answered
	}
}
