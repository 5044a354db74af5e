package supervisor

import (
	"os"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

type stream uint8

const (
	stdout stream = iota
	stderr
)

const (
	diskRetry  = 200 * time.Millisecond
	maxPending = 256 << 10
)

// recorder writes one run's records. On a full disk it holds them until there
// is room, and the command waits once maxPending bytes are held.
type recorder struct {
	offset    int64
	outputAt  int64 // where the run's output starts
	pending   []byte
	room      int64 // of max_output
	truncated bool
	unread    bool // as in ledger.Ended
	journal   journalCopy
}

// begin marks the run as begun. Its Assigned record ends at offset, or is pending.
func (r *recorder) begin(offset, maxOutput int64) {
	r.offset, r.room, r.truncated = offset, maxOutput, false
	r.pending = ledger.Append(r.pending, ledger.KindBegun, &ledger.Begun{At: model.Now()})
	r.mustFlush()
	r.outputAt = r.offset
}

// keep records output, and returns the part that max_output had room for.
func (r *recorder) keep(from stream, data []byte) []byte {
	if int64(len(data)) > r.room {
		data, r.truncated = data[:r.room], true
	}
	if len(data) > 0 {
		r.room -= int64(len(data))
		r.pending = ledger.AppendBytes(r.pending, ledger.KindStdout+ledger.Kind(from), data)
	}
	return data
}

func (r *recorder) end(result coalesce.Result, usage model.Usage) {
	r.journal.endLines()
	r.pending = ledger.Append(r.pending, ledger.KindEnded, &ledger.Ended{
		At: model.Now(), Result: result, Usage: usage, Truncated: r.truncated, Unread: r.unread,
	})
	r.mustFlush()
}

func (r *recorder) full() bool { return len(r.pending) > maxPending && !r.flush() }

// flush reports whether everything is written.
func (r *recorder) flush() bool {
	r.journal.flush()
	if len(r.pending) == 0 {
		return true
	}
	if _, err := os.Stdin.WriteAt(r.pending, r.offset); err != nil {
		return false
	}
	r.offset += int64(len(r.pending))
	r.pending = r.pending[:0]
	return true
}

func (r *recorder) mustFlush() {
	for !r.flush() {
		time.Sleep(diskRetry)
	}
}
