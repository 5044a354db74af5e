package ledger

import (
	"errors"
	"io"

	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/model"
)

// Entry is all that a ledger says of one run.
type Entry struct {
	Assigned Assigned
	Begun    *Begun
	Ended    *Ended
	// The output records lie between these offsets, and hold OutputSize bytes.
	OutputStart, OutputEnd int64
	OutputSize             int64
	// End is where the next run's records start.
	End int64
}

// NextEntry reads up to the end of the next run, or as far as it is written.
// It returns io.EOF if no further run is assigned.
func (r *Reader) NextEntry() (entry Entry, err error) {
	for entry.Ended == nil {
		kind, payload, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return entry, err
		}
		if !entry.absorb(kind, payload, r.Offset) {
			r.Reset(r.Offset - int64(len(payload)) - recordHeader)
			break
		}
		entry.End = r.Offset
	}
	if entry.Assigned.Run == 0 {
		return entry, io.EOF
	}
	return entry, nil
}

// absorb adds a record that ends at offset end, unless it is out of order.
func (e *Entry) absorb(kind Kind, payload []byte, end int64) bool {
	assigned := e.Assigned.Run != 0
	switch {
	case !assigned && (kind == KindSetup || kind == KindTriggers):
	case !assigned && kind == KindAssigned:
		var run Assigned
		if codec.Decode(payload, &run) != nil {
			return false
		}
		e.Assigned = run
	case assigned && e.Begun == nil && kind == KindBegun:
		e.Begun, e.OutputStart, e.OutputEnd = &Begun{}, end, end
		_ = codec.Decode(payload, e.Begun) // it has begun, whenever that was
	case e.Begun != nil && (kind == KindStdout || kind == KindStderr):
		e.OutputEnd, e.OutputSize = end, e.OutputSize+int64(len(payload))
	case e.Begun != nil && kind == KindEnded:
		var ended Ended
		if codec.Decode(payload, &ended) != nil {
			return false
		}
		e.Ended = &ended
	default:
		return false
	}
	return true
}

// SeekOutput moves to the output of a run, and reports whether it has begun.
func (r *Reader) SeekOutput(run model.RunID) bool {
	for found := false; ; {
		kind, payload, err := r.Next()
		var assigned Assigned
		switch {
		case err != nil:
			return false
		case kind == KindAssigned:
			found = codec.Decode(payload, &assigned) == nil && assigned.Run == run
		case kind == KindBegun && found:
			return true
		}
	}
}

// NextOutput is Next for as long as the records are output. It then returns
// io.EOF, and stays where it is.
func (r *Reader) NextOutput() (stderr bool, data []byte, err error) {
	start := r.Offset
	kind, data, err := r.Next()
	if err == nil && kind != KindStdout && kind != KindStderr {
		r.Reset(start)
		err = io.EOF
	}
	return kind == KindStderr, data, err
}
