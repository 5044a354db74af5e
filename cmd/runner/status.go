package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func init() { register("status", answerGroup, statusCommand) }

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [--watch]",
		Short: "Show the slots, the queue, and the runs saved by coalescing",
		Long: `Shows each host's slots and each agent's jobs. SAVED counts the runs that
coalescing made unnecessary. The totals are for the life of the state directory.`,
		Example: "  runner status --watch",
		Args:    cobra.NoArgs,
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "keep it up to date until interrupted")
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		const interval = 500 * time.Millisecond
		for last := ""; ; time.Sleep(interval) {
			screen := display.ScreenOf(os.Stdout)
			status, err := c.Status(ctx, true)
			if err != nil && last == "" {
				return err
			}
			text := renderStatus(screen, status, err)
			if *watch && screen.Rows > 0 && !jsonOutput {
				lines := strings.SplitAfter(text, "\n")
				text = "\x1b[H\x1b[J" + strings.Join(lines[:min(len(lines), screen.Rows-1)], "")
			}
			if text != last {
				if _, err := fmt.Print(text); err != nil || !*watch {
					return err
				}
			}
			last = text
		}
	})
}

func renderStatus(screen display.Screen, status model.Status, err error) string {
	var out strings.Builder
	switch {
	case jsonOutput && err != nil:
		_ = printJSON(&out, errorJSON{Error: model.Unavailable.Wrap(err)}) // a Builder cannot fail
	case jsonOutput:
		_ = printJSON(&out, jsonStatus(status))
	case err != nil:
		return screen.Fields([]display.Field{{Label: "Error", Cell: display.Cell{Text: err.Error(), Style: display.Red}}})
	default:
		return screen.Fields(statusFields(status)) + "\n" + hostTable(screen, status) + "\n" + agentTable(screen, status)
	}
	return out.String()
}

func statusFields(status model.Status) []display.Field {
	field := func(label, text string, style display.Style) display.Field {
		return display.Field{Label: label, Cell: display.Cell{Text: text, Style: style}}
	}
	total := totalOf(status)
	var paused []string
	for _, scope := range status.Paused {
		paused = append(paused, scope.String())
	}
	fields := []display.Field{
		field("Jobs", fmt.Sprintf("%d running, %d waiting", status.Running, status.Waiting), display.Plain),
		field("Runs", fmt.Sprintf("%d so far, and %d saved by coalescing", runsOf(total), total.Collapsed), display.Plain),
		field("Launcher", status.Launcher, display.Plain),
		field("Paused", strings.Join(paused, ", "), display.Yellow),
		field("Refusing", status.Trouble, display.Red),
	}
	for _, resource := range status.Resources {
		fields = append(fields, field("Resource", resource.Name+" "+resource.State, display.Red))
	}
	return fields
}

func hostTable(screen display.Screen, status model.Status) string {
	var rows [][]display.Cell
	for _, h := range status.Hosts {
		rows = append(rows, display.Cells(h.Name, fmt.Sprint(h.Used-h.Idle), fmt.Sprint(h.Idle), fmt.Sprint(h.Slots), fmt.Sprint(h.Urgent)))
	}
	return screen.Table([]string{"HOST", "BUSY", "WARM", "SLOTS", "URGENT"}, rows)
}

func agentTable(screen display.Screen, status model.Status) string {
	var rows [][]display.Cell
	for _, a := range status.Agents {
		name, oldest, jobs := a.Tally.Agent, "-", a.Tally.Jobs
		if !a.Configured {
			name += " (removed)"
		}
		if a.OldestWaiting != 0 {
			oldest = display.Duration(status.Now.Sub(a.OldestWaiting))
		}
		rows = append(rows, display.Cells(name, fmt.Sprint(a.Running), fmt.Sprint(a.Waiting), oldest,
			fmt.Sprint(jobs[model.Succeeded]), fmt.Sprint(jobs[model.Failed]), fmt.Sprint(runsOf(a.Tally)), fmt.Sprint(a.Tally.Collapsed)))
	}
	return screen.Table([]string{"AGENT", "RUNNING", "WAITING", "OLDEST", "SUCCEEDED", "FAILED", "RUNS", "SAVED"}, rows)
}

func totalOf(status model.Status) (total model.Tally) {
	for _, a := range status.Agents {
		total.Submitted += a.Tally.Submitted
		total.Collapsed += a.Tally.Collapsed
		for state, jobs := range a.Tally.Jobs {
			total.Jobs[state] += jobs
		}
		for kind, runs := range a.Tally.Runs {
			total.Runs[kind] += runs
		}
	}
	return total
}

func runsOf(tally model.Tally) (total uint64) {
	for _, runs := range tally.Runs {
		total += runs
	}
	return total
}

type statusJSON struct {
	Waiting   int                    `json:"waiting"`
	Running   int                    `json:"running"`
	Paused    bool                   `json:"paused"`
	Launcher  string                 `json:"launcher"`
	Pauses    []model.Scope          `json:"pauses"`
	Saved     uint64                 `json:"runs_saved"`
	Refusing  string                 `json:"refusing,omitempty"`
	Hosts     []model.HostStatus     `json:"hosts"`
	Agents    []agentStatusJSON      `json:"agents"`
	Resources []model.ResourceStatus `json:"resources,omitempty"`
}

type agentStatusJSON struct {
	Name       string `json:"name"`
	Configured bool   `json:"configured"`
	Waiting    int    `json:"waiting"`
	Running    int    `json:"running"`
	Succeeded  uint64 `json:"succeeded"`
	Failed     uint64 `json:"failed"`
	Cancelled  uint64 `json:"cancelled"`
	Runs       uint64 `json:"runs"`
	Saved      uint64 `json:"runs_saved"`
}

func jsonStatus(status model.Status) statusJSON {
	shown := statusJSON{
		Waiting: status.Waiting, Running: status.Running, Paused: len(status.Paused) > 0, Launcher: status.Launcher,
		Pauses: append([]model.Scope{}, status.Paused...), Saved: totalOf(status).Collapsed, Refusing: status.Trouble,
		Hosts: status.Hosts, Agents: []agentStatusJSON{}, Resources: status.Resources,
	}
	for _, a := range status.Agents {
		jobs := a.Tally.Jobs
		shown.Agents = append(shown.Agents, agentStatusJSON{
			a.Tally.Agent, a.Configured, a.Waiting, a.Running, jobs[model.Succeeded], jobs[model.Failed], jobs[model.Cancelled], runsOf(a.Tally), a.Tally.Collapsed,
		})
	}
	return shown
}
