package agentconf

import (
	"errors"
	"strconv"
	"strings"
)

// Problem is one fault in what a user wrote. Its text is safe on a terminal.
// Functions that parse a single value or line return one with no position.
type Problem struct {
	At      Position
	Message string
	Hint    string // may be empty
}

// Error returns "file:line: message (hint)".
func (p Problem) Error() string {
	text := p.Message
	if p.At != (Position{}) {
		text = p.At.String() + ": " + text
	}
	if p.Hint != "" {
		text += " (" + p.Hint + ")"
	}
	return text
}

// Problems are the faults of a configuration, in file order.
type Problems []Problem

// Error returns one problem on each line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// locate gives an error its position, and names the key that it is about.
func locate(at Position, key string, err error) Problem {
	problem, ok := errors.AsType[Problem](err)
	if !ok {
		problem.Message = printable(err.Error())
	}
	problem.At = at
	if key != "" {
		problem.Message = key + ": " + problem.Message
	}
	return problem
}

// quote shows a user's text in a message, escaped and cut short.
func quote(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}

// printable quotes text only if a terminal could not show it as it is.
func printable(text string) string {
	if isPrintable(text) {
		return text
	}
	return strconv.Quote(text)
}
