// Package api is the protocol of the daemon's socket. A connection carries one
// call: a request, any number of partial replies, and a last reply or a failure.
// Each is a frame: a version, a tag, a length and a CBOR value.
package api

import (
	"bytes"
	"encoding/binary"
	"io"

	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/model"
)

// Version is the protocol's. Adding a method or a field does not change it.
const Version = 1

// MaxRequest is the size of the largest request that a daemon reads.
const MaxRequest = 16 << 20

// Tag says what a frame holds. A request's tag is its Method.
type Tag uint8

// The tags of replies.
const (
	Partial Tag = iota
	Last
	Failure // a model.Error
	// Confirm is Partial, and the client sends one byte when it has dealt with it.
	Confirm
)

const headerSize = 6

// Write sends one frame.
func Write[T any](out io.Writer, tag Tag, value *T) error {
	frame := codec.Append(make([]byte, headerSize, 256), value)
	frame[0], frame[1] = Version, byte(tag)
	binary.BigEndian.PutUint32(frame[2:], uint32(len(frame)-headerSize))
	_, err := out.Write(frame)
	return err
}

// Read receives one frame. If the frame is at fault, the error is a *model.Error.
func Read(in io.Reader, limit uint32) (tag Tag, value []byte, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[2:])
	switch {
	case header[0] != Version:
		return 0, nil, model.Invalid.Errorf("the other side speaks protocol %d, and this runner speaks %d", header[0], Version)
	case size > limit:
		return 0, nil, model.Invalid.Errorf("the request has %d bytes, and the limit is %d", size, limit)
	}
	// Memory follows the bytes that arrive, not the length that is claimed.
	body := bytes.NewBuffer(make([]byte, 0, min(size, 1<<20)+bytes.MinRead))
	_, err = io.CopyN(body, in, int64(size))
	return Tag(header[1]), body.Bytes(), err
}
