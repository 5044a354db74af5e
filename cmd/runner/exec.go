package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/coalesce/watershed"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func init() { register("exec", jobGroup, execCommand) }

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] AGENT [ARG...]",
		Short: "Run a job as if it were the command: for ExecStart= and cron",
		Long: `Submits a job, copies its run's stdout and stderr, and exits with its status.
Under systemd with NotifyAccess=main, "systemctl status" shows why it waits.

On SIGTERM, SIGINT or SIGHUP it withdraws the job. The run stops only if no
other job needs it; exec then waits until it is gone, and dies of that signal.`,
		Example: "  ExecStart=/usr/bin/runner exec reindex",
		Args:    needArgs("AGENT"),
	}
	flags := addJobFlags(cmd)
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		spec, err := flags.job(args)
		if err != nil {
			return err
		}
		if spec.Waiter, err = c.Attend(ctx, flags.token); err != nil {
			return err
		}
		stops := make(chan os.Signal, 1)
		signal.Notify(stops, stopSignals()...)
		job, err := c.Submit(ctx, spec, flags.token)
		if err != nil {
			return err
		}
		if os.Getenv("NOTIFY_SOCKET") != "" {
			go notifyStatus(ctx, c, job.ID)
		}
		finished := make(chan error, 1)
		go func() { finished <- relayJob(ctx, c, job.ID) }()
		select {
		case err := <-finished:
			return err
		case received := <-stops:
			signal.Stop(stops) // a second one is not caught
			if _, err := c.Cancel(ctx, []model.JobID{job.ID}, 0, 0); err != nil {
				return fmt.Errorf("job %d could not be withdrawn: %w", job.ID, err)
			}
			<-finished
			watershed.Die(received.(syscall.Signal))
			return exitStatus(coalesce.ExitRunnerError)
		}
	})
}

// stopSignals leaves SIGHUP ignored, if nohup has made it so.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGTERM, syscall.SIGINT}
	}
	return []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}
}

func relayJob(ctx context.Context, c *client.Client, id model.JobID) error {
	if err := printLogs(ctx, c, api.LogsRequest{Job: id, Follow: true, FromFirst: true}); err != nil {
		return err
	}
	var outcome *model.Outcome
	if err := c.Wait(ctx, []model.JobID{id}, false, func(_ model.JobID, o *model.Outcome) { outcome = o }); err != nil {
		return err
	}
	if outcome == nil {
		return model.NoSuchJob(id)
	}
	// A command that chose its own exit code has had its say on stderr.
	if result := outcome.Result; !jsonOutput && (result.Kind != coalesce.Exited || result.Unanswered) {
		complain(fmt.Sprintf("job %d %s", id, result))
	}
	return exitStatus(outcome.Result.ExitStatus())
}

func notifyStatus(ctx context.Context, c *client.Client, id model.JobID) {
	const interval = 500 * time.Millisecond
	for last := ""; ; time.Sleep(interval) {
		view, err := c.Show(ctx, id)
		status := fmt.Sprintf("job %d is %s, in run %d", id, view.State, view.Job.Run)
		if err != nil {
			status = err.Error()
		} else if view.State == model.Waiting {
			status = fmt.Sprintf("job %d waits: %s", id, view.Reason)
		}
		if status != last {
			_, _ = daemon.SdNotify(false, "READY=1\nSTATUS="+display.Escape(status)) // the job matters more
			last = status
		}
	}
}
