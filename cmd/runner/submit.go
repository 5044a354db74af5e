package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
)

func init() { register("submit", jobGroup, submitCommand) }

// jobFlags are the options of a job, for submit and exec.
type jobFlags struct {
	cmd   *cobra.Command
	spec  model.Spec
	after []string
	token string
}

func addJobFlags(cmd *cobra.Command) *jobFlags {
	f, flags := &jobFlags{cmd: cmd}, cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&f.spec.Key, "key", "", "collapse by this `KEY`, not by the arguments")
	flags.StringVar(&f.spec.Host, "host", "", "run only on this `HOST`")
	flags.BoolVar(&f.spec.Urgent, "urgent", false, "may also use a host's urgent slots")
	flags.Int32Var(&f.spec.Priority, "priority", 0, "a higher `N` starts first")
	flags.StringSliceVar(&f.after, "after", nil, "start only once job `ID` has succeeded (repeatable)")
	flags.StringVar(&f.token, "token", "", "a repeat with this `TOKEN` returns the first job")
	cmd.ValidArgsFunction = completeJobLine
	return f
}

// job returns the job that the flags and "AGENT ARG..." describe.
func (f *jobFlags) job(words []string) (spec model.Spec, err error) {
	if err := refuseEmpty(f.cmd, "key", "host", "token", "after"); err != nil {
		return spec, err
	}
	if spec = f.spec; len(words) > 0 {
		if spec.Agent, spec.Args = words[0], words[1:]; spec.Agent == "" {
			return spec, errors.New("the agent's name is empty")
		}
	}
	spec.After, err = parseJobIDs(f.after)
	return spec, err
}

func submitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit [flags] AGENT [ARG...]",
		Short: "Queue a job, and print its id",
		Long: `Returns once the job is on disk. It joins a duplicate that is waiting, but never
one that has started, so its run always starts after this call. Options end at
AGENT, and the arguments reach the agent byte for byte.

With --stdin, each line is a job: "AGENT ARG..." with shell quoting, or
"[!]attributes | data". With -0, each NUL-ended item is the last argument of a
job for AGENT. A bad line is named and skipped, and the exit status is 125.`,
		Example: `  runner submit scan /srv/uploads/report.pdf
  runner submit --wait --priority 5 scan /srv/uploads/invoice.pdf
  find /srv/uploads -type f -print0 | runner submit --stdin -0 scan`,
	}
	flags := addJobFlags(cmd)
	wait := cmd.Flags().BoolP("wait", "w", false, "then wait, as runner wait does")
	lines := cmd.Flags().Bool("stdin", false, "read one job from each line of stdin")
	items := cmd.Flags().BoolP("null", "0", false, "read one argument from each NUL-ended item of stdin")
	return withDaemon(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		switch needsAgent := *items || !*lines; {
		case needsAgent && len(args) == 0:
			return usageError(cmd, errors.New("missing AGENT"))
		case !needsAgent && len(args) > 0:
			return usageError(cmd, errors.New("with --stdin each line names its agent; for one agent and a list of items, add -0"))
		}
		spec, err := flags.job(args)
		if err == nil && *wait {
			spec.Waiter, err = c.Attend(ctx, flags.token)
		}
		if err != nil {
			return err
		}
		s := submission{out: bufio.NewWriter(os.Stdout), wait: *wait}
		if *lines || *items {
			err = batch.Feed(ctx, c, os.Stdin, batch.Options{Template: spec, Items: *items, Token: flags.token}, s.answered)
		} else if admission, refusal := c.Submit(ctx, spec, flags.token); refusal != nil {
			return refusal
		} else {
			err = s.answered([]batch.Line{{Admission: admission}})
		}
		if err == nil && s.wait {
			err = s.await(ctx, c)
		}
		if _, isJobStatus := errors.AsType[exitStatus](err); s.refused && (err == nil || isJobStatus) {
			return exitStatus(coalesce.ExitRunnerError)
		}
		return err
	})
}

// submission prints the answers to a submit.
type submission struct {
	out      *bufio.Writer
	wait     bool
	refused  bool
	accepted []model.Admission // if wait
}

type admissionJSON struct {
	ID     model.JobID `json:"id"`
	Run    model.RunID `json:"run"`
	Joined bool        `json:"joined"`
	// With --wait.
	State  string      `json:"state,omitempty"`
	Result *resultJSON `json:"result,omitempty"`
}

func (s *submission) answered(lines []batch.Line) error {
	for i := range lines {
		switch line := &lines[i]; {
		case line.Error != nil:
			s.refused = true
			reportLine(s.out, *line)
			continue
		case !jsonOutput:
			fmt.Fprintln(s.out, line.ID)
		case !s.wait:
			_ = printJSON(s.out, admissionJSON{ID: line.ID, Run: line.Run, Joined: line.Joined}) // any error stays in out
		}
		if s.wait {
			s.accepted = append(s.accepted, lines[i].Admission)
		}
	}
	return s.out.Flush()
}

func reportLine(out io.Writer, line batch.Line) {
	if jsonOutput {
		_ = printJSON(out, errorJSON{Line: line.Number, Error: line.Error})
	} else {
		complain(fmt.Sprintf("line %d: %s", line.Number, line.Error))
	}
}

func (s *submission) await(ctx context.Context, c *client.Client) error {
	ids := make([]model.JobID, len(s.accepted))
	for i, admission := range s.accepted {
		ids[i] = admission.ID
	}
	results, err := awaitJobs(ctx, c, ids)
	if err != nil {
		return err
	}
	for _, admission := range s.accepted {
		if outcome := results.outcomes[admission.ID]; jsonOutput && outcome != nil {
			_ = printJSON(s.out, admissionJSON{admission.ID, outcome.Record, admission.Joined, outcome.State().String(), jsonResult(outcome.Result)})
		}
	}
	if err := s.out.Flush(); err != nil {
		return err
	}
	return results.verdict()
}
