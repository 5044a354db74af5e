package nomad

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/nomad/wire"
)

// TaskStats reports the CPU and memory of the task's run, and zero while it waits.
func (d *Driver) TaskStats(ctx context.Context, request *wire.StatsRequest, send func(*wire.StatsReply) error) error {
	t, err := d.task(request.TaskId)
	if err != nil {
		return err
	}
	interval := max(request.Interval.AsDuration(), time.Second) // the daemon's readings are no fresher
	var last api.LoadReply
	for {
		if load, err := t.daemon.Load(ctx, t.Job); err == nil {
			stats := &wire.TaskStats{Id: t.config.Id, Time: timestamppb.Now(), Usage: usage(last, load, d.settings.Load().coreMHz)}
			if err := send(&wire.StatsReply{Stats: stats}); err != nil {
				return err
			}
			last = load
		}
		if !sleep(ctx, interval) {
			return nil
		}
		if _, err := d.task(request.TaskId); err != nil {
			return nil
		}
	}
}

func usage(before, now api.LoadReply, coreMHz float64) *wire.Usage {
	cpu := &wire.CPUUsage{Measured: []wire.CPUField{
		wire.CPUField_SYSTEM_MODE, wire.CPUField_USER_MODE, wire.CPUField_PERCENT, wire.CPUField_TOTAL_TICKS,
	}}
	if elapsed := now.At.Sub(before.At); now.Unit == before.Unit && elapsed > 0 {
		// A process that is reaped during a reading can be missed by it.
		percent := func(used time.Duration) float64 { return 100 * max(used, 0).Seconds() / elapsed.Seconds() }
		cpu.UserMode, cpu.SystemMode = percent(now.User-before.User), percent(now.System-before.System)
		cpu.Percent = cpu.UserMode + cpu.SystemMode
		cpu.TotalTicks = cpu.Percent / 100 * coreMHz
	}
	return &wire.Usage{Cpu: cpu, Memory: &wire.MemoryUsage{Rss: uint64(now.Resident), Measured: []wire.MemoryField{wire.MemoryField_RSS}}}
}

// coreSpeed returns the MHz that Nomad counts for one busy core.
func coreSpeed(topology *wire.Topology) float64 {
	var total uint64
	for _, core := range topology.GetCores() {
		total += cmp.Or(core.MaxSpeed, core.BaseSpeed, core.GuessSpeed)
	}
	return float64(cmp.Or(topology.GetOverrideTotalCompute(), total)) / float64(max(len(topology.GetCores()), 1))
}
