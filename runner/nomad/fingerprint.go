package nomad

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/nomad/wire"
	"example.org/unit-runner/runner/version"
)

const (
	fingerprintInterval = 2 * time.Second
	// A daemon that is back within this time was never unhealthy.
	healthPatience = 3 * time.Second
)

// Fingerprint reports the daemon's health and agents: at once, and when they change.
func (d *Driver) Fingerprint(ctx context.Context, _ *wire.Empty, send func(*wire.Fingerprint) error) error {
	socket := d.settings.Load().socket
	daemon := client.New(socket) // not expected, or Nomad's start would wait for it
	var last *wire.Fingerprint
	for {
		if now := fingerprint(ctx, daemon, socket); !proto.Equal(now, last) {
			if err := send(now); err != nil {
				return err
			}
			last = now
		}
		if !sleep(ctx, fingerprintInterval) {
			return nil
		}
	}
}

func fingerprint(ctx context.Context, daemon *client.Client, socket string) *wire.Fingerprint {
	ctx, cancel := context.WithTimeout(ctx, healthPatience)
	defer cancel()
	report := &wire.Fingerprint{Health: wire.Health_UNHEALTHY, Attributes: map[string]*wire.Attribute{}}
	set := func(name string, values ...string) {
		slices.Sort(values)
		report.Attributes["driver."+Name+"."+name] = &wire.Attribute{Text: new(strings.Join(values, ","))}
	}
	set("version", version.Number)
	status, err := daemon.Status(ctx, false)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		report.Description = "no daemon answers at " + socket
		return report
	case err != nil:
		report.Description = err.Error()
		return report
	case status.Trouble != "":
		report.Description = status.Trouble
	default:
		report.Health, report.Description = wire.Health_HEALTHY, "Healthy"
	}
	var agents, hosts []string
	for _, agent := range status.Agents {
		if agent.Configured {
			agents = append(agents, agent.Tally.Agent)
		}
	}
	for _, host := range status.Hosts {
		hosts = append(hosts, host.Name)
	}
	set("agents", agents...)
	set("hosts", hosts...)
	set("launcher", status.Launcher)
	return report
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
