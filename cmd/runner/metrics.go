package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/metrics"
)

func init() { register("metrics", answerGroup, metricsCommand) }

func metricsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metrics [-o FILE]",
		Short: "Print metrics for Prometheus",
		Long: `Prints the queue's depth, the oldest wait, results, durations and collapsed jobs
in the Prometheus text format. With -o it replaces a file in one step, as
node_exporter's textfile collector needs.`,
		Example: "  runner metrics -o /var/lib/prometheus/node-exporter/runner.prom",
		Args:    cobra.NoArgs,
	}
	path := cmd.Flags().StringP("output", "o", "", "replace this `FILE`")
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		status, err := c.Status(ctx, true)
		switch families := metrics.Of(status); {
		case err != nil:
		case *path != "":
			temporary := fmt.Sprint(*path, ".", os.Getpid())
			if err = os.WriteFile(temporary, []byte(metrics.Text(families)), 0o644); err == nil {
				err = os.Rename(temporary, *path)
			}
			if err != nil {
				_ = os.Remove(temporary)
			}
		case jsonOutput:
			err = printJSON(os.Stdout, families)
		default:
			_, err = fmt.Print(metrics.Text(families))
		}
		return err
	})
}
