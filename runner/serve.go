package runner

import (
	"bufio"
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/startup"
)

const (
	requestTimeout = 30 * time.Second
	acceptRetry    = 100 * time.Millisecond
)

// call is one request. Its handler holds no lock while it writes, so a client
// that does not read holds up nobody else.
type call struct {
	context.Context // ends when the client hangs up, or the daemon closes
	conn            net.Conn
	peer            *unix.Ucred
	tag             api.Tag
	request         []byte
	confirmations   chan struct{}
}

func (d *Daemon) accept() {
	for {
		conn, err := d.socket.Accept()
		if err == nil {
			d.workers.Go(func() { d.serve(conn) })
		} else if !d.sleep(acceptRetry) { // most likely out of descriptors
			return
		}
	}
}

func (d *Daemon) serve(conn net.Conn) {
	startup.GrowStack()
	ctx, hangUp := context.WithCancel(d.ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })
	c := &call{Context: ctx, conn: conn, confirmations: make(chan struct{}, 1)}
	err := d.receive(c)
	if err == nil {
		go func() {
			defer hangUp()
			for received := make([]byte, 1); ; prompt(c.confirmations) {
				if _, err := conn.Read(received); err != nil {
					return
				}
			}
		}()
		err = d.dispatch(c)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, errClosed) {
		_ = api.Write(conn, api.Failure, model.Unavailable.Wrap(err))
	}
}

func (d *Daemon) receive(c *call) (err error) {
	if c.peer, err = d.socket.admit(c.conn); err != nil {
		return err
	}
	if err := c.conn.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return err
	}
	c.tag, c.request, err = api.Read(bufio.NewReader(c.conn), api.MaxRequest)
	return errors.Join(err, c.conn.SetReadDeadline(time.Time{}))
}

func (d *Daemon) dispatch(c *call) error {
	switch c.tag {
	case api.Tag(api.Submit):
		return answer(c, api.Submit, d.submit)
	case api.Tag(api.Wait):
		return answer(c, api.Wait, d.wait)
	case api.Tag(api.Attend):
		return answer(c, api.Attend, d.keepFor)
	case api.Tag(api.Watch):
		return answer(c, api.Watch, d.watch)
	case api.Tag(api.Logs):
		return answer(c, api.Logs, d.logs)
	case api.Tag(api.Show):
		return answer(c, api.Show, d.show)
	case api.Tag(api.List):
		return answer(c, api.List, d.list)
	case api.Tag(api.Run):
		return answer(c, api.Run, d.run)
	case api.Tag(api.Status):
		return answer(c, api.Status, d.status)
	case api.Tag(api.Cancel):
		return answer(c, api.Cancel, d.cancelJobs)
	case api.Tag(api.Retry):
		return answer(c, api.Retry, d.retry)
	case api.Tag(api.Release):
		return answer(c, api.Release, d.releaseJobs)
	case api.Tag(api.Signal):
		return answer(c, api.Signal, d.signal)
	case api.Tag(api.Pause):
		return answer(c, api.Pause, d.pause)
	case api.Tag(api.Resume):
		return answer(c, api.Resume, d.resume)
	case api.Tag(api.Drain):
		return answer(c, api.Drain, d.drain)
	case api.Tag(api.Load):
		return answer(c, api.Load, d.load)
	case api.Tag(api.Reload):
		return answer(c, api.Reload, func(*call, api.None) ([]string, error) { return d.Reload() })
	}
	return model.Invalid.Errorf("this daemon has no method %d; restart it after an upgrade", c.tag)
}

// answer runs a handler, whose types must be the method's, and sends its last reply.
func answer[Request, Reply any](c *call, _ api.Method[Request, Reply], handler func(*call, Request) (Reply, error)) error {
	var request Request
	if err := codec.Decode(c.request, &request); err != nil {
		return model.Invalid.Errorf("malformed request: %v", err)
	}
	c.request = nil
	reply, err := handler(c, request)
	if err != nil {
		return err
	}
	return api.Write(c.conn, api.Last, &reply)
}

// partial sends a reply that is not the last.
func partial[Request, Reply any](c *call, _ api.Method[Request, Reply], reply Reply) error {
	return api.Write(c.conn, api.Partial, &reply)
}

// confirmed is partial, and returns once the client has dealt with the reply.
func confirmed[Request, Reply any](c *call, _ api.Method[Request, Reply], reply Reply) error {
	if err := api.Write(c.conn, api.Confirm, &reply); err != nil {
		return err
	}
	select {
	case <-c.confirmations:
		return nil
	case <-c.Done():
		return c.Err()
	}
}
