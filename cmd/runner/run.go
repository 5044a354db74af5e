package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

func init() { register("run", jobGroup, runCommand) }

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [-c FILE] < JOBS",
		Short: "Run the job lines on stdin, without a daemon",
		Long: `Reads jobs as "submit --stdin" does, runs them under the configuration's limits,
and prints each run's output whole as it ends. Agents run as the caller, in the
current directory, unless the file says otherwise. Nothing is kept afterwards,
and an interrupt cancels what is left.

Exits 1 if any job failed, and 125 if any line was refused.`,
		Example: `  printf 'scan a.pdf\nscan b.pdf\nscan a.pdf\n' | runner run -c agents.yaml`,
		Args:    cobra.NoArgs,
	}
	var options runner.Options
	path := configFlag(cmd)
	launcherFlag(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		options.Load = func() (*agentconf.Config, error) { return agentconf.Load(*path, agentconf.Options{DefaultDir: dir}) }
		options.Log = hclog.New(&hclog.LoggerOptions{Name: "runner", Level: hclog.Warn, JSONFormat: jsonOutput, DisableTime: true})
		// With SIGPIPE caught, a closed stdout is an error, and the runs are still cleared up.
		ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals()...)
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return runner.Private(options, func(c *client.Client) error {
			defer stop()
			return runJobs(ctx, c)
		})
	}
	return cmd
}

// runPrinter prints what becomes of the jobs of runner run.
type runPrinter struct {
	client   *client.Client
	progress *display.Progress
	out      *bufio.Writer
	stderr   io.Writer
	refused  int
}

func runJobs(ctx context.Context, c *client.Client) error {
	progress := display.ShowProgress(os.Stderr, describeQueue(c))
	p := &runPrinter{client: c, progress: progress, out: bufio.NewWriter(progress.Beside(os.Stdout)), stderr: progress.Beside(os.Stderr)}
	defer p.progress.Stop()
	err := batch.Run(ctx, c, os.Stdin, batch.Options{}, p.answered, func(runs []*model.Run) (err error) {
		p.progress.Aside(func() {
			for i := 0; i < len(runs) && err == nil; i++ {
				err = p.ended(ctx, runs[i])
			}
			err = errors.Join(err, p.out.Flush())
		})
		return err
	})
	if ctx.Err() != nil {
		return errors.New("interrupted; the unfinished jobs are cancelled")
	} else if err != nil {
		return err
	}
	status, err := c.Status(ctx, false)
	if err != nil {
		return err
	}
	p.progress.Stop()
	return p.summarise(status)
}

func (p *runPrinter) answered(lines []batch.Line) error {
	p.progress.Aside(func() {
		for _, line := range lines {
			if line.Error != nil {
				p.refused++
				reportLine(os.Stdout, line)
			}
		}
	})
	return nil
}

type runJSON struct {
	Run       model.RunID   `json:"run"`
	Agent     string        `json:"agent"`
	Host      string        `json:"host"`
	Jobs      []model.JobID `json:"jobs"`
	Result    *resultJSON   `json:"result"`
	Requeued  int           `json:"requeued"`
	Truncated bool          `json:"truncated"`
	outputJSON
}

func (p *runPrinter) ended(ctx context.Context, run *model.Run) error {
	if jsonOutput {
		var stdout, stderr strings.Builder
		if err := p.client.RunOutput(ctx, run, &stdout, &stderr); err != nil {
			return err
		}
		return printJSON(p.out, runJSON{
			run.ID, run.Agent, run.Host, run.Jobs, jsonResult(run.Result), run.Requeued, run.Output.Truncated, jsonOutputOf(stdout.String(), stderr.String()),
		})
	}
	return batch.Print(ctx, p.client, run, p.out, p.stderr, complain)
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(data []byte) (int, error) { return write(data) }

func (p *runPrinter) summarise(status model.Status) error {
	total := totalOf(status)
	failed := total.Jobs[model.Failed] + total.Jobs[model.Cancelled]
	if !jsonOutput {
		complain(fmt.Sprintf("%s in %s; %d collapsed, %d failed",
			display.Count(int(total.Submitted), "job"), display.Count(int(runsOf(total)), "run"), total.Collapsed, failed))
	}
	switch {
	case p.refused > 0:
		return exitStatus(coalesce.ExitRunnerError)
	case failed > 0:
		return exitStatus(1)
	}
	return nil
}
