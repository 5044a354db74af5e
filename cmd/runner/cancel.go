package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

func init() {
	register("cancel", operateGroup, cancelCommand)
	register("retry", operateGroup, retryCommand)
}

func cancelCommand() *cobra.Command {
	return forJobs(&cobra.Command{
		Use:   "cancel ID... | --agent AGENT",
		Short: "Withdraw jobs",
		Long: `Cancels waiting or running jobs. A run goes on as long as any job of its cohort
is left. Otherwise it gets SIGTERM, and SIGKILL after the agent's grace period.`,
		Example: "  runner cancel 7\n  runner cancel --agent scan",
	}, "cancelled", "every unfinished job of this `AGENT`", []model.State{model.Waiting, model.Running},
		func(c *client.Client, ctx context.Context, ids []model.JobID) ([]model.Admission, error) {
			return c.Cancel(ctx, ids, 0, 0)
		})
}

func retryCommand() *cobra.Command {
	return forJobs(&cobra.Command{
		Use:   "retry ID... | --agent AGENT",
		Short: "Queue failed or cancelled jobs again",
		Long: `Puts jobs back in the queue, under their own ids and with fresh attempts.
Duplicates among them collapse as usual.`,
		Example: "  runner retry 7 && runner wait 7\n  runner retry --agent scan",
	}, "queued again", "every failed job of this `AGENT`", []model.State{model.Failed}, (*client.Client).Retry)
}

// forJobs completes a command that acts on the jobs named, or on those of an
// agent that are in certain states.
func forJobs(
	cmd *cobra.Command, done, agentUsage string, states []model.State,
	act func(*client.Client, context.Context, []model.JobID) ([]model.Admission, error),
) *cobra.Command {
	agent := cmd.Flags().String("agent", "", agentUsage)
	cmd.ValidArgsFunction = completeJobs(states...)
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		ids, err := parseJobIDs(args)
		if err == nil && (*agent == "") == (len(ids) == 0) {
			err = usageError(cmd, errors.New("give either job ids or --agent"))
		} else if err == nil && *agent != "" {
			ids, err = findJobs(ctx, c, *agent, states)
		}
		if err != nil {
			return err
		}
		answers, err := act(c, ctx, ids)
		if err != nil {
			return err
		}
		if *agent != "" && slices.Contains(states, model.Running) { // the only refusal is for a job that has finished since
			answers = slices.DeleteFunc(answers, func(answer model.Admission) bool { return answer.Error != nil })
		}
		return printAnswers(answers, done)
	})
}

// findJobs refuses an agent that has no such jobs and is not configured either.
func findJobs(ctx context.Context, c *client.Client, agent string, states []model.State) ([]model.JobID, error) {
	ids, err := c.Find(ctx, model.Filter{Agent: agent, States: states})
	if err != nil || len(ids) > 0 {
		return ids, err
	}
	status, err := c.Status(ctx, false)
	if names := agentNames(status); err == nil && !slices.Contains(names, agent) {
		return nil, sched.Unknown("agent", agent, names)
	}
	return nil, err
}

func printAnswers(answers []model.Admission, done string) error {
	summary := struct {
		Jobs  []model.JobID `json:"jobs"`
		Error *model.Error  `json:"error,omitempty"` // the first
	}{Jobs: []model.JobID{}}
	for _, answer := range answers {
		switch {
		case answer.Error == nil:
			summary.Jobs = append(summary.Jobs, answer.ID)
			continue
		case summary.Error == nil:
			summary.Error = answer.Error
		}
		if !jsonOutput {
			complain(answer.Error.Message)
		}
	}
	var err error
	if jsonOutput {
		err = printJSON(os.Stdout, summary)
	} else if len(summary.Jobs) > 0 || summary.Error == nil {
		_, err = os.Stdout.WriteString(display.Count(len(summary.Jobs), "job") + " " + done + "\n")
	}
	if err == nil && summary.Error != nil {
		return exitStatus(coalesce.ExitRunnerError)
	}
	return err
}
