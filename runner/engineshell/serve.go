package engineshell

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

const (
	maxLine = model.MaxJobSize
	// heartbeat is a third of the default silence_timeout.
	heartbeat = time.Minute
)

// Engine runs a template for each line of its input.
type Engine struct {
	Template    *Template
	In          io.Reader
	Out, Errors *os.File
	Verbose     bool // print each command to Errors

	out       *bufio.Writer
	output    *bufio.Reader // of the command in hand
	midLine   bool          // part of one of its lines has been passed on
	null      *os.File
	merged    bool // Errors is Out, where a stray line would pass for the protocol's
	heartbeat time.Duration
}

// Serve answers jobs until the input ends, or one fails: the protocol has no
// answer for that but to leave. It returns the last command's result.
func (e *Engine) Serve() (result coalesce.Result, err error) {
	if e.null, err = os.Open(os.DevNull); err != nil {
		return result, err
	}
	defer e.null.Close()
	out, _ := e.Out.Stat()
	errs, _ := e.Errors.Stat()
	e.merged = os.SameFile(out, errs)
	e.out, e.output = bufio.NewWriterSize(e.Out, 64<<10), bufio.NewReaderSize(nil, 64<<10)
	if e.heartbeat == 0 {
		e.heartbeat = heartbeat
	}

	lines := bufio.NewScanner(e.In)
	lines.Buffer(nil, maxLine+1)
	lines.Split(scanLine)
	result = coalesce.FromWaitStatus(0)
	for err = e.say("OK\n"); err == nil && lines.Scan(); err = e.say("Success\nOK\n") {
		if result, err = e.run(lines.Text()); err != nil {
			return result, err
		}
		if !result.Success() {
			return result, e.say("ERROR: the command " + display.Escape(result.String()) + "\n")
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return result, errors.New("a job line is longer than 1 MiB")
	}
	return result, errors.Join(err, lines.Err())
}

// scanLine keeps a carriage return, which may be a job's last byte.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if line, _, ended := bytes.Cut(data, []byte("\n")); ended {
		return len(line) + 1, line, nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

func (e *Engine) say(text string) error {
	_, _ = e.out.WriteString(text) // an error stays for Flush
	return e.out.Flush()
}

func (e *Engine) run(line string) (coalesce.Result, error) {
	j, err := e.Template.newJob(line)
	if err != nil {
		return coalesce.FromExecError(err), nil
	}
	c, err := e.start(j)
	if err != nil {
		return coalesce.FromExecError(err), nil
	}
	e.output.Reset(c)
	err = e.relay()
	status, waitErr := c.wait()
	return coalesce.FromWaitStatus(status), errors.Join(err, waitErr)
}

// relay passes on the command's output, and has the scheduler echo the lines
// that it would otherwise take for the agent's own.
func (e *Engine) relay() error {
	for {
		piece, err := e.output.ReadSlice('\n')
		if len(piece) > 0 {
			if !e.midLine && looksLikeProtocol(piece) {
				_, _ = e.out.WriteString("ECHO ")
			}
			_, _ = e.out.Write(piece)
			e.midLine = piece[len(piece)-1] != '\n'
		}
		if errors.Is(err, io.EOF) {
			e.endLine()
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

func (e *Engine) endLine() {
	if e.midLine {
		_ = e.out.WriteByte('\n')
		e.midLine = false
	}
}

// looksLikeProtocol leaves out the log levels and ItemsProcessed, which a
// command may use.
func looksLikeProtocol(line []byte) bool {
	for _, start := range [...]string{"OK", "Success", "Heartbeat", "ECHO", "DB:"} {
		if bytes.HasPrefix(line, []byte(start)) {
			return true
		}
	}
	return false
}

func (e *Engine) announce(argv, variables []string) {
	if !e.Verbose {
		return
	}
	if len(variables) > 0 {
		argv = append(append([]string{"env"}, variables...), argv...)
	}
	fmt.Fprintln(e.Errors, "+", agentconf.QuoteWords(argv))
}
