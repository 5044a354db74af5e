package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// Relay returns a function that starts a unit, exempt from journald's rate
// limit, which copies each packet from one socket to another until the first
// ends. It returns nil unless this process can ask the system manager, since
// journald counts all units of a user's manager as one.
func Relay(name string) func(ctx context.Context, from, to *os.File) error {
	sockets, err := findManager()
	if err != nil || os.Geteuid() != 0 {
		return nil
	}
	return func(ctx context.Context, from, to *os.File) error {
		defer runtime.KeepAlive([]*os.File{from, to})
		dd, err := exec.LookPath("/bin/dd")
		if err != nil {
			return err
		}
		properties := []systemd.Property{
			systemd.PropDescription("runner: results on their way to the journal"),
			systemd.PropExecStart([]string{dd, "bs=128K", "status=none"}, false),
			{Name: "StandardInputFileDescriptor", Value: dbus.MakeVariant(dbus.UnixFD(from.Fd()))},
			{Name: "StandardOutputFileDescriptor", Value: dbus.MakeVariant(dbus.UnixFD(to.Fd()))},
			{Name: "StandardError", Value: dbus.MakeVariant("null")},
			{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
			// Without a conflict with shutdown, it stays for the last results.
			{Name: "DefaultDependencies", Value: dbus.MakeVariant(false)},
			// Some versions take 0 for the default, rather than for no limit.
			{Name: "LogRateLimitIntervalUSec", Value: dbus.MakeVariant(uint64(time.Millisecond.Microseconds()))},
			{Name: "LogRateLimitBurst", Value: dbus.MakeVariant(uint32(1_000_000))},
		}
		manager := &systemdLauncher{client: newClient(sockets)}
		defer manager.Close()
		return manager.startUnit(ctx, fmt.Sprintf("%s.%d.service", name, time.Now().UnixMicro()), properties)
	}
}
