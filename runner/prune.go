package runner

import (
	"sync"
	"time"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

// pruneGap is the least time between two passes over the history.
const pruneGap = time.Second

// pruner enforces keep and max_disk. It belongs to the committer's goroutine,
// and sleeps until there can be something to delete.
type pruner struct {
	daemon *Daemon
	timer  *time.Timer
	last   model.Time // when the last pass ended
	oldest model.Time // no run that may still go ended earlier; 0 if there is none
	due    model.Time
	resume store.Seq
}

func newPruner(d *Daemon) *pruner {
	p := &pruner{daemon: d, timer: time.NewTimer(pruneGap), last: model.Now(), oldest: 1}
	p.schedule()
	return p
}

// schedule sets the timer, after anything that adds history or changes its limits.
func (p *pruner) schedule() {
	config, size := p.daemon.Config(), p.daemon.history.Bytes
	if size == 0 {
		p.due, p.oldest = 0, 0
		p.timer.Stop()
		return
	}
	if p.oldest == 0 {
		p.oldest = model.Now()
	}
	due := p.last.Add(pruneGap)
	if p.resume != 0 {
		due = p.last
	} else if size <= config.MaxDisk {
		due = max(due, p.oldest.Add(config.Keep))
	}
	if due != p.due {
		p.due = due
		p.timer.Reset(due.Sub(model.Now()))
	}
}

func (p *pruner) prune() {
	d := p.daemon
	pruned, err := p.pass()
	if err != nil {
		d.log.Error("cannot prune the history", "error", err)
	} else {
		d.inspect(func() { d.history = pruned.History })
		p.oldest = pruned.Oldest
	}
	p.last, p.due, p.resume = model.Now(), 0, pruned.Resume
	p.schedule()
}

func (p *pruner) pass() (store.Pruned, error) {
	d := p.daemon
	if journaled := d.journaled(); journaled > d.history.Journaled {
		// On a full disk this fails, and what was journaled before may still go.
		_, _ = d.store.Commit(nil, journaled)
	}
	config := d.Config()
	dependedOn := sync.OnceValue(d.core.DependedOn)
	keep := store.Retention{
		Before: model.Now().Add(-config.Keep), MaxBytes: config.MaxDisk,
		// These may take the mutex, since none of its holders waits for a write transaction.
		Awaited: func(job *model.Job) (awaited bool) {
			d.inspect(func() { awaited = d.awaited(job) })
			return awaited
		},
		Protected: func(job *model.Job) (needed bool) {
			d.inspect(func() { needed = d.core.Knows(job.ID) || dependedOn()[job.ID] })
			return needed
		},
	}
	d.inspect(func() {
		for seen := range d.watchers {
			if keep.Seen == nil || *seen < *keep.Seen {
				keep.Seen = new(*seen)
			}
		}
	})
	return d.store.Prune(p.resume, keep)
}
