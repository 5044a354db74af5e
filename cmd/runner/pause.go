package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func init() {
	register("pause", operateGroup, pauseCommand)
	register("resume", operateGroup, resumeCommand)
	register("drain", operateGroup, drainCommand)
}

func pauseCommand() *cobra.Command {
	return forScope(&cobra.Command{
		Use:   "pause [--host HOST] [--agent AGENT]",
		Short: "Start no more runs",
		Long: `Keeps runs from starting: all of them, or those of a host or an agent. Live runs
go on, and jobs are still accepted. A pause lasts until resume, across restarts.`,
		Example: "  runner pause --agent reindex",
	}, (*client.Client).Pause)
}

func resumeCommand() *cobra.Command {
	return forScope(&cobra.Command{
		Use:     "resume [--host HOST] [--agent AGENT]",
		Short:   "Lift pauses",
		Long:    "Lifts every pause, or those of a host or an agent, and says what stays paused.",
		Example: "  runner resume --agent reindex",
	}, (*client.Client).Resume)
}

func drainCommand() *cobra.Command {
	return forScope(&cobra.Command{
		Use:   "drain [--host HOST] [--agent AGENT]",
		Short: "Pause, and wait until nothing runs",
		Long: `Pauses, lets the live runs finish, retires warm agents, and returns once no
process is left. Waiting jobs stay queued until resume. To wait for those
instead, use "runner wait --all".`,
		Example: "  runner drain && apt upgrade && runner resume",
	}, func(c *client.Client, ctx context.Context, scope model.Scope) error {
		defer display.ShowProgress(os.Stderr, describeQueue(c)).Stop()
		return c.Drain(ctx, scope)
	})
}

// forScope completes a command that acts on everything, a host or an agent, and
// then says what is paused.
func forScope(cmd *cobra.Command, act func(*client.Client, context.Context, model.Scope) error) *cobra.Command {
	var scope model.Scope
	cmd.Flags().StringVar(&scope.Host, "host", "", "only this `HOST`")
	cmd.Flags().StringVar(&scope.Agent, "agent", "", "only this `AGENT`")
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) > 0 {
			return usageError(cmd, fmt.Errorf("write --agent or --host before %.40q", args[0]))
		}
		if err := refuseEmpty(cmd, "host", "agent"); err != nil {
			return err
		}
		if err := act(c, ctx, scope); err != nil {
			return err
		}
		status, err := c.Status(ctx, false)
		switch {
		case err != nil:
		case jsonOutput:
			err = printJSON(os.Stdout, jsonStatus(status))
		case len(status.Paused) == 0:
			_, err = fmt.Println("nothing is paused")
		}
		for i := 0; i < len(status.Paused) && !jsonOutput; i++ {
			_, err = fmt.Println(display.Escape(status.Paused[i].String()), "is paused")
		}
		return err
	})
}
