package runner

import (
	"errors"
	"io"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/proctree"
	"example.org/unit-runner/runner/sched"
)

const (
	orphanPatience = 50 * time.Millisecond
	diskRetry      = 500 * time.Millisecond
)

// attend reports a unit's runs as they end, and the unit once its lock is free.
func (d *Daemon) attend(u *unit) {
	// A warm supervisor sends a byte when it is left idle. Any supervisor's end of the
	// connection closes when it exits, so no thread waits on a live unit's lock.
	for news := make([]byte, 1); u.conn != nil; d.collectAnswer(u) {
		if _, err := u.conn.Read(news); err != nil {
			break
		}
	}
	u.hangUp()
	if u.record.Warm && !d.change(func() { d.core.UnitLeaving(u.record.ID) }) || d.ctx.Err() != nil {
		return
	}
	if u.ledger != nil {
		d.awaitLock(u)
	}
	for gone := false; !gone; {
		entry := u.nextEntry()
		report := d.reportOf(u, entry)
		crashed := (entry.Begun == nil || report.Fate == sched.NotBegun) && u.diedIdle()
		open := d.change(func() {
			if run := d.core.InHand(u.record.ID); run != 0 {
				u.report(d.core, run, report)
			}
			if gone = d.core.InHand(u.record.ID) == 0; gone {
				d.core.UnitGone(u.record.ID, crashed)
			}
		})
		gone = gone || !open
	}
}

// awaitLock returns once no process of a unit is left, its supervisor being gone.
func (d *Daemon) awaitLock(u *unit) {
	if u.record.Name != "" {
		for filelock.Take(u.ledger, filelock.Exclusive) != nil && d.sleep(diskRetry) {
		}
		return
	}
	// With no cgroup, nobody else ends what a killed supervisor leaves. A process
	// that we are forking holds our locks for a moment, and is no orphan.
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		if free, _ := filelock.Try(u.ledger, filelock.Exclusive); free {
			return
		}
		if pause > orphanPatience {
			_ = proctree.KillOrphans(u.ledger) // tried again
		}
		if !d.sleep(pause) {
			return
		}
	}
}

func (d *Daemon) sleep(duration time.Duration) (open bool) {
	select {
	case <-time.After(duration):
		return true
	case <-d.ctx.Done():
		return false
	}
}

// collectAnswer reports a warm unit's next run, if that has ended.
func (d *Daemon) collectAnswer(u *unit) (collected bool) {
	// An idle unit takes no offer, so from here its cursor stays. The change below,
	// or the one that the offers set the timer for, acts on what this brings.
	d.inspect(d.recall)
	entry := u.nextEntry()
	if entry.Ended == nil {
		return false
	}
	report := d.reportOf(u, entry)
	return d.change(func() { u.report(d.core, entry.Assigned.Run, report) })
}

func (u *unit) report(core *sched.Core, run model.RunID, report sched.Report) {
	u.cursor, u.unstarted = max(u.cursor, report.Cursor), sched.Report{Fate: sched.NotBegun}
	core.RunEnded(u.record.ID, run, report)
}

// nextEntry returns what the ledger says of the next run, which may be nothing.
func (u *unit) nextEntry() ledger.Entry {
	if u.reader == nil {
		return ledger.Entry{}
	}
	u.reader.Reset(u.cursor)
	entry, err := u.reader.NextEntry()
	if entry.Begun == nil && (u.reader.Damaged || err != nil && !errors.Is(err, io.EOF)) {
		entry.Begun = &ledger.Begun{} // unreadable, so it may have
	}
	return entry
}

// diedIdle reports whether a warm process that had answered did not leave cleanly.
func (u *unit) diedIdle() bool {
	if !u.record.Warm || u.cursor == ledger.FirstRecord {
		return false
	}
	if u.ledger == nil { // lost with the machine
		return true
	}
	leftClean, _ := ledger.ReadHeader(u.ledger)
	return !leftClean
}

// reportOf says what became of a run that has a result, or whose unit is gone.
func (d *Daemon) reportOf(u *unit, entry ledger.Entry) (report sched.Report) {
	switch ended := entry.Ended; {
	case ended != nil && ended.Unread:
		return sched.Report{Fate: sched.NotBegun, Cursor: entry.End}
	case ended != nil && ended.Result.Kind == coalesce.Cancelled && d.stoppedByShutdown(u):
		report = sched.Report{Fate: sched.Shutdown, Result: coalesce.Result{Detail: "the system shut down"}, Ended: ended.At, Usage: ended.Usage}
	case ended != nil:
		report = sched.Report{Fate: sched.Ended, Result: ended.Result, Ended: ended.At, Usage: ended.Usage}
	case u.record.Boot != d.boot:
		report = sched.Report{Fate: sched.Vanished, Result: coalesce.Result{Detail: "the machine went down"}}
	case entry.Begun != nil:
		report = sched.Report{Fate: sched.Vanished, Result: coalesce.Result{Detail: "its supervisor died"}}
	default:
		report = u.unstarted
	}
	report.Cursor = entry.End
	if entry.Begun != nil {
		report.Started = entry.Begun.At
		report.Output = d.saveOutput(u, entry)
	}
	return report
}

// stoppedByShutdown tells a shutdown from a systemctl stop, which look the same
// to a supervisor. A manager that cannot be asked is on its way down.
func (d *Daemon) stoppedByShutdown(u *unit) bool {
	session, stopping, err := d.launcher.Session(d.ctx)
	return err != nil || stopping || session != u.session
}

// saveOutput waits out a full disk. The unit keeps its slot meanwhile.
func (d *Daemon) saveOutput(u *unit, entry ledger.Entry) (output model.Output) {
	for warned := false; entry.OutputSize > 0; warned = true {
		var err error
		output, err = d.store.SaveOutput(entry.Assigned.Run, io.NewSectionReader(u.ledger, entry.OutputStart, entry.OutputEnd-entry.OutputStart))
		if err != nil && !warned {
			d.log.Error("cannot save a run's output; it will be tried again", "run", entry.Assigned.Run, "error", err)
		}
		if err == nil || !d.sleep(diskRetry) {
			break
		}
	}
	output.Size, output.Truncated = entry.OutputSize, entry.Ended != nil && entry.Ended.Truncated
	return output
}
