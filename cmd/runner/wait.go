package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func init() { register("wait", jobGroup, waitCommand) }

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait ID... | --all",
		Short: "Wait for jobs, and for all that they trigger",
		Long: `Waits until the jobs, and those that they trigger through "then", have finished.
It outlives a restart of the daemon. The exit status is that of the first job
that did not succeed, in the order given; with --all, in the order that they
finished during the wait.`,
		Example:           "  runner wait 7 8\n  runner wait --all",
		ValidArgsFunction: completeJobs(model.Waiting, model.Running),
	}
	all := cmd.Flags().Bool("all", false, "wait until no job waits or runs")
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		ids, err := parseJobIDs(args)
		var r *results
		switch {
		case err != nil:
		case *all == (len(ids) > 0):
			err = usageError(cmd, errors.New("give either job ids or --all"))
		case *all:
			r, err = awaitIdle(ctx, c)
		default:
			r, err = awaitJobs(ctx, c, ids)
		}
		if err == nil && jsonOutput {
			err = r.printJSON()
		}
		if err != nil {
			return err
		}
		return r.verdict()
	})
}

// results is how some jobs finished.
type results struct {
	order    []model.JobID                  // each job, followed by those that it triggered
	outcomes map[model.JobID]*model.Outcome // nil for an unknown job
}

func awaitJobs(ctx context.Context, c *client.Client, ids []model.JobID) (*results, error) {
	r := &results{outcomes: make(map[model.JobID]*model.Outcome, len(ids))}
	var finished atomic.Int64
	describe := func(context.Context) string {
		return fmt.Sprintf("waiting for %s; %d finished, with those that they triggered", display.Count(len(ids), "job"), finished.Load())
	}
	if len(ids) == 1 {
		describe = func(ctx context.Context) string { return describeChain(ctx, c, ids[0]) }
	}
	progress := display.ShowProgress(os.Stderr, describe)
	defer progress.Stop()
	err := c.Wait(ctx, ids, true, func(id model.JobID, outcome *model.Outcome) {
		r.outcomes[id] = outcome
		finished.Add(1)
	})
	if err != nil {
		return nil, err
	}
	r.arrange(ids, map[model.JobID]bool{})
	return r, nil
}

func (r *results) arrange(ids []model.JobID, seen map[model.JobID]bool) {
	for _, id := range ids {
		if !seen[id] {
			seen[id], r.order = true, append(r.order, id)
			if outcome := r.outcomes[id]; outcome != nil {
				r.arrange(outcome.Triggered, seen)
			}
		}
	}
}

// awaitIdle returns the jobs that fail before the queue is empty.
func awaitIdle(ctx context.Context, c *client.Client) (*results, error) {
	r := &results{outcomes: map[model.JobID]*model.Outcome{}}
	progress := display.ShowProgress(os.Stderr, describeQueue(c))
	defer progress.Stop()
	return r, c.Watch(ctx, &api.WatchRequest{UntilIdle: true}, func(runs []*model.Run) error {
		for _, run := range runs {
			if run.Result.Success() || run.Requeued == len(run.Jobs) {
				continue
			}
			views, err := c.ShowAll(ctx, run.Jobs...)
			if err != nil {
				return err
			}
			for _, view := range views {
				if outcome := view.Job.Outcome; outcome != nil && outcome.Record == run.ID {
					r.order, r.outcomes[view.Job.ID] = append(r.order, view.Job.ID), outcome
				}
			}
		}
		return nil
	})
}

func (r *results) failures() []model.JobID {
	return slices.DeleteFunc(slices.Clone(r.order), func(id model.JobID) bool { return r.outcomes[id] != nil && r.outcomes[id].Result.Success() })
}

// verdict names the failures, and returns the exit status of the first.
func (r *results) verdict() error {
	const mostNamed = 10
	failed := r.failures()
	if len(failed) == 0 {
		return nil
	}
	for i := 0; i < min(len(failed), mostNamed) && !jsonOutput; i++ {
		if outcome := r.outcomes[failed[i]]; outcome != nil {
			complain(fmt.Sprintf("job %d %s", failed[i], outcome.Result))
		} else {
			complain(model.NoSuchJob(failed[i]).Message)
		}
	}
	if len(failed) > mostNamed && !jsonOutput {
		complain(fmt.Sprintf("%d more did not succeed; see runner list --state failed", len(failed)-mostNamed))
	}
	switch first := r.outcomes[failed[0]]; {
	case first != nil:
		return exitStatus(first.Result.ExitStatus())
	case jsonOutput:
		return model.NoSuchJob(failed[0])
	}
	return exitStatus(coalesce.ExitRunnerError)
}

// printJSON prints nothing if an unknown job decides, since the verdict is then an error.
func (r *results) printJSON() error {
	if failed := r.failures(); len(failed) > 0 && r.outcomes[failed[0]] == nil {
		return nil
	}
	type finishedJSON struct {
		ID     model.JobID  `json:"id"`
		State  string       `json:"state,omitempty"`
		Result *resultJSON  `json:"result,omitempty"`
		Error  *model.Error `json:"error,omitempty"`
	}
	jobs := make([]finishedJSON, len(r.order))
	for i, id := range r.order {
		if outcome := r.outcomes[id]; outcome != nil {
			jobs[i] = finishedJSON{ID: id, State: outcome.State().String(), Result: jsonResult(outcome.Result)}
		} else {
			jobs[i] = finishedJSON{ID: id, Error: model.NoSuchJob(id)}
		}
	}
	return printJSON(os.Stdout, jobs)
}

// describeChain says how it stands with a job or, once that has finished, with
// the first unfinished one that it led to.
func describeChain(ctx context.Context, c *client.Client, id model.JobID) string {
	for todo := []model.JobID{id}; len(todo) > 0; todo = todo[1:] {
		switch view, err := c.Show(ctx, todo[0]); {
		case err != nil:
			return err.Error()
		case view.State == model.Waiting:
			return fmt.Sprintf("job %d (%s) waits: %s", view.Job.ID, view.Job.Agent, view.Reason)
		case view.State == model.Running:
			return fmt.Sprintf("job %d (%s) has run for %s", view.Job.ID, view.Job.Agent, display.Duration(model.Now().Sub(view.Started)))
		default:
			todo = append(todo, view.Job.Outcome.Triggered...)
		}
	}
	return fmt.Sprintf("job %d has finished", id)
}

func describeQueue(c *client.Client) func(context.Context) string {
	return func(ctx context.Context) string {
		status, err := c.Status(ctx, false)
		if err != nil {
			return err.Error()
		}
		text := fmt.Sprintf("%d running, %d waiting", status.Running, status.Waiting)
		for _, scope := range status.Paused {
			text += "; " + scope.String() + " is paused"
		}
		return text
	}
}
