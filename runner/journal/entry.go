package journal

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

// MessageIDs holds each event's MESSAGE_ID.
var MessageIDs = [...]string{
	model.EventQueued:    "6f1c0b8e3d5a4c27a9e4b17d20c5f381",
	model.EventJoined:    "b2a97e4410f84d6c8c3e59a6d7f0124b",
	model.EventStarted:   "0d84c6f25b7e4193b6a1e8c94f3d7a50",
	model.EventFinished:  "e53f9a17c2d04b88907b6d1fa4c8e2d6",
	model.EventRecovered: "48c7d3b0e96f4a15bd2287f5c01e9a63",
}

// maxJobs keeps an entry under journald's limit of 1024 fields. A longer list
// of jobs is spread over several entries.
const maxJobs = 900

// Syslog levels.
const (
	warning = 4
	notice  = 5
	info    = 6
)

// Entry is a datagram of journald's native protocol. go-systemd's sender takes
// a map, and so cannot repeat RUNNER_JOB.
type Entry []byte

// text adds a field in the form that gives its length, so that no value can
// start another field.
func (e Entry) text(name, value string) Entry {
	if value == "" {
		return e
	}
	e = binary.LittleEndian.AppendUint64(append(append(e, name...), '\n'), uint64(len(value)))
	return append(append(e, value...), '\n')
}

func (e Entry) number(name string, value int64) Entry {
	return append(strconv.AppendInt(append(append(e, name...), '='), value, 10), '\n')
}

func (j *Journal) begin(n model.Notice, priority int64, message string) Entry {
	e := make(Entry, 0, 768).
		text("MESSAGE", display.Escape(message)).text("MESSAGE_ID", MessageIDs[n.Event]).
		number("PRIORITY", priority).text("SYSLOG_IDENTIFIER", "runner").
		text("RUNNER_EVENT", n.Event.String()).text("RUNNER_AGENT", n.Agent).text("RUNNER_HOST", n.Host).
		text("RUNNER_UNIT", n.Unit).text(j.unitField, n.Unit)
	if n.Run != 0 {
		e = e.number("RUNNER_RUN", int64(n.Run))
	}
	return e
}

// withJobs returns as many copies of an entry as it takes to name all the jobs.
func (e Entry) withJobs(jobs []model.JobID) (entries []Entry) {
	if len(jobs) == 0 {
		return []Entry{e}
	}
	for some := range slices.Chunk(jobs, maxJobs) {
		next := e
		if len(entries) > 0 {
			next = slices.Clip(e)
		}
		next = slices.Grow(next, len(some)*len("RUNNER_JOB=12345678\n"))
		for _, id := range some {
			next = next.number("RUNNER_JOB", int64(id))
		}
		entries = append(entries, next)
	}
	return entries
}

// describeRun starts a sentence about a run.
func describeRun(n model.Notice) string {
	text := n.Agent
	if n.Run != 0 {
		text = fmt.Sprintf("Run %d of %s", n.Run, n.Agent)
	}
	if len(n.Jobs) > 0 {
		text += " (" + model.DescribeJobs(n.Jobs) + ")"
	}
	return text
}

// FinishedEntries returns the entries for a run's result.
func (j *Journal) FinishedEntries(run *model.Run) []Entry {
	n := model.Notice{Event: model.EventFinished, Agent: run.Agent, Host: run.Host, Unit: run.Unit, Run: run.ID, Jobs: run.Jobs}
	result, priority := run.Result, int64(warning)
	if result.Success() {
		priority = info
	}
	message := describeRun(n) + " " + result.String()
	if run.Started == 0 {
		n.Run, message = 0, fmt.Sprintf("%s, %s: %s", run.Agent, model.DescribeJobs(run.Jobs), result)
	}
	if run.Requeued > 0 {
		message += "; " + display.Count(run.Requeued, "job") + " will get another run"
	}
	e := j.begin(n, priority, message).text("RUNNER_RESULT", result.Kind.String()).number("RUNNER_COHORT_SIZE", int64(len(run.Jobs)+run.Callers))
	if result.Waited {
		e = e.number("RUNNER_WAIT_STATUS", int64(result.Status))
	}
	if code, ok := result.Code(); ok {
		e = e.number("RUNNER_EXIT_CODE", int64(code))
	}
	if signal, ok := result.Signal(); ok {
		e = e.number("RUNNER_SIGNAL", int64(signal))
	}
	if run.Started != 0 {
		e = e.number("RUNNER_WAIT_USEC", run.Waited.Microseconds()).number("RUNNER_RUN_USEC", run.Ended.Sub(run.Started).Microseconds()).
			number("RUNNER_CPU_USEC", run.Usage.CPU.Microseconds()).number("RUNNER_PEAK_MEMORY", run.Usage.PeakMemory)
	}
	if run.Usage.Items != 0 {
		e = e.number("RUNNER_ITEMS", run.Usage.Items)
	}
	return e.withJobs(run.Jobs)
}

// NoticeEntries returns the entries for any other event.
func (j *Journal) NoticeEntries(n model.Notice) []Entry {
	var message string
	priority := int64(info)
	switch jobs := model.DescribeJobs(n.Jobs); {
	case n.Event == model.EventQueued:
		message = fmt.Sprintf("Queued %s for %s", jobs, n.Agent)
	case n.Event == model.EventJoined && n.Run != 0:
		message = fmt.Sprintf("Joined %s to run %d of %s", jobs, n.Run, n.Agent)
	case n.Event == model.EventJoined:
		message = fmt.Sprintf("Joined %s to waiting runs of %s", jobs, n.Agent)
	case n.Event == model.EventStarted:
		message = strings.TrimSuffix(describeRun(n)+" started on "+n.Host, " on ")
	default:
		priority, message = notice, describeRun(n)+" "+n.Text
	}
	return j.begin(n, priority, message).withJobs(n.Jobs)
}
