// Package agenttest finds out whether a configuration's agents can start on this
// machine, without giving any of them a job.
package agenttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/supervisor"
)

const (
	// startScript swallows the empty job line, and then opens its pipe for writing
	// too, so that the agent meets neither a job nor the end of its input.
	startScript = `read -r _; exec "$@" <>/proc/self/fd/0`
	findScript  = `path=$(command -v -- "$1") && case $path in */*) test -f "$path" -a -x "$path"; esac`

	// keptOutput is how much of the end of a failed agent's output is reported.
	keptOutput = 2 << 10
	// atOnce bounds the connections to the daemon. The hosts' slots bound the agents.
	atOnce = 64
)

// Verdict is how one agent fared on one host.
type Verdict struct {
	Agent string `json:"agent"`
	Host  string `json:"host"`
	At    string `json:"at"`
	OK    bool   `json:"ok"`
	// Text completes a sentence that starts with the agent's name.
	Text   string `json:"text"`
	Output string `json:"output,omitempty"` // of a failure
}

// trial is a job that stands in for a placement.
type trial struct {
	spec     model.Spec
	original *agentconf.Program
}

// Run tries each placement in a private daemon, under its account, limits and sandbox.
func Run(ctx context.Context, options runner.Options) ([]Verdict, error) {
	var trials []trial
	load := options.Load
	options.Load = func() (*agentconf.Config, error) {
		config, err := load()
		if err == nil {
			trials = rewrite(config)
		}
		return config, err
	}
	verdicts := []Verdict{}
	err := runner.Private(options, func(c *client.Client) (err error) {
		verdicts = make([]Verdict, len(trials))
		errs, turns := make(chan error, len(trials)), make(chan struct{}, atOnce)
		for i, t := range trials {
			turns <- struct{}{}
			go func() {
				var err error
				verdicts[i], err = t.run(ctx, c)
				errs <- err
				<-turns
			}()
		}
		for range trials {
			if failure := <-errs; err == nil {
				err = failure
			}
		}
		return err
	})
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	}
	return verdicts, err
}

// rewrite turns every placement of a configuration into its test.
func rewrite(config *agentconf.Config) (trials []trial) {
	config.MaxQueue, config.MaxOutput = atOnce, 1<<20
	for _, agent := range config.Agents {
		agent.Coalesce, agent.Debounce, agent.MaxDelay, agent.Retries, agent.Then = coalesce.Never, 0, 0, 0, nil
		for i, placement := range agent.Placements {
			original, test := placement.Program, *placement.Program
			test.Protocol, test.Input, test.SecondOK, test.Uses = agentconf.ProtocolExec, agentconf.InputStdin, false, nil
			if original.Protocol == agentconf.ProtocolLine {
				test.Command, test.Timeout = slices.Concat([]string{"/bin/sh", "-c", startScript, "sh"}, original.Command), original.StartTimeout
			} else {
				test.Command, test.Timeout = []string{"/bin/sh", "-c", findScript, "sh", original.Command[0]}, 0
			}
			placement.Program, placement.Attributes = &test, []string{fmt.Sprint("trial", i)}
			spec := model.Spec{Agent: agent.Name, Host: placement.Host, Attributes: placement.Attributes, Hold: true}
			trials = append(trials, trial{spec, original})
		}
	}
	return trials
}

func (t trial) run(ctx context.Context, c *client.Client) (Verdict, error) {
	verdict := Verdict{Agent: t.spec.Agent, Host: t.spec.Host, At: t.original.At.String()}
	job, err := c.Submit(ctx, t.spec, "")
	if err != nil {
		return verdict, err
	}
	var output tail
	_, err = c.Logs(ctx, &api.LogsRequest{Job: job.ID, Follow: true}, &okSeeker{rest: &output}, &output)
	if errors.Is(err, errReady) {
		verdict.OK, verdict.Text = true, "answered OK"
		_, err = c.Cancel(ctx, []model.JobID{job.ID}, 0, 0)
		return verdict, err
	} else if err != nil {
		return verdict, err
	}
	view, err := c.Show(ctx, job.ID)
	if err != nil {
		return verdict, err
	}
	switch result := view.Job.Outcome.Result; {
	case result.Kind == coalesce.Timeout:
		verdict.Text = fmt.Sprint("did not print OK within ", t.original.StartTimeout)
	case result.Kind != coalesce.Exited:
		verdict.Text = result.String()
	case t.original.Protocol == agentconf.ProtocolLine:
		verdict.Text = result.String() + " before it printed OK"
	case result.Success():
		verdict.OK, verdict.Text = true, "is executable (not started: only a warm agent can be, without a job)"
	default:
		verdict.Text = fmt.Sprintf("cannot be started: %q is missing or not executable", t.original.Command[0])
	}
	verdict.Output = string(output)
	return verdict, nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-keptOutput, 0):]
	return len(data), nil
}

var errReady = errors.New("the agent is ready")

// okSeeker fails with errReady at an OK line.
type okSeeker struct {
	line []byte
	rest *tail
}

func (s *okSeeker) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if s.line = append(s.line, piece...); bytes.HasSuffix(piece, []byte("\n")) {
			if supervisor.IsOK(s.line) {
				return 0, errReady
			}
			s.line = s.line[:0]
		}
	}
	return s.rest.Write(data)
}

// Failures counts the verdicts that are not OK.
func Failures(verdicts []Verdict) (n int) {
	for _, v := range verdicts {
		if !v.OK {
			n++
		}
	}
	return n
}

// Describe writes a line for each verdict, and under a failure, the agent's last words.
func Describe(verdicts []Verdict) string {
	var text strings.Builder
	for _, v := range verdicts {
		if v.OK {
			fmt.Fprintf(&text, "ok    %s on %s %s\n", v.Agent, v.Host, v.Text)
			continue
		}
		fmt.Fprintf(&text, "FAIL  %s on %s (%s) %s\n", v.Agent, v.Host, v.At, display.Escape(v.Text))
		for line := range strings.Lines(v.Output) {
			fmt.Fprintf(&text, "      | %s\n", display.Escape(strings.TrimRight(line, "\r\n")))
		}
	}
	return text.String()
}
