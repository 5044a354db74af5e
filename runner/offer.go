package runner

import (
	"net"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

// offer lets warm units go from one brief run to the next without waking the daemon.
// It holds the mutex, and recall must come before the core's next event.
func (d *Daemon) offer() {
	now := model.Now()
	for _, offer := range d.core.Offers(ledger.MaxOffers) {
		u := d.units[offer.Unit]
		open, known := d.offering[u]
		if !known {
			open = u.openOffers()
		}
		d.offering[u] = open && u.offers.Add(&ledger.Assigned{Run: offer.Run, At: now, Args: offer.Args})
	}
	for u := range d.offering {
		if u.offers != nil {
			u.offers.Post()
		}
	}
}

// openOffers sends the supervisor its pipe. One that never gets it takes no offer.
func (u *unit) openOffers() bool {
	if conn, connected := u.conn.(*net.UnixConn); connected && u.offers == nil {
		var err error
		if u.offers, err = ledger.NewOffers(); err == nil {
			_, _, _ = conn.WriteMsgUnix(ledger.Control{Op: ledger.OpOffers}.Encode(), unix.UnixRights(u.offers.Out), nil)
		}
	}
	return u.offers != nil
}

func (u *unit) closeOffers() {
	if u.offers != nil {
		u.offers.Close()
		u.offers = nil
	}
}

// recall takes back every offer, and tells the core what came of those that were taken.
func (d *Daemon) recall() {
	if len(d.offering) == 0 {
		return
	}
	taken := make(map[*unit]int, len(d.offering))
	for u := range d.offering {
		if u.offers != nil {
			taken[u] = u.offers.Recall()
		}
		d.core.Recalled(u.record.ID, taken[u])
	}
	clear(d.offering)
	for u, runs := range taken {
		if runs > 0 {
			d.collectBrief(u, runs)
		}
	}
}

// collectBrief reports the runs after which a unit took an offer. It takes one only
// after a success whose output needs no file, so this waits for no disk.
func (d *Daemon) collectBrief(u *unit, runs int) {
	u.reader.Reset(u.cursor)
	for range runs {
		entry, err := u.reader.NextEntry()
		if entry.Ended == nil || !entry.Ended.Result.Success() || entry.OutputEnd-entry.OutputStart > model.MaxInline {
			d.log.Error("cannot read a warm agent's result; it is retired, and collected then", "unit", u.record.ID, "error", err)
			d.core.UnitLeaving(u.record.ID)
			u.send(ledger.Control{Op: ledger.OpRetire})
			return
		}
		u.report(d.core, entry.Assigned.Run, d.reportOf(u, entry))
	}
}
