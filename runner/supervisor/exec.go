package supervisor

import (
	"slices"
	"strings"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

// execute runs the command once.
func (s *supervisor) execute(run ledger.Assigned) error {
	argv, line, refusal := s.setup.Command, "", (*coalesce.Result)(nil)
	if s.setup.Stdin {
		line, refusal = jobLine(run.Args)
	} else {
		argv = slices.Concat(argv, run.Args)
	}

	var answers okCounter
	s.onControl = func(ledger.Op) {}
	s.onOutput = func(from stream, data []byte) {
		s.recorder.journal.write(from, s.recorder.keep(from, data))
		if from == stdout && s.setup.SecondOK {
			answers.lines.feed(data, answers.count)
		}
	}
	s.recorder.begin(s.reader.Offset, s.setup.MaxOutput)
	if refusal == nil {
		refusal = s.start(argv)
	}
	if refusal != nil {
		s.recorder.end(*refusal, model.Usage{})
		return nil
	}

	if line != "" {
		s.send([]byte(line))
	}
	for deadline := after(s.setup.Timeout); !s.tree.Empty; s.step(deadline) {
		if len(s.unsent) == 0 {
			s.closeInput()
		}
		if passed(deadline) {
			deadline = time.Time{}
			if s.end(timedOut("the limit is", s.setup.Timeout), 0, 0); s.tree.Empty {
				break
			}
		}
	}
	s.drain(stdout)
	s.drain(stderr)
	answers.lines.finish(answers.count)
	result, usage := s.outcome()
	result.Unanswered = result.Success() && answers.oks == 1
	s.recorder.end(result, usage)
	return nil
}

// jobLine joins arguments for standard input. Submit refuses a newline, but
// then and reload can bring one here.
func jobLine(args []string) (line string, refusal *coalesce.Result) {
	line = strings.Join(args, " ")
	if strings.Contains(line, "\n") {
		return "", &coalesce.Result{Kind: coalesce.ExecFailed, Detail: "an argument holds a newline, and the agent reads a job as one line"}
	}
	return line + "\n", nil
}

// okCounter counts the OK lines of a command whose first line is OK.
type okCounter struct {
	lines    lines
	oks      int
	ordinary bool
}

func (c *okCounter) count(line []byte, whole bool) {
	switch {
	case c.ordinary:
	case c.oks == 0:
		if c.ordinary = !whole || strings.TrimSpace(string(line)) != "OK"; !c.ordinary {
			c.oks++
		}
	case whole && IsOK(line):
		c.oks++
	}
}
