// Package client lets Go programs submit jobs to a daemon, and operate it.
//
// Until a Client has reached its daemon once, a call fails at once if there is
// none. From then on calls outlive a restart: those that wait for jobs try until
// their context ends, and the others for half a minute. Refusals are of type
// *model.Error.
package client

import (
	"bufio"
	"context"
	"errors"
	"math"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/places"
)

// How long a call tries to find its daemon again.
const (
	briefly = 30 * time.Second
	forever = time.Duration(math.MaxInt64)
)

// Client calls one daemon. It holds no connection, and is safe for concurrent use.
type Client struct {
	socket  string
	reached atomic.Bool
}

// New returns a client of the daemon at socket. With "", it finds the daemon as
// the runner command does.
func New(socket string) *Client {
	if socket == "" {
		socket = places.ClientSocket()
	}
	return &Client{socket: socket}
}

// Expect makes calls wait for the daemon as if it had been reached already.
func (c *Client) Expect() *Client {
	c.reached.Store(true)
	return c
}

// broken is the error for a connection that failed.
type broken struct{ error }

func ask[Request, Reply any](ctx context.Context, c *Client, method api.Method[Request, Reply], request Request) (reply Reply, err error) {
	err = stream(ctx, c, method, briefly, func() Request { return request }, func(r Reply) error { reply = r; return nil })
	return reply, err
}

// stream makes a call, and makes it again, with a new request, whenever the
// connection fails.
func stream[Request, Reply any](
	ctx context.Context, c *Client, method api.Method[Request, Reply], patience time.Duration, request func() Request, each func(Reply) error,
) error {
	start := time.Now()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := attempt(ctx, c, method, request(), each)
		failure, isBroken := errors.AsType[broken](err)
		switch {
		case !isBroken:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(failure.error, os.ErrPermission):
			return model.Denied.Errorf("no permission to use %s: join the group %s (sudo usermod -aG %[2]s $USER), and log in again", c.socket, places.Group)
		case !c.reached.Load() || time.Since(start) > patience:
			if errno, ok := errors.AsType[syscall.Errno](failure.error); ok {
				err = errno
			}
			return model.Unavailable.Errorf("no daemon answers at %s: %v (start runner.socket, or runner daemon)", c.socket, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func attempt[Request, Reply any](ctx context.Context, c *Client, method api.Method[Request, Reply], request Request, each func(Reply) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	conn, err := dial(ctx, c.socket)
	if err != nil {
		if errors.Is(err, syscall.EAGAIN) { // its backlog is full
			c.reached.Store(true)
		}
		return broken{err}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	c.reached.Store(true)

	// A daemon that refuses a request does not read it all, and its answer says why.
	_ = api.Write(conn, api.Tag(method), &request)
	for in := bufio.NewReader(conn); ; {
		tag, value, err := api.Read(in, math.MaxUint32)
		if refusal, ok := errors.AsType[*model.Error](err); ok {
			return refusal
		} else if err != nil {
			return broken{err}
		}
		if tag == api.Failure {
			refusal := new(model.Error)
			if err := codec.Decode(value, refusal); err != nil {
				return err
			}
			return refusal
		}
		var reply Reply
		if err := codec.Decode(value, &reply); err != nil {
			return err
		}
		if err := each(reply); err != nil || tag == api.Last {
			return err
		}
		if tag == api.Confirm {
			_, _ = conn.Write([]byte{0}) // the next read meets any error
		}
	}
}
