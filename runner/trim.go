package runner

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
)

const (
	burstJobs = 5000
	trimQuiet = 500 * time.Millisecond
)

// trimmer gives a burst's garbage back to the system once the daemon is quiet,
// which the runtime would take minutes to do.
type trimmer struct {
	changed atomic.Int64 // jobs, since the last trim
	timer   *time.Timer
}

// note counts saved jobs. A trim costs as much as the queue is long, so it waits for as many changes.
func (t *trimmer) note(changed, unfinished int) {
	if t.changed.Add(int64(changed)) < int64(max(burstJobs, unfinished/2)) {
		return
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	t.timer = time.AfterFunc(trimQuiet, func() {
		t.changed.Store(0)
		runtime.GC() // the store's pooled pages outlive one collection
		debug.FreeOSMemory()
	})
}
