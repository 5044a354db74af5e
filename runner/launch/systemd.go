package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// The manager holds a match rule on the bus for each job that it has yet to run,
// runs jobs only while no call is waiting, and is thrown off the bus at 512 rules.
// So after each burst of starts we wait for its queue to be short.
const (
	burstOfStarts = 64
	shortQueue    = 128
)

// systemdLauncher starts each supervisor as a transient service.
type systemdLauncher struct {
	*client
	self *identity
	// burst holds the starts left in this burst, and is empty while one is counted.
	burst  chan int
	checks atomic.Uint64 // numbers the names that Check tries
}

// findManager returns the way to this account's manager, or why there is none.
func findManager() (sockets, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return sockets{}, errors.New("systemd is not running")
	}
	uid := os.Geteuid()
	if uid == 0 {
		return sockets{bus: "/run/dbus/system_bus_socket", private: "/run/systemd/private"}, nil
	}
	// After su or under cron, the variable is another account's or is missing.
	for _, dir := range []string{os.Getenv("XDG_RUNTIME_DIR"), "/run/user/" + strconv.Itoa(uid)} {
		s := sockets{bus: filepath.Join(dir, "bus"), private: filepath.Join(dir, "systemd/private")}
		var stat syscall.Stat_t
		if filepath.IsAbs(dir) && syscall.Stat(s.private, &stat) == nil && int(stat.Uid) == uid {
			return s, nil
		}
	}
	return sockets{}, errors.New("this account has no systemd user manager; loginctl enable-linger starts one")
}

func newSystemdLauncher(self *identity, s sockets) (Launcher, error) {
	l := &systemdLauncher{client: newClient(s), self: self, burst: make(chan int, 1)}
	l.burst <- 0
	if _, _, err := l.Session(context.Background()); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (*systemdLauncher) Kind() Kind     { return Systemd }
func (l *systemdLauncher) System() bool { return l.self.isRoot() }

func (l *systemdLauncher) Session(ctx context.Context) (id string, stopping bool, err error) {
	boot, err := BootID()
	if err != nil {
		return "", false, err
	}
	var state string
	var started uint64 // kept across a re-exec
	err = l.do(ctx, func(ctx context.Context, c *connection) error {
		// In this order, a manager replaced between the two shows in the id.
		if err := c.get(ctx, "SystemState", &state); err != nil {
			return err
		}
		return c.get(ctx, "UserspaceTimestampMonotonic", &started)
	})
	if err != nil {
		return "", false, err
	}
	return boot + "/" + strconv.FormatUint(started, 10), state == "stopping", nil
}

func (l *systemdLauncher) Start(ctx context.Context, r Request) error {
	properties, err := l.self.unitFor(r).Properties()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	properties = append(properties,
		systemd.Property{Name: "StandardInputFileDescriptor", Value: dbus.MakeVariant(dbus.UnixFD(r.Stdin.Fd()))},
		systemd.Property{Name: "StandardErrorFileDescriptor", Value: dbus.MakeVariant(dbus.UnixFD(r.Control.Fd()))})
	defer runtime.KeepAlive(r)

	if err = l.pace(ctx); err == nil {
		err = l.startUnit(ctx, r.Name, properties)
	}
	if isRefusal(err) {
		err = fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", r.Name, err)
	}
	return nil
}

func (l *systemdLauncher) startUnit(ctx context.Context, name string, properties []systemd.Property) error {
	return l.do(ctx, func(ctx context.Context, c *connection) error {
		// "fail", so that a start can never cancel a shutdown.
		_, err := c.StartTransientUnitContext(ctx, name, "fail", properties, nil)
		return err
	})
}

func (l *systemdLauncher) pace(ctx context.Context) error {
	var left int
	select {
	case left = <-l.burst:
		defer func() { l.burst <- left }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if left == 0 {
		if err := l.do(ctx, awaitShortQueue); err != nil {
			return err
		}
		left = burstOfStarts
	}
	left--
	return nil
}

func awaitShortQueue(ctx context.Context, c *connection) error {
	for {
		var jobs uint32
		if err := c.get(ctx, "NJobs", &jobs); err != nil || jobs < shortQueue {
			return err
		}
		if err := pause(ctx); err != nil {
			return fmt.Errorf("systemd has %d jobs queued: %w", jobs, err)
		}
	}
}

// isRefusal reports whether the request itself is at fault.
func isRefusal(err error) bool {
	switch errorName(err) {
	case "org.freedesktop.DBus.Error.InvalidArgs",
		"org.freedesktop.DBus.Error.PropertyReadOnly",
		"org.freedesktop.DBus.Error.UnknownProperty",
		"org.freedesktop.DBus.Error.NotSupported",
		"org.freedesktop.DBus.Error.AccessDenied",
		"org.freedesktop.DBus.Error.InteractiveAuthorizationRequired",
		"org.freedesktop.systemd1.BadUnitSetting",
		"org.freedesktop.systemd1.UnitMasked",
		"System.Error.ENXIO": // a value of the wrong type
		return true
	}
	_, unsendable := errors.AsType[dbus.FormatError](err)
	return unsendable
}
