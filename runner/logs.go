package runner

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// A follower reads a live ledger at these intervals: soon after it found
// something, and less often while it finds nothing.
const (
	soonestRead = time.Millisecond
	latestRead  = 100 * time.Millisecond
)

// follower sends a job's output: from the ledger while a run is live, and from
// the store after that.
type follower struct {
	*Daemon
	call *call
	job  model.JobID // 0 to send one run
	at   api.Position
	// complete is set once all of at.Run has been sent.
	complete, truncated bool

	// For the live ledger of at.Run. read counts the output bytes before reader.
	ledger *os.File
	reader *ledger.Reader
	read   int64
}

func (d *Daemon) logs(c *call, request api.LogsRequest) (api.LogsReply, error) {
	if request.From.Offset < 0 {
		return api.LogsReply{}, model.Invalid.Errorf("the offset %d is negative", request.From.Offset)
	}
	f := &follower{Daemon: d, call: c, job: request.Job, at: request.From}
	defer f.closeLedger()
	var err error
	if request.Job == 0 {
		err = f.sendStored()
	} else {
		err = f.sendJob(request.Follow, request.FromFirst || request.From.Run != 0)
	}
	return api.LogsReply{Next: f.at, Truncated: f.truncated}, err
}

// sendJob sends every attempt from f.at on. Unless placed, it first moves to the latest.
func (f *follower) sendJob(follow, placed bool) error {
	s := newSubscription()
	f.inspect(func() { f.subscribe(s, f.job) })
	defer f.unsubscribeAll(s)
	for pause := soonestRead; ; pause = min(2*pause, latestRead) {
		job, live, isLive, err := f.locate(f.job)
		if err != nil {
			return err
		}
		run := max(job.LastRun, f.at.Run) // a run that never began leads back to no earlier one
		if isLive || job.Outcome != nil && job.Run != 0 {
			run = job.Run
		}
		if !placed {
			// A client that has to ask again must not be moved on a second time.
			f.at, placed = api.Position{Run: run}, true
			if err := partial(f.call, api.Logs, api.LogsReply{Next: f.at}); err != nil {
				return err
			}
		}
		for _, past := range job.PastRuns() {
			if err := f.moveTo(max(past, f.at.Run)); err != nil {
				return err
			}
		}
		if err := f.moveTo(run); err != nil {
			return err
		}
		before := f.at
		if isLive {
			err = f.sendLive(live)
		} else {
			err = f.sendStored()
		}
		if err != nil || !follow || job.Outcome != nil && (!isLive || live.Members > 0) {
			return err
		}
		if f.at != before {
			pause = soonestRead
		}
		var again <-chan time.Time
		if isLive {
			again = time.After(pause)
		}
		select {
		case <-s.changed:
			pause = soonestRead
		case <-again:
		case <-f.call.Done():
			return f.call.Err()
		}
	}
}

// locate returns a job, and its run if that is live.
func (f *follower) locate(id model.JobID) (job *model.Job, live sched.LiveRun, isLive bool, err error) {
	f.inspect(func() {
		var past sched.History
		if view, known := f.core.Job(id); known {
			job = &view.Job
		} else if past, err = f.past([]model.JobID{id}); err == nil {
			if job = past[id]; job == nil {
				err = model.NoSuchJob(id)
			}
		}
		if err == nil {
			live, isLive = f.core.LiveRun(job)
		}
	})
	return job, live, isLive, err
}

// moveTo turns to another run, after the rest of the one before.
func (f *follower) moveTo(run model.RunID) error {
	if run == f.at.Run {
		return nil
	}
	err := f.sendStored()
	f.closeLedger()
	f.at, f.complete, f.truncated = api.Position{Run: run}, false, false
	return err
}

func (f *follower) closeLedger() {
	f.ledger.Close()
	f.ledger, f.reader, f.read = nil, nil, 0
}

func (f *follower) sendLive(live sched.LiveRun) (err error) {
	if f.ledger == nil {
		// It may be yet to come, or gone already.
		if f.ledger, err = os.Open(f.ledgerPath(live.Unit)); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if f.reader == nil {
		reader := ledger.NewReader(f.ledger, max(live.Cursor, ledger.FirstRecord))
		if !reader.SeekOutput(f.at.Run) {
			f.closeLedger() // it may be of an early supervisor, which another replaces
			return nil
		}
		f.reader = reader
	}
	return f.send(f.reader, &f.read)
}

func (f *follower) sendStored() error {
	if f.complete || f.at.Run == 0 {
		return nil
	}
	run, err := f.savedRun()
	if run == nil && err == nil && (f.job == 0 || f.at.Offset > 0) { // otherwise it may never have begun
		err = model.NotFound.Errorf("the output of run %d has been pruned", f.at.Run)
	}
	if run == nil || err != nil {
		return err
	}
	f.complete, f.truncated = true, run.Output.Truncated
	if f.at.Offset >= run.Output.Size {
		return nil
	}
	return f.store.ReadOutput(run, func(records io.ReaderAt) error { return f.send(ledger.NewReader(records, 0), new(int64)) })
}

// savedRun is endedRun, and waits out a full disk.
func (f *follower) savedRun() (run *model.Run, err error) {
	var epoch uint64
	f.inspect(func() { epoch = f.core.Epoch() })
	err = f.afterCommits(f.call, func() (saved bool, err error) {
		f.inspect(func() { saved = f.saved >= epoch })
		run, err = f.store.Run(f.at.Run)
		return saved || run != nil, err
	})
	return run, err
}

// send passes on the output that follows f.at. read counts the bytes before the reader.
func (f *follower) send(reader *ledger.Reader, read *int64) error {
	for {
		stderr, data, err := reader.NextOutput()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if *read += int64(len(data)); *read > f.at.Offset {
			data, f.at.Offset = data[int64(len(data))-(*read-f.at.Offset):], *read
			if err := partial(f.call, api.Logs, api.LogsReply{Next: f.at, Stderr: stderr, Data: data}); err != nil {
				return err
			}
		}
	}
}
