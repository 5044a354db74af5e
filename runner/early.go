package runner

import (
	"context"
	"slices"
	"time"

	"example.org/unit-runner/runner/sched"
)

// earlyLife is how long a supervisor that was started early waits for its launch.
const earlyLife = 500 * time.Millisecond

// earlyUnit is a supervisor that is started before its launch is due, so that
// systemd's work overlaps a commit or the run before. It takes no slot and is not
// saved: it runs nothing until it is assigned its run, and leaves if its daemon does.
type earlyUnit struct {
	forecast sched.Effect
	offer    chan *link
	dismiss  context.CancelFunc
	gone     chan struct{} // closed once it has left unused, and its name is free
}

// startEarly holds the mutex.
func (d *Daemon) startEarly(forecast sched.Effect) {
	id := forecast.Unit
	if d.early[id] != nil || d.units[id] != nil {
		return
	}
	wanted, dismiss := context.WithCancel(d.ctx)
	e := &earlyUnit{forecast: forecast, offer: make(chan *link), dismiss: dismiss, gone: make(chan struct{})}
	d.early[id] = e
	d.workers.Go(func() {
		defer dismiss()
		u := d.unitFor(forecast.Record)
		d.startSupervisor(u, forecast)
		select {
		case e.offer <- &u.link:
			return
		case <-wanted.Done():
		case <-time.After(earlyLife):
		}
		u.unlink()
		go d.discard(e, u)
	})
}

func (d *Daemon) discard(e *earlyUnit, u *unit) {
	close(u.connected)
	if u.hangUp(); u.ledger != nil {
		d.awaitLock(u)
		u.ledger.Close()
	}
	d.inspect(func() {
		if d.early[u.record.ID] == e {
			delete(d.early, u.record.ID)
		}
	})
	close(e.gone)
}

// take returns the supervisor if it was started for exactly this launch, and so
// after each of its jobs had come. Otherwise it returns nil, once that is gone.
func (e *earlyUnit) take(ctx context.Context, launch sched.Effect) *link {
	if e == nil {
		return nil
	}
	offer := e.offer
	if was := e.forecast; was.Program != launch.Program || was.Record.Host != launch.Record.Host || !slices.Equal(was.Members, launch.Members) {
		offer = nil
		e.dismiss()
	}
	select {
	case taken := <-offer:
		return taken
	case <-e.gone:
	case <-ctx.Done():
	}
	return nil
}
