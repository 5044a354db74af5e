package batch

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

// TruncatedNote says that an output is not whole.
const TruncatedNote = "output past max_output was dropped"

// JobLine spells a job as Feed reads it.
func JobLine(job *model.Job) string {
	return agentconf.QuoteWords(append([]string{job.Agent}, job.Args...))
}

// Print copies the output of a run that has ended to stdout and stderr,
// and complains if the run failed or its output was cut short.
func Print(ctx context.Context, c *client.Client, run *model.Run, stdout *bufio.Writer, stderr io.Writer, complain func(string)) error {
	if err := c.RunOutput(ctx, run, stdout, stderrAfter{stdout, stderr}); err != nil || run.Result.Success() && !run.Output.Truncated {
		return err
	}
	text := fmt.Sprintf("a run of %s %s", run.Agent, run.Result)
	if len(run.Jobs) > 0 {
		name := run.Agent
		if view, err := c.Show(ctx, run.Jobs[0]); err == nil {
			name = display.Fit(JobLine(&view.Job), 200)
		}
		text = fmt.Sprintf("%s (%s) %s", name, model.DescribeJobs(run.Jobs), run.Result)
	}
	if run.Requeued > 0 {
		text += "; it will run again"
	}
	if run.Output.Truncated {
		text += "; " + TruncatedNote
	}
	err := stdout.Flush()
	complain(text)
	return err
}

// stderrAfter keeps the order of the two streams on a terminal.
type stderrAfter struct {
	stdout *bufio.Writer
	stderr io.Writer
}

func (w stderrAfter) Write(data []byte) (int, error) {
	_ = w.stdout.Flush() // any error stays in stdout
	return w.stderr.Write(data)
}
