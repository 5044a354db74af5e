package runner

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// unit is the daemon's end of a supervisor: its ledger, and a connection to its
// socket. One goroutine launches or adopts it, and collects from it until it is gone,
// but for the runs that recall collects.
type unit struct {
	record model.Unit
	path   string // of the ledger
	socket string

	link      // set by the unit's goroutine, before connected is closed
	connected chan struct{}
	hangUp    func()

	// Guarded by Daemon.mutex, though the unit's goroutine may read without it.
	cursor int64 // where the next run's records start
	// From setupEnd to punched, the ledger has been saved and its space given back.
	punched int64
	scratch []byte
	offers  *ledger.Offers // nil until its first
}

// link is what comes of starting or finding a supervisor. Its files may be nil.
type link struct {
	ledger   *os.File
	conn     net.Conn
	reader   *ledger.Reader
	setupEnd int64  // before this, the ledger says what the unit is
	session  string // the launcher's, when the unit was started
	// unstarted is what to report if the supervisor never takes its first run.
	unstarted sched.Report
}

func (d *Daemon) newUnit(record model.Unit) *unit {
	d.units[record.ID] = d.unitFor(record)
	return d.units[record.ID]
}

func (d *Daemon) unitFor(record model.Unit) *unit {
	u := &unit{
		record: record, connected: make(chan struct{}), cursor: max(record.Cursor, ledger.FirstRecord),
		path: d.ledgerPath(record.ID), link: link{unstarted: sched.Report{Fate: sched.NotBegun}},
		socket: shortPath(d.unitDir, fmt.Sprint(record.ID, ".sock")),
	}
	u.hangUp = sync.OnceFunc(func() {
		if <-u.connected; u.conn != nil {
			u.conn.Close()
		}
	})
	return u
}

func (d *Daemon) ledgerPath(id model.UnitID) string {
	return filepath.Join(d.unitDir.Name(), fmt.Sprint(id))
}

// perform carries out an effect. It holds the mutex, and so waits for no unit.
func (d *Daemon) perform(effect sched.Effect) {
	u := d.units[effect.Unit]
	switch {
	case effect.Action == sched.Launch:
		go d.launch(d.newUnit(effect.Record), effect, d.early[effect.Unit])
		delete(d.early, effect.Unit)
	case u == nil: // never launched
	case effect.Action == sched.Assign:
		if err := u.assign(effect, u.cursor); err != nil {
			// The supervisor leaves without having seen the run, which then waits again.
			d.log.Warn("cannot hand a run to a warm agent", "run", effect.Run, "error", err)
			u.send(ledger.Control{Op: ledger.OpRetire})
		}
	case effect.Action == sched.Retire:
		u.send(ledger.Control{Op: ledger.OpRetire})
	case effect.Action == sched.Stop:
		u.send(ledger.Control{Op: ledger.OpStop, Signal: effect.Signal, Grace: effect.Grace})
	}
}

// assign gives an idle supervisor a run. Its socket is empty, so this cannot block.
func (u *unit) assign(effect sched.Effect, offset int64) error {
	if u.conn == nil {
		return errors.New("its supervisor has left")
	}
	u.scratch = ledger.Append(u.scratch[:0], ledger.KindAssigned, &ledger.Assigned{Run: effect.Run, At: model.Now(), Args: effect.Args, Slot: u.record.Slot})
	if _, err := u.ledger.WriteAt(u.scratch, offset); err != nil {
		return err
	}
	// A supervisor that has gone is its goroutine's news.
	_, _ = u.conn.Write(ledger.Control{Op: ledger.OpAssigned}.Encode())
	return nil
}

// send delivers a control in the background, if the supervisor lives to take it.
func (u *unit) send(control ledger.Control) {
	go func() {
		if <-u.connected; u.conn != nil {
			_, _ = u.conn.Write(control.Encode())
		}
	}()
}

// punchAfter is how much of a warm unit's ledger may be kept after it is saved.
const punchAfter = 1 << 20

// forgetUnits returns the file operations that a saved batch allows.
func (d *Daemon) forgetUnits(batch *model.Batch) (tidy []func()) {
	for _, id := range batch.GoneUnits {
		if u := d.units[id]; u != nil {
			delete(d.units, id)
			u.closeOffers()
			tidy = append(tidy, u.remove)
		}
	}
	for _, saved := range batch.Units {
		if u := d.units[saved.ID]; u != nil && saved.Warm && saved.Cursor-u.punched > punchAfter {
			from := u.setupEnd
			u.punched = saved.Cursor
			tidy = append(tidy, func() {
				// Where holes are not supported, the space returns when the unit leaves.
				_ = unix.Fallocate(int(u.ledger.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, from, saved.Cursor-from)
			})
		}
	}
	return tidy
}

// remove deletes a unit's files. The next daemon sweeps up any that are left.
func (u *unit) remove() {
	if u.ledger != nil {
		u.ledger.Close()
	}
	u.unlink()
}

func (u *unit) unlink() {
	_ = unix.Unlink(u.path)
	_ = unix.Unlink(u.socket)
}
