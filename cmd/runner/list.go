package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func init() { register("list", answerGroup, listCommand) }

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [flags] [TEXT]",
		Short: "List jobs, by agent, state, time or argument",
		Long: `Lists the newest jobs that match every filter, oldest first. TEXT, like --arg,
must occur in an argument or in the key. A TIME is an age such as 90m or 2d, or
a local time such as "2027-01-31 14:00".`,
		Example: "  runner list report.pdf\n  runner list --agent scan --state failed --since 1d",
		Args:    cobra.MaximumNArgs(1),
	}
	var filter model.Filter
	flags := cmd.Flags()
	flags.StringVar(&filter.Agent, "agent", "", "only jobs of this `AGENT`")
	flags.StringVar(&filter.Text, "arg", "", "only jobs with this `TEXT` in an argument")
	flags.IntVarP(&filter.Limit, "limit", "n", 100, "at most `N` jobs; 0 for all")
	flags.Func("since", "only jobs submitted since this `TIME`", func(text string) error { return parseTime(text, &filter.Since) })
	flags.Func("until", "only jobs submitted before this `TIME`", func(text string) error { return parseTime(text, &filter.Until) })
	flags.Func("state", "only jobs in these `STATES`, as in waiting,running", func(text string) error { return parseStates(text, &filter.States) })
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(stateNames(), cobra.ShellCompDirectiveNoFileComp))
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) > 0 && filter.Text != "" {
			return usageError(cmd, fmt.Errorf("give either TEXT or --arg"))
		} else if len(args) > 0 {
			filter.Text = args[0]
		}
		limit := filter.Limit
		if limit > 0 {
			filter.Limit++ // to learn whether there are more
		}
		views, err := c.List(ctx, filter)
		if err != nil {
			return err
		}
		if limit > 0 && len(views) > limit {
			views = views[:limit]
			if !flags.Changed("limit") {
				defer complain(fmt.Sprintf("these are the newest %d; --limit 0 lists all", limit))
			}
		}
		slices.Reverse(views)
		return printJobs(views)
	})
}

func printJobs(views []model.JobView) error {
	if jsonOutput {
		jobs := make([]jobJSON, len(views))
		for i := range views {
			jobs[i] = jsonJob(&views[i])
		}
		return printJSON(os.Stdout, jobs)
	}
	now, rows := model.Now(), make([][]display.Cell, len(views))
	for i := range views {
		job := &views[i].Job
		rows[i] = display.Cells(fmt.Sprint(job.ID), "", briefResult(job.Outcome), display.Duration(now.Sub(job.Submitted)), job.Agent, agentconf.QuoteWords(job.Args))
		rows[i][1] = stateCell(views[i].State)
	}
	_, err := fmt.Print(display.ScreenOf(os.Stdout).Table([]string{"ID", "STATE", "RESULT", "AGE", "AGENT", "ARGUMENTS"}, rows))
	return err
}

func briefResult(outcome *model.Outcome) string {
	switch {
	case outcome == nil || outcome.State() == model.Cancelled:
		return "-"
	case outcome.Result.Unanswered:
		return "no OK"
	case outcome.Result.Kind == coalesce.Exited:
		return fmt.Sprint("exit ", outcome.Result.Status.ExitStatus())
	case outcome.Result.Kind == coalesce.Signaled:
		return coalesce.SignalName(outcome.Result.Status.Signal())
	}
	return outcome.Result.Kind.String()
}

func stateNames() (names []string) {
	for state := range model.State(model.StateCount) {
		names = append(names, state.String())
	}
	return names
}

func parseStates(text string, states *[]model.State) error {
	for name := range strings.SplitSeq(text, ",") {
		state := slices.Index(stateNames(), strings.ToLower(strings.TrimSpace(name)))
		if state < 0 {
			return fmt.Errorf("the states are %s", strings.Join(stateNames(), ", "))
		}
		*states = append(*states, model.State(state))
	}
	return nil
}

func parseTime(text string, into *model.Time) error {
	if age, err := agentconf.ParseDuration(strings.TrimSuffix(text, " ago")); err == nil {
		*into = model.Now().Add(-age)
		return nil
	}
	for _, layout := range [...]string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*into = model.Time(at.Sub(time.Unix(0, 0))) // which saturates, unlike UnixNano
			*into = max(*into, 1)
			return nil
		}
	}
	return fmt.Errorf(`expected an age such as 90m, or a time such as "2027-01-31 14:00"`)
}
