// Package ledger is what passes between the daemon and a unit's supervisor.
//
// A ledger is a file that is locked for as long as the unit has a process. It
// holds a header, and then records, which the two sides append in turn:
//
//	daemon      Setup, Triggers..., Assigned
//	supervisor  Begun, Stdout and Stderr..., Ended
//
// The supervisor reads an Assigned only once the daemon has sent OpAssigned.
// For a warm unit, everything from Assigned on repeats, and the supervisor writes
// the Assigned of a run that it takes from its Offers. Begun is written before
// the command hears of the run, so a free lock without it means that the run
// never began. Nothing is synced: after a reboot, only an Ended counts.
package ledger

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/model"
)

// Version is the format of ledgers and control messages.
const Version = 1

// The header is the magic, the version, and a byte that a warm supervisor sets
// when its process left without crashing.
const (
	magic        = "runner-ledger\n"
	leftCleanAt  = int64(len(magic) + 1)
	FirstRecord  = leftCleanAt + 1
	recordHeader = 9 // length, checksum, kind
	maxRecord    = 16 << 20
)

// Kind is a type of record.
type Kind uint8

// The kinds, and what they hold.
const (
	KindSetup    Kind = iota + 1 // Setup
	KindTriggers                 // a piece of the RUNNER_TRIGGERS file
	KindAssigned                 // Assigned
	KindBegun                    // Begun
	KindStdout                   // bytes
	KindStderr                   // bytes
	KindEnded                    // Ended
)

// Setup is the agent's definition, as far as the supervisor needs it.
type Setup struct {
	Command   []string      `cbor:"1,keyasint"`
	Env       []string      `cbor:"2,keyasint,omitempty"`
	Dir       string        `cbor:"3,keyasint,omitempty"`
	Stdin     bool          `cbor:"4,keyasint,omitempty"` // arguments go to standard input
	Warm      bool          `cbor:"5,keyasint,omitempty"`
	SecondOK  bool          `cbor:"6,keyasint,omitempty"`
	MaxOutput int64         `cbor:"7,keyasint,omitempty"`
	Timeout   time.Duration `cbor:"8,keyasint,omitempty"`
	Grace     time.Duration `cbor:"9,keyasint,omitempty"`

	StartTimeout   time.Duration `cbor:"10,keyasint,omitempty"`
	SilenceTimeout time.Duration `cbor:"11,keyasint,omitempty"`
	MemoryLimited  bool          `cbor:"12,keyasint,omitempty"`
	// Session is the launcher's, to tell a shutdown from a systemctl stop.
	Session string `cbor:"13,keyasint,omitempty"`
	// Sandboxed units keep their lock until systemd has cleaned up after them.
	Sandboxed bool `cbor:"14,keyasint,omitempty"`
}

// Assigned gives the supervisor a run.
type Assigned struct {
	Run  model.RunID `cbor:"1,keyasint"`
	At   model.Time  `cbor:"2,keyasint,omitempty"`
	Args []string    `cbor:"3,keyasint,omitempty"`
	Slot int         `cbor:"4,keyasint,omitempty"`
}

// Begun says that the command may have started.
type Begun struct {
	At model.Time `cbor:"1,keyasint"`
}

// Ended is a run's result. For all but a warm process that answered, the whole
// process tree is gone by then.
type Ended struct {
	At        model.Time      `cbor:"1,keyasint"`
	Result    coalesce.Result `cbor:"2,keyasint"`
	Usage     model.Usage     `cbor:"3,keyasint,omitempty"`
	Truncated bool            `cbor:"4,keyasint,omitempty"`
	// Unread is set if a warm process left after an earlier job, without reading this one.
	Unread bool `cbor:"5,keyasint,omitempty"`
}

// Header returns the start of a new ledger.
func Header() []byte { return append([]byte(magic), Version, 0) }

// ReadHeader checks a ledger's version, and returns its left-clean flag.
func ReadHeader(file io.ReaderAt) (leftClean bool, err error) {
	var header [FirstRecord]byte
	if _, err := file.ReadAt(header[:], 0); err != nil {
		return false, err
	}
	if string(header[:len(magic)]) != magic {
		return false, ErrDamaged
	}
	if version := header[len(magic)]; version != Version {
		return false, fmt.Errorf("%w: it has format %d, and this runner reads %d", ErrVersion, version, Version)
	}
	return header[leftCleanAt] != 0, nil
}

// ErrVersion is the error for a ledger of another release.
var ErrVersion = errors.New("the ledger is from another release")

// ErrDamaged is the error for a file that is not as it was written.
var ErrDamaged = errors.New("the ledger is damaged")

// Check returns an error unless a ledger can tell whether the run at offset has
// begun. It accepts one that is incomplete.
func Check(file io.ReaderAt, offset int64) error {
	if _, err := ReadHeader(file); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for r := NewReader(file, offset); ; {
		switch kind, _, err := r.Next(); {
		case r.Damaged:
			return ErrDamaged
		case kind == KindBegun || errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

// MarkLeftClean sets the header's flag.
func MarkLeftClean(file io.WriterAt) error {
	_, err := file.WriteAt([]byte{1}, leftCleanAt)
	return err
}

// AppendBytes appends a record of raw bytes.
func AppendBytes(records []byte, kind Kind, payload []byte) []byte {
	return seal(append(open(records, kind), payload...), len(records))
}

// Append appends a record that holds value.
func Append[T Setup | Assigned | Begun | Ended](records []byte, kind Kind, value *T) []byte {
	return seal(codec.Append(open(records, kind), value), len(records))
}

func open(records []byte, kind Kind) []byte {
	return append(records, 0, 0, 0, 0, 0, 0, 0, 0, byte(kind))
}

func seal(records []byte, start int) []byte {
	record := records[start:]
	binary.LittleEndian.PutUint32(record, uint32(len(record)-recordHeader))
	binary.LittleEndian.PutUint32(record[4:], crc32.ChecksumIEEE(record[8:]))
	return records
}

// Reader reads records in order.
type Reader struct {
	// Offset is where the next record starts.
	Offset int64
	// Damaged is set when the last Next met a whole record that fails its checksum.
	// A writer's death leaves only part of a record; a power cut may leave anything.
	Damaged bool

	file   io.ReaderAt
	in     *bufio.Reader
	record []byte
}

// NewReader reads from offset on.
func NewReader(file io.ReaderAt, offset int64) *Reader {
	r := &Reader{file: file, in: bufio.NewReader(nil)}
	r.Reset(offset)
	return r
}

// Reset moves to offset, and forgets what was read ahead.
func (r *Reader) Reset(offset int64) {
	r.Offset = offset
	r.in.Reset(io.NewSectionReader(r.file, offset, math.MaxInt64-offset))
}

// Next returns a record, whose payload is valid until the next call. It returns
// io.EOF where no whole, intact record follows; there may be one later.
func (r *Reader) Next() (kind Kind, payload []byte, err error) {
	if err := r.read(); err != nil {
		r.Reset(r.Offset)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = io.EOF
		}
		return 0, nil, err
	}
	r.Offset += int64(len(r.record))
	return Kind(r.record[8]), r.record[recordHeader:], nil
}

func (r *Reader) read() error {
	r.Damaged = false
	header, err := r.in.Peek(recordHeader)
	if err != nil {
		return err
	}
	size := int(min(binary.LittleEndian.Uint32(header), maxRecord)) + recordHeader
	if cap(r.record) < size {
		r.record = make([]byte, size)
	}
	r.record = r.record[:size]
	if _, err := io.ReadFull(r.in, r.record); err != nil {
		return err
	}
	if r.Damaged = binary.LittleEndian.Uint32(r.record[4:]) != crc32.ChecksumIEEE(r.record[8:]); r.Damaged {
		return io.EOF
	}
	return nil
}

// Expect reads the next record, which must be of the given kind, into value.
func Expect[T Setup | Assigned](r *Reader, kind Kind, value *T) error {
	found, payload, err := r.Next()
	if err != nil {
		return err
	}
	if found != kind {
		return fmt.Errorf("found a record of kind %d, not %d", found, kind)
	}
	return codec.Decode(payload, value)
}
