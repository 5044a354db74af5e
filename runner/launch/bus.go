package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const (
	callTimeout = 25 * time.Second // as in D-Bus itself; a reload takes seconds
	// busPatience is how long a manager gets to rejoin a restarted bus.
	busPatience = 2 * time.Second
	retryPause  = 10 * time.Millisecond
	// maxCalls stays well inside dbus-daemon's limits on pending replies and on
	// descriptors in transit. The manager answers one call at a time anyway.
	maxCalls = 8
)

// sockets are the two ways to a manager. The bus costs less for each unit, since
// the private socket forces every signal on its clients, but may not be running.
type sockets struct{ bus, private string }

// connection is one authenticated socket.
type connection struct {
	*systemd.Conn
	socket  net.Conn // closing this ends even a blocked write
	manager dbus.BusObject
}

func dial(ctx context.Context, path string, isBus bool) (*connection, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	raw, err := dbus.DialUnix(socket.(*net.UnixConn))
	if err != nil {
		socket.Close()
		return nil, err
	}
	c := &connection{socket: socket, manager: raw.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1")}
	if err := c.greet(ctx, raw, isBus); err != nil {
		raw.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func (c *connection) greet(ctx context.Context, raw *dbus.Conn, isBus bool) (err error) {
	if err := raw.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		return err
	}
	if isBus {
		if err := raw.Hello(); err != nil {
			return err
		}
	} else {
		// The manager overlooks a first call that it reads along with the end of
		// the handshake, until more arrives.
		greeted, stop := context.WithCancel(ctx)
		defer stop()
		go func() {
			for pause(greeted) == nil {
				c.manager.Go("org.freedesktop.DBus.Peer.Ping", dbus.FlagNoReplyExpected, nil)
			}
		}()
	}
	// go-systemd asks for a second connection, for signals, which we do not use.
	if c.Conn, err = systemd.NewConnection(func() (*dbus.Conn, error) { return raw, nil }); err != nil {
		return err
	}
	if isBus { // failing to take back its subscription only costs time
		_ = raw.RemoveMatchSignalContext(ctx, dbus.WithMatchInterface("org.freedesktop.systemd1.Manager"), dbus.WithMatchMember("JobRemoved"))
	}
	return untilDelivered(ctx, func() error { return c.get(ctx, "Version", new(string)) })
}

// get reads a property of the manager. go-systemd's own way takes no context.
func (c *connection) get(ctx context.Context, name string, into any) error {
	return c.manager.CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, "org.freedesktop.systemd1.Manager", name).Store(into)
}

// client keeps one connection to a manager, and makes another when that breaks.
type client struct {
	sockets sockets
	calls   chan struct{} // a semaphore

	mutex      sync.Mutex
	connection *connection
	closed     bool
}

func newClient(s sockets) *client {
	return &client{sockets: s, calls: make(chan struct{}, maxCalls)}
}

// do makes a call. It repeats it only while it is sure that the manager never saw it.
func (c *client) do(ctx context.Context, call func(context.Context, *connection) error) error {
	select {
	case c.calls <- struct{}{}:
		defer func() { <-c.calls }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := c.connect(ctx)
	if err != nil {
		return fmt.Errorf("connect to systemd: %w", err)
	}
	// A caller that gives up early leaves the connection to the others.
	hangUp := time.AfterFunc(callTimeout-time.Second, func() { conn.socket.Close() })
	defer hangUp.Stop()
	return untilDelivered(ctx, func() error { return call(ctx, conn) })
}

func (c *client) get(ctx context.Context, name string, into any) error {
	return c.do(ctx, func(ctx context.Context, conn *connection) error { return conn.get(ctx, name, into) })
}

func (c *client) connect(ctx context.Context) (_ *connection, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.closed {
		return nil, net.ErrClosed
	}
	if c.connection != nil && c.connection.Connected() {
		return c.connection, nil
	}
	busCtx, cancel := context.WithTimeout(ctx, busPatience)
	defer cancel()
	if c.connection, err = dial(busCtx, c.sockets.bus, true); err != nil {
		c.connection, err = dial(ctx, c.sockets.private, false)
	}
	return c.connection, err
}

func (c *client) Close() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.closed = true
	if c.connection != nil {
		c.connection.socket.Close()
		c.connection.Close()
	}
	return nil
}

// untilDelivered repeats a call while the bus says that the manager is not on
// it, as happens during a re-exec.
func untilDelivered(ctx context.Context, call func() error) error {
	for {
		err := call()
		name := errorName(err)
		absent := name == "org.freedesktop.DBus.Error.ServiceUnknown" || name == "org.freedesktop.DBus.Error.NameHasNoOwner"
		if !absent || pause(ctx) != nil {
			return err
		}
	}
}

func errorName(err error) string {
	reply, _ := errors.AsType[dbus.Error](err)
	return reply.Name
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
	return ctx.Err()
}
