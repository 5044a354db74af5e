package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

// withDaemon makes run the action of a command that calls the daemon.
func withDaemon(cmd *cobra.Command, run func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	cmd.Flags().String("socket", "", "the daemon's socket `PATH` ($RUNNER_SOCKET)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), clientOf(cmd), args) }
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for name, complete := range map[string]cobra.CompletionFunc{"agent": completeAgents, "host": completeHosts, "after": completeJobs()} {
		if cmd.Flags().Lookup(name) != nil {
			_ = cmd.RegisterFlagCompletionFunc(name, complete) // fails only for a missing flag
		}
	}
	return cmd
}

func clientOf(cmd *cobra.Command) *client.Client {
	return client.New(cmd.Flag("socket").Value.String())
}

func parseJobIDs(words []string) (ids []model.JobID, err error) {
	for _, word := range words {
		id, err := strconv.ParseUint(strings.TrimSpace(word), 10, 64)
		if err != nil {
			return nil, model.Invalid.Errorf("%.40q is not a job id", word)
		}
		if id == 0 {
			return nil, model.NoSuchJob(0)
		}
		ids = append(ids, model.JobID(id))
	}
	return ids, nil
}

// completionTimeout keeps a daemon that is down from freezing the shell.
const completionTimeout = time.Second

func statusForCompletion(cmd *cobra.Command) model.Status {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	status, _ := clientOf(cmd).Status(ctx, false)
	return status
}

func agentNames(status model.Status) (names []string) {
	for _, agent := range status.Agents {
		names = append(names, agent.Tally.Agent)
	}
	return names
}

func completeAgents(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return agentNames(statusForCompletion(cmd)), cobra.ShellCompDirectiveNoFileComp
}

func completeHosts(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	for _, host := range statusForCompletion(cmd).Hosts {
		names = append(names, host.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeJobLine completes an agent, and then files.
func completeJobLine(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return completeAgents(cmd, args, word)
}

// completeJobs offers the newest jobs in these states, or in any.
func completeJobs(states ...model.State) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		views, _ := clientOf(cmd).List(ctx, model.Filter{States: states, Limit: 50})
		for _, view := range views {
			id := strconv.FormatUint(uint64(view.Job.ID), 10)
			ids = append(ids, cobra.CompletionWithDesc(id, display.Escape(view.Job.Agent)+", "+view.State.String()))
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
