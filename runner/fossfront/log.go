package fossfront

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func logLevel(verbose int, quiet bool) hclog.Level {
	switch {
	case verbose > 1:
		return hclog.Trace
	case verbose == 1:
		return hclog.Debug
	case quiet:
		return hclog.Warn
	}
	return hclog.Info
}

// eventLog logs what the agents do.
type eventLog struct {
	log   hclog.Logger
	quiet bool
}

func (e eventLog) saved(batch *model.Batch) {
	if !e.log.IsInfo() {
		return
	}
	type line struct {
		run   model.RunID
		level hclog.Level
		text  string
	}
	var lines []line
	for _, n := range batch.Notices {
		jobs := model.DescribeJobs(n.Jobs)
		switch {
		case n.Event == model.EventRecovered:
			lines = append(lines, line{n.Run, hclog.Info, fmt.Sprintf("%s on %s: the run of %s %s", n.Agent, n.Host, jobs, n.Text)})
		case n.Event != model.EventStarted:
			lines = append(lines, line{n.Run, hclog.Debug, fmt.Sprintf("%s: %s %s", n.Agent, jobs, n.Event)})
		case !e.quiet:
			lines = append(lines, line{n.Run, hclog.Info, fmt.Sprintf("%s on %s: %s started", n.Agent, n.Host, jobs)})
		}
	}
	for _, run := range batch.Runs {
		if outcome := "succeeded"; !e.quiet && run.Started != 0 && len(run.Jobs) > 0 {
			if !run.Result.Success() {
				outcome = "failed"
			}
			lines = append(lines, line{run.ID, hclog.Info, fmt.Sprintf("%s on %s: %s %s after %s",
				run.Agent, run.Host, model.DescribeJobs(run.Jobs), outcome, display.Duration(run.Ended.Sub(run.Started)))})
		}
	}
	// A batch keeps starts and ends apart, and this brings each run's together.
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.run, b.run) })
	for _, l := range lines {
		e.log.Log(l.level, l.text)
	}
	if !e.log.IsTrace() {
		return
	}
	for _, u := range batch.Units {
		e.log.Trace("process", "id", u.ID, "agent", u.Agent, "host", u.Host, "THREAD_UNIQUE", u.Slot, "unit", u.Name, "busy", len(u.Runs) > 0)
	}
	for _, id := range batch.GoneUnits {
		e.log.Trace("process gone", "id", id)
	}
}

// describeStatus is what SIGUSR1 logs.
func describeStatus(status model.Status) string {
	text := fmt.Sprintf("%d running, %d waiting\n", status.Running, status.Waiting)
	for _, host := range status.Hosts {
		text += fmt.Sprintf("host %s: %d of %d slots used, %d idle\n", host.Name, host.Used, host.Slots, host.Idle)
	}
	for _, a := range status.Agents {
		text += fmt.Sprintf("agent %s: %d running, %d waiting, %d succeeded, %d failed\n",
			a.Tally.Agent, a.Running, a.Waiting, a.Tally.Jobs[model.Succeeded], a.Tally.Jobs[model.Failed])
	}
	return text
}
