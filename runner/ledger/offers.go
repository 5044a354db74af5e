package ledger

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/codec"
)

// Offers are Assigned records in a pipe that both sides read. A warm supervisor that
// has answered a run takes one, and the daemon takes back the rest. The kernel
// orders the two reads, so the daemon never waits for a supervisor.
type Offers struct {
	// Out is the end that the supervisor is sent.
	Out     int
	in      int
	records []byte
	posted  int // bytes
}

// Each offer is padded to offerSize, so that a read takes whole ones, and its last byte
// says whether another followed it. A pipe holds MaxOffers.
const (
	offerSize  = 512
	followedAt = offerSize - 1
	MaxOffers  = 128
)

// NewOffers returns the daemon's side.
func NewOffers() (*Offers, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	return &Offers{Out: ends[0], in: ends[1]}, nil
}

// Add puts a run behind the others for Post, unless it is too large.
func (o *Offers) Add(run *Assigned) (added bool) {
	start := len(o.records)
	records := Append(o.records, KindAssigned, run)
	if len(records) > start+followedAt {
		return false
	}
	if o.records = append(records, make([]byte, start+offerSize-len(records))...); start > 0 {
		o.records[start-offerSize+followedAt] = 1
	}
	return true
}

// Post offers as many of the runs as the pipe takes, which is whole pages.
func (o *Offers) Post() {
	written, _ := unix.Write(o.in, o.records)
	o.posted = max(written, 0)
}

// Recall empties the pipe, and returns how many runs the supervisor took.
func (o *Offers) Recall() (taken int) {
	if o.posted > 0 {
		left, _ := unix.Read(o.Out, o.records[:o.posted]) // its one error is that none is left
		taken = (o.posted - max(left, 0)) / offerSize
	}
	o.records, o.posted = o.records[:0], 0
	return taken
}

// Close releases the pipe.
func (o *Offers) Close() { _, _ = unix.Close(o.in), unix.Close(o.Out) }

// Taker is the supervisor's side.
type Taker struct {
	Pipe int // 0 until the daemon has sent it
	last [offerSize]byte
}

// recallPatience is how long a daemon gets to post again. It takes the offers back for
// every event, and a unit that went idle each time would be another event.
const recallPatience = 2 * time.Millisecond

// Take returns the next offer and its record, which is nil if there is none.
func (t *Taker) Take() (run Assigned, record []byte, err error) {
	n, _ := unix.Read(t.Pipe, t.last[:])
	if n <= 0 && t.last[followedAt] != 0 {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(t.Pipe), Events: unix.POLLIN}}, int(recallPatience.Milliseconds()))
		n, _ = unix.Read(t.Pipe, t.last[:])
	}
	if n != offerSize {
		t.last[followedAt] = 0
		return run, nil, nil
	}
	record = t.last[:min(recordHeader+binary.LittleEndian.Uint32(t.last[:]), followedAt)]
	err = codec.Decode(record[recordHeader:], &run)
	return run, record, err
}
