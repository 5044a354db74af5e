package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/places"
)

func init() { register("daemon", operateGroup, daemonCommand) }

func daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon [flags]",
		Short: "Serve the socket, and run the jobs that arrive",
		Long: `Takes over the queue and the live runs of the last daemon on the state
directory, and serves the socket until SIGTERM or SIGINT. Stopping or killing it
loses no job and ends no run. SIGHUP reloads the configuration.`,
		Example: "  runner daemon -c agents.yaml --state-dir ./state --socket ./runner.sock",
		Args:    cobra.NoArgs,
	}
	var options runner.Options
	path := configFlag(cmd)
	launcherFlag(cmd, &options)
	cmd.Flags().StringVar(&options.StateDir, "state-dir", places.StateDir(), "the `DIR` for the queue and the output ($RUNNER_STATE_DIR)")
	cmd.Flags().StringVar(&options.Socket, "socket", places.Socket(), "the socket `PATH` to serve ($RUNNER_SOCKET)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		options.Load = func() (*agentconf.Config, error) {
			return agentconf.Load(*path, agentconf.Options{DefaultUser: places.DefaultUser()})
		}
		options.Log = hclog.New(&hclog.LoggerOptions{Name: "runner", JSONFormat: jsonOutput, DisableTime: os.Getenv("JOURNAL_STREAM") != ""})
		daemon, err := runner.Start(options)
		if err != nil {
			return err
		}
		return daemon.Serve(ctx)
	}
	return cmd
}

func launcherFlag(cmd *cobra.Command, options *runner.Options) {
	cmd.Flags().Var(&options.Launcher, "launcher", "how to start runs: `auto`, systemd or process")
}
