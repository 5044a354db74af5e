package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

// findUnits opens the ledgers of the last daemon's units, and adds to each
// record the runs that it was handed after its last save. It deletes the files
// of units that the store has finished with.
func (d *Daemon) findUnits(records []model.Unit) (units []*unit, err error) {
	for i := range records {
		u := d.newUnit(records[i])
		if err := u.reopen(d.boot); err != nil {
			return nil, fmt.Errorf("%s: %w", u.path, err)
		}
		records[i].Runs = append(records[i].Runs, u.unsavedRuns()...)
		units = append(units, u)
	}
	names, err := d.unitDir.Readdirnames(0)
	for _, name := range names {
		if id, parseErr := strconv.ParseUint(strings.TrimSuffix(name, ".sock"), 10, 64); parseErr == nil && d.units[model.UnitID(id)] == nil {
			err = errors.Join(err, os.Remove(filepath.Join(d.unitDir.Name(), name)))
		}
	}
	return units, err
}

// reopen accepts a ledger that is missing or incomplete, as a crash can leave it,
// and after a reboot one that is damaged.
func (u *unit) reopen(boot string) (err error) {
	// Before the ledger is read: a supervisor that sees this begins no further run.
	if conn, err := net.Dial("unixpacket", u.socket); err == nil {
		u.conn = conn
	}
	if u.ledger, err = os.OpenFile(u.path, os.O_RDWR, 0); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := ledger.Check(u.ledger, u.cursor); err != nil && (u.record.Boot == boot || !errors.Is(err, ledger.ErrDamaged)) {
		return err
	}
	var setup ledger.Setup
	u.reader = ledger.NewReader(u.ledger, ledger.FirstRecord)
	_ = ledger.Expect(u.reader, ledger.KindSetup, &setup)
	u.session, u.setupEnd = setup.Session, u.reader.Offset
	return nil
}

func (u *unit) unsavedRuns() (runs []model.LiveRun) {
	// Whatever follows the saved runs of a leaving unit is an offer that it gave back.
	if u.reader == nil || !u.record.Warm || u.record.Leaving != model.Staying {
		return nil
	}
	for u.reader.Reset(u.cursor); ; {
		entry, err := u.reader.NextEntry()
		if err != nil {
			return runs
		}
		if !slices.ContainsFunc(u.record.Runs, func(saved model.LiveRun) bool { return saved.ID == entry.Assigned.Run }) {
			runs = append(runs, model.LiveRun{ID: entry.Assigned.Run, Started: entry.Assigned.At, Unsaved: true})
		}
		if entry.Ended == nil {
			return runs
		}
	}
}

// deathPatience bounds the wait for the news of dead units, which a full disk holds up.
const deathPatience = 5 * time.Second

// adoptAll returns once the core has heard of the users of resources that ended
// while there was no daemon. It comes before the first commit, and so before any
// launch could admit another user to what they have damaged.
func (d *Daemon) adoptAll(units []*unit) {
	var ended []chan struct{}
	for _, u := range units {
		heard := make(chan struct{})
		if len(u.record.Uses) > 0 && u.ledger != nil {
			if free, _ := filelock.Try(u.ledger, filelock.Exclusive); free {
				ended = append(ended, heard)
			}
		}
		go func() {
			defer close(heard)
			d.adopt(u)
		}()
	}
	patience, cancel := context.WithTimeout(d.ctx, deathPatience)
	defer cancel()
	for _, heard := range ended {
		select {
		case <-heard:
		case <-patience.Done():
		}
	}
}

// adopt stays with a unit of the last daemon until it is gone.
func (d *Daemon) adopt(u *unit) {
	close(u.connected)
	for u.record.Warm && d.collectAnswer(u) {
	}
	d.attend(u)
}
