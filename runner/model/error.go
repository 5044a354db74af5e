package model

import (
	"errors"
	"fmt"
)

// Code tells a caller what to do about an Error.
type Code string

// The codes. After Unavailable and QueueFull, the same call may work later.
const (
	Unavailable Code = "unavailable"
	QueueFull   Code = "queue-full"
	Invalid     Code = "invalid"
	NotFound    Code = "not-found"
	Denied      Code = "denied"
)

// Error is a refusal that can cross the socket.
type Error struct {
	Code    Code   `cbor:"1,keyasint" json:"code"`
	Message string `cbor:"2,keyasint" json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with this code.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// Wrap returns err's text as an Error, with this code unless it has its own.
func (c Code) Wrap(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		c = coded.Code
	}
	return &Error{Code: c, Message: err.Error()}
}

// NoSuchJob is the error for an id that was never given out, or was pruned.
func NoSuchJob(id JobID) *Error {
	return NotFound.Errorf("no job %d (it never existed, or has been pruned)", id)
}
