// Package writer keeps the journal up to date with a daemon's store. It is apart
// from package journal so that watershed starts without a store or a logger.
package writer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/runner/journal"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

const (
	// maxNoticedJobs bounds the notices that wait for a slow journald.
	maxNoticedJobs = 1 << 18
	// A round of more notices than this has those that are alike merged.
	maxSeparate = 16
	sendRetry   = 250 * time.Millisecond
	relayRetry  = 10 * time.Second
	// closePatience is how long Close waits for a journald that takes no results.
	closePatience = 5 * time.Second
)

// Options say what a Writer writes, and how.
type Options struct {
	Results *store.Store
	// Written is the last result that an earlier Writer is known to have written.
	Written store.Seq
	// StartRelay is nil where there can be no relay.
	StartRelay StartRelay
	Log        hclog.Logger
}

// Writer writes a scheduler's events in the background, so that journald holds
// up nobody. Results come from the store and are written at least once; other
// events are dropped if too many wait.
type Writer struct {
	options Options
	journal *journal.Journal
	written atomic.Uint64
	// wellUntil is when results last went out, or when a pause for the rate limit ends.
	wellUntil atomic.Pointer[time.Time]

	paced      paced
	relay      *relay
	relayAfter time.Time

	wake, closing, done chan struct{}
	abort               context.CancelFunc

	mutex   sync.Mutex
	notices [][]model.Notice // by batch
	noticed int              // jobs in notices
}

// New starts with the results that the last daemon left unwritten.
func New(options Options) (*Writer, error) {
	j, err := journal.Open()
	if err != nil {
		return nil, err
	}
	w := &Writer{options: options, journal: j, wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{})}
	warn := sync.OnceFunc(func() {
		options.Log.Warn("results are reaching the journal late, so that journald's rate limit drops none")
	})
	w.paced = paced{journal: j, onWait: func(until time.Time) {
		w.wellUntil.Store(&until)
		warn()
	}}
	w.wellUntil.Store(new(time.Time))
	w.written.Store(uint64(options.Written))
	var ctx context.Context
	ctx, w.abort = context.WithCancel(context.Background())
	go w.run(ctx)
	return w, nil
}

// Written returns the last result that journald has been given.
func (w *Writer) Written() store.Seq { return store.Seq(w.written.Load()) }

// Saved tells the writer of batches that are now in the store.
func (w *Writer) Saved(batches []*model.Batch) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, batch := range batches {
		kept := 0
		for ; kept < len(batch.Notices) && w.noticed < maxNoticedJobs; kept++ {
			w.noticed += max(len(batch.Notices[kept].Jobs), 1)
		}
		if kept > 0 {
			w.notices = append(w.notices, batch.Notices[:kept])
		}
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Close writes what is left, until ctx ends or journald has taken nothing for a while.
func (w *Writer) Close(ctx context.Context) {
	close(w.closing)
	defer context.AfterFunc(ctx, w.abort)()
	w.awaitDone()
	w.abort()
	<-w.done
	w.dropRelay()
	_ = w.journal.Close()
}

func (w *Writer) awaitDone() {
	for left := closePatience; left > 0; left = time.Until(w.wellUntil.Load().Add(closePatience)) {
		select {
		case <-w.done:
			return
		case <-time.After(left):
		}
	}
}

func (w *Writer) run(ctx context.Context) {
	defer close(w.done)
	for closing, failing := false, false; ; {
		err := w.round(ctx)
		if err != nil {
			if !failing && ctx.Err() == nil {
				w.options.Log.Warn("cannot write to the journal; results will be written later", "error", err)
			}
			w.dropRelay()
		}
		switch failing = err != nil; {
		case failing && sleep(ctx, sendRetry) == nil:
		case failing || closing:
			return
		default:
			select {
			case <-w.wake:
			case <-w.closing:
				closing = true
			}
		}
	}
}

// round writes all that there is.
func (w *Writer) round(ctx context.Context) error {
	for {
		// Read first, so that the notices that came before these results are here too.
		runs, last, err := w.options.Results.EndedAfter(w.Written())
		if err != nil {
			return err
		}
		var entries []journal.Entry
		for _, notice := range w.takeNotices() {
			entries = append(entries, w.journal.NoticeEntries(notice)...)
		}
		if err := w.send(ctx, entries, false); err != nil || len(runs) == 0 {
			return err
		}
		entries = entries[:0]
		for _, run := range runs {
			entries = append(entries, w.journal.FinishedEntries(run)...)
		}
		if err := w.send(ctx, entries, true); err != nil {
			return err
		}
		w.written.Store(uint64(last))
		w.wellUntil.Store(new(time.Now()))
	}
}

func (w *Writer) send(ctx context.Context, entries []journal.Entry, vital bool) (err error) {
	if len(entries) == 0 {
		return nil
	}
	if w.relay == nil && w.options.StartRelay != nil && time.Now().After(w.relayAfter) {
		// Until it may be tried again, a relay that fails leaves the direct route.
		w.relayAfter = time.Now().Add(relayRetry)
		if w.relay, err = newRelay(ctx, w.options.StartRelay); err != nil && ctx.Err() == nil {
			w.options.Log.Warn("cannot start the journal relay", "error", err)
		}
	}
	if w.relay != nil {
		if err = w.relay.send(ctx, entries, vital); err == nil && vital {
			w.relayAfter = time.Time{} // relays work here, so a dead one is replaced at once
		}
		return err
	}
	return w.paced.send(ctx, entries, vital)
}

func (w *Writer) dropRelay() {
	if w.relay != nil {
		w.relay.close()
		w.relay = nil
	}
}

func (w *Writer) takeNotices() []model.Notice {
	w.mutex.Lock()
	batches := w.notices
	w.notices, w.noticed = nil, 0
	w.mutex.Unlock()
	notices := slices.Concat(batches...)
	if len(notices) <= maxSeparate {
		return notices
	}
	return merge(notices)
}

// merge makes one notice of those that differ only in their jobs and run.
func merge(notices []model.Notice) (merged []model.Notice) {
	type likeness struct {
		event                   model.Event
		agent, host, unit, text string
	}
	places := map[likeness]int{}
	for _, n := range notices {
		like := likeness{n.Event, n.Agent, n.Host, n.Unit, n.Text}
		at, seen := places[like]
		if !seen {
			n.Jobs = slices.Clip(n.Jobs)
			places[like], merged = len(merged), append(merged, n)
			continue
		}
		if merged[at].Jobs = append(merged[at].Jobs, n.Jobs...); merged[at].Run != n.Run {
			merged[at].Run = 0
		}
	}
	return merged
}
