package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/client"
)

func init() { register("logs", answerGroup, logsCommand) }

const truncatedNote = batch.TruncatedNote

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs [-f] ID",
		Short: "Print the output of a job's run",
		Long: `Copies the exact bytes that the job's latest run wrote: its stdout to stdout,
and its stderr to stderr. With -f it goes on until the job has finished, through
retries and restarts of the daemon.`,
		Example:           "  runner logs 7\n  runner logs -f 8 2>&1 | less",
		Args:              oneJobID,
		ValidArgsFunction: completeJobs(),
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job has finished")
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		ids, err := parseJobIDs(args)
		if err != nil {
			return err
		}
		return printLogs(ctx, c, api.LogsRequest{Job: ids[0], Follow: *follow})
	})
}

// printLogs copies output as it is or, as JSON, in a line for each piece.
func printLogs(ctx context.Context, c *client.Client, request api.LogsRequest) error {
	var stdout, stderr io.Writer = os.Stdout, os.Stderr
	if jsonOutput {
		stdout = writerFunc(func(data []byte) (int, error) { return len(data), printJSON(os.Stdout, jsonOutputOf(string(data), "")) })
		stderr = writerFunc(func(data []byte) (int, error) { return len(data), printJSON(os.Stdout, jsonOutputOf("", string(data))) })
	}
	truncated, err := c.Logs(ctx, &request, stdout, stderr)
	switch {
	case err != nil:
	case jsonOutput && (truncated || request.From.Offset == 0):
		err = printJSON(os.Stdout, struct {
			outputJSON
			Truncated bool `json:"truncated"`
		}{Truncated: truncated})
	case truncated:
		complain(truncatedNote)
	}
	return err
}
