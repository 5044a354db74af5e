// Package engineshell makes a warm agent of a command template: it speaks the
// line protocol, and runs the template once for each job line.
//
// Job data is never pasted into a script. A macro becomes a reference to a
// variable, so that the shell has parsed everything before it sees the data.
package engineshell

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"example.org/unit-runner/agentconf"
)

// hole stands for a macro in a template's text. No argument can hold it.
const hole = "\x00"

// macro is a value that reaches the command outside the script.
type macro struct {
	name     string // between the braces
	word     int    // of the job line, from 1; or 0
	constant string // of %{A} and %{U}

	// What the place where it stands asks for.
	splits  bool // an unquoted %{*}: an argument for each word
	numeric bool // the shell would evaluate it, so it must be a number
}

func (m *macro) isLine() bool   { return m.name == "*" }
func (m *macro) String() string { return "%{" + m.name + "}" }

func (m *macro) variable() string {
	if m.isLine() {
		return "ENGINE_SHELL_LINE"
	}
	return "ENGINE_SHELL_" + m.name
}

func (m *macro) value(line string, words []string) string {
	switch {
	case m.isLine():
		return line
	case m.word > 0 && m.word <= len(words):
		return words[m.word-1]
	}
	return m.constant
}

// Template is a command with macros, ready to be filled in.
type Template struct {
	name   string
	macros []*macro
	script string // for the shell
	direct []word // the same command as an argv, if it needs no shell
}

// Compile reads the template of the agent of that name. It refuses one that
// would let job data be read as shell syntax.
func Compile(name, text string) (*Template, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the template is empty")
	}
	text, macros := findMacros(name, text)
	s := &scanner{rest: text, macros: macros}
	words := s.commands(false)
	if err := s.finish(); err != nil {
		return nil, fmt.Errorf("template: %w", err)
	}
	t := &Template{name: name, macros: macros, script: s.script.String()}
	if s.doubt == "" && agentconf.IsPlainCommand(strings.ReplaceAll(text, hole, "\x01")) {
		t.direct = words
	}
	return t, nil
}

// findMacros writes out the macros that are harmless and never change, and
// leaves a hole for each of the others.
func findMacros(agent, text string) (string, []*macro) {
	var out strings.Builder
	var macros []*macro
	for {
		before, after, found := strings.Cut(text, "%{")
		if out.WriteString(before); !found {
			return out.String(), macros
		}
		name, rest, closed := strings.Cut(after, "}")
		switch m := newMacro(agent, name); {
		case !closed || m == nil:
			out.WriteString("%{")
			rest = after
		case m.constant != "" && !strings.ContainsFunc(m.constant, isSpecial):
			out.WriteString(m.constant)
		default:
			out.WriteString(hole)
			macros = append(macros, m)
		}
		text = rest
	}
}

func newMacro(agent, name string) *macro {
	m := &macro{name: name}
	switch name {
	case "*":
	case "%":
		m.constant = "%"
	case "A":
		m.constant = agent
	case "U":
		m.constant = cmp.Or(os.Getenv("THREAD_UNIQUE"), "0")
	case "P":
		m.constant = strconv.Itoa(os.Getpid())
	case "PP":
		m.constant = strconv.Itoa(os.Getppid())
	default:
		number, err := strconv.ParseUint(name, 10, 31)
		if err != nil || number == 0 {
			return nil
		}
		m.word = int(number)
	}
	return m
}

func isSpecial(r rune) bool {
	return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && !strings.ContainsRune("_.-%", r)
}
