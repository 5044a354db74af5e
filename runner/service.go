package runner

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// journalPatience is how long a stopping daemon goes on writing results.
const journalPatience = 2 * time.Second

// Serve makes a started daemon a service until ctx ends, and then closes it. It
// reloads on SIGHUP, and keeps systemd and its watchdog informed.
func (d *Daemon) Serve(ctx context.Context) error {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			d.log.Warn("cannot notify systemd", "error", err)
		}
	}
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		d.log.Warn("cannot read the watchdog's interval", "error", err)
	}
	notify(daemon.SdNotifyReady)
	for pings := time.Tick(watchdog / 3); ; {
		select {
		case <-hangUps:
			notify(daemon.SdNotifyReloading)
			_, _ = d.Reload() // it logs the outcome
			notify(daemon.SdNotifyReady)
		case <-pings:
			if err := d.Healthy(watchdog); err != nil {
				d.log.Error("the scheduler is stuck", "error", err)
			} else {
				notify(daemon.SdNotifyWatchdog)
			}
		case <-ctx.Done():
			notify(daemon.SdNotifyStopping)
			patience, cancel := context.WithTimeout(context.Background(), journalPatience)
			defer cancel()
			return d.Close(patience)
		}
	}
}
