package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func init() { register("show", answerGroup, showCommand) }

func showCommand() *cobra.Command {
	return withDaemon(&cobra.Command{
		Use:   "show ID",
		Short: "Say why a job waits, or what became of it",
		Long: `Describes one job: the limit, run, dependency or delay that it waits for, or the
run that covered it, its result, and the jobs that it triggered.`,
		Example:           "  runner show 7\n  runner show --json 7 | jq .result.code",
		Args:              oneJobID,
		ValidArgsFunction: completeJobs(),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		ids, err := parseJobIDs(args)
		if err != nil {
			return err
		}
		view, err := c.Show(ctx, ids[0])
		if err != nil {
			return err
		}
		if jsonOutput {
			return printJSON(os.Stdout, jsonJob(&view))
		}
		var triggered []model.JobView
		if outcome := view.Job.Outcome; outcome != nil && len(outcome.Triggered) > 0 {
			if triggered, err = c.ShowAll(ctx, outcome.Triggered...); err != nil {
				return err
			}
		}
		_, err = fmt.Print(display.ScreenOf(os.Stdout).Fields(jobFields(&view, triggered)))
		return err
	})
}

func oneJobID(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usageError(cmd, fmt.Errorf("expected one job id, not %d", len(args)))
	}
	return nil
}

func jobFields(view *model.JobView, triggered []model.JobView) (fields []display.Field) {
	job := &view.Job
	add := func(label string, when bool, text string) {
		if when {
			fields = append(fields, display.Field{Label: label, Cell: display.Cell{Text: text}})
		}
	}
	add("Job", true, fmt.Sprintf("%d: %s", job.ID, batch.JobLine(job)))
	fields = append(fields, display.Field{Label: "State", Cell: stateCell(view.State)})
	add("Reason", true, view.Reason)
	if job.Outcome != nil {
		add("Result", true, job.Outcome.Result.String())
	}
	add("Key", job.Key != "", agentconf.QuoteWords([]string{job.Key}))
	add("Priority", job.Priority != 0, fmt.Sprint(job.Priority))
	add("Urgent", job.Urgent, "yes")
	add("After", len(job.After) > 0, model.DescribeJobs(job.After))
	add("Failures", job.Failures > 0, fmt.Sprint(job.Failures))
	add("Run", job.Run != 0, fmt.Sprint(job.Run)+sharing(view.CohortSize))
	add("Earlier run", job.LastRun != 0 && job.LastRun != job.Run, fmt.Sprint(job.LastRun))
	add("Host", true, cmp.Or(view.RunsOn, job.Host))
	add("Unit", true, view.Unit)

	submitter := fmt.Sprintf(", by uid %d", job.UID)
	if job.Parent != 0 {
		submitter = fmt.Sprintf(", by run %d", job.Parent)
	}
	add("Submitted", true, moment(job.Submitted)+submitter)
	add("Started", view.Started != 0, moment(view.Started)+", after "+display.Duration(view.Started.Sub(job.Submitted)))
	if job.Outcome != nil {
		add("Finished", true, moment(job.Outcome.At)+", after "+display.Duration(job.Outcome.At.Sub(cmp.Or(view.Started, job.Submitted))))
	}
	add("Used", view.Usage.PeakMemory > 0, fmt.Sprintf("%s of CPU, %s of memory", display.Duration(view.Usage.CPU), display.Size(view.Usage.PeakMemory)))
	add("Items", view.Usage.Items != 0, fmt.Sprint(view.Usage.Items))
	add("Output", view.OutputSize > 0, fmt.Sprintf("%s (runner logs %d)", display.Size(view.OutputSize), job.ID))
	add("", view.Truncated, truncatedNote)

	var next []string
	for _, other := range triggered {
		next = append(next, fmt.Sprintf("job %d (%s, %s)", other.Job.ID, other.Job.Agent, other.State))
	}
	add("Triggered", true, strings.Join(next, ", "))
	return fields
}

func sharing(cohortSize int) string {
	if cohortSize < 2 {
		return ""
	}
	return ", shared with " + display.Count(cohortSize-1, "other job")
}

func moment(at model.Time) string { return at.Std().Format(time.DateTime) }
