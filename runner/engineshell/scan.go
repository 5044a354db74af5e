package engineshell

import (
	"fmt"
	"strings"

	"example.org/unit-runner/agentconf"
)

// word is one of a command's, without its quotes.
type word struct {
	text   string   // with a hole for each macro
	macros []*macro // in the holes
	quoted bool     // in part, so it is an argument even when empty
	data   string   // the first macro or variable with job data in it, or in its substitutions
}

type quoting uint8

const (
	unquoted quoting = iota
	singleQuoted
	doubleQuoted
)

// scanner copies a template to a script, and follows the shell's quoting to
// choose the reference that keeps each macro's value whole. A slip here could
// garble a value, but not have it parsed.
type scanner struct {
	rest   string
	macros []*macro // for the holes in rest
	script strings.Builder
	err    error
	data   []string // each macro, and variable with job data, so far

	// doubt names what has been met that shells read in different ways, or that
	// evaluates its contents. No macro may follow it.
	doubt        string
	numeric      bool
	hereDocument bool // one starts on the next line
	// The script changes "$@", in which an unquoted %{*} arrives.
	changesArguments, needsArguments bool
}

func (s *scanner) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

func (s *scanner) finish() error {
	if s.changesArguments && s.needsArguments {
		s.fail(`an unquoted %%{*} arrives as "$@", which shift, set and functions change (write "$@" itself, or move the command to a script)`)
	}
	return s.err
}

// copy moves n bytes to the script, and returns them.
func (s *scanner) copy(n int) string {
	text := s.rest[:n]
	s.script.WriteString(text)
	s.rest = s.rest[n:]
	return text
}

func (s *scanner) at(prefix string) bool { return strings.HasPrefix(s.rest, prefix) }

// take copies a prefix, if it is next.
func (s *scanner) take(prefix string) bool { return s.at(prefix) && s.copy(len(prefix)) != "" }

// until calls step up to a closing text, and copies that.
func (s *scanner) until(closer string, step func()) {
	for !s.take(closer) {
		if s.rest == "" {
			s.missing(closer)
			return
		}
		step()
	}
}

func (s *scanner) missing(closer string) {
	if s.doubt == "" { // or the shell may know better
		s.fail("a closing %s is missing", closer)
	}
}

// commands reads to the end or, inside $(, to the closing bracket. It returns
// the words of the last command that has any.
func (s *scanner) commands(substituted bool) (last []word) {
	defer func(numeric bool) { s.numeric = numeric }(s.numeric)
	s.numeric = false
	for depth := 0; ; {
		if words := s.command(substituted); len(words) > 0 {
			last = words
		}
		if s.rest == "" {
			if substituted {
				s.missing(")")
			}
			return last
		}
		if s.at("((") {
			s.doubt = "(("
		}
		switch s.copy(1) {
		case "(":
			depth++
			s.changesArguments = s.changesArguments || strings.HasPrefix(strings.TrimSpace(s.rest), ")")
		case ")":
			if depth--; substituted && depth < 0 {
				return last
			}
		case "\n":
			if s.hereDocument {
				s.doubt = "a here-document"
			}
		}
	}
}

// command reads words and redirections, up to an operator.
func (s *scanner) command(substituted bool) (words []word) {
	for s.rest != "" && !strings.Contains(";&|()\n", s.rest[:1]) {
		switch {
		case s.take(" "), s.take("\t"), s.take("\\\n"):
		case s.at("#") && s.doubt == "":
			comment, _, _ := strings.Cut(s.rest, "\n")
			s.rest, s.macros = s.rest[len(comment):], s.macros[strings.Count(comment, hole):]
		case s.at("<"), s.at(">"):
			s.redirection()
		default:
			w := s.word()
			if w.text == "[[" || w.text == "case" && substituted { // its patterns have unpaired brackets
				s.doubt = w.text
			}
			words = append(words, w)
		}
	}
	s.checkCommand(words)
	return words
}

func (s *scanner) redirection() {
	s.hereDocument = s.hereDocument || s.at("<<")
	s.copy(len(s.rest) - len(strings.TrimLeft(s.rest, "<>")))
	s.numeric = s.take("&") // bash expands this word twice
	s.copy(len(s.rest) - len(strings.TrimLeft(s.rest, "| \t")))
	s.word()
	s.numeric = false
}

func (s *scanner) word() (w word) {
	before := len(s.data)
	for s.rest != "" && !strings.Contains(" \t\n;&|()<>", s.rest[:1]) {
		s.part(&w, unquoted)
	}
	if len(s.data) > before {
		w.data = s.data[before]
	}
	return w
}

// part reads one byte, macro, quotation or expansion.
func (s *scanner) part(w *word, q quoting) {
	switch {
	case s.at(hole):
		s.reference(w, q)
	case q == singleQuoted:
		w.text += s.copy(1)
	case s.at("\\"):
		s.escape(w, q)
	case q == unquoted && s.take("'"):
		w.quoted = true
		s.until("'", func() { s.part(w, singleQuoted) })
	case s.take(`"`):
		w.quoted = true
		s.until(`"`, func() { s.part(w, doubleQuoted) })
	case s.take("`"):
		s.backquoted()
	case s.at("$"):
		s.dollar(w, q)
	default:
		w.text += s.copy(1)
	}
}

func (s *scanner) escape(w *word, q quoting) {
	switch {
	case s.at("\\"+hole) && q == unquoted: // the value is quoted anyway
		s.rest = s.rest[1:]
	case s.at("\\" + hole):
		s.script.WriteString(`\`)
		w.text += s.copy(1)
	case s.take("\\\n"):
	case len(s.rest) == 1, q == doubleQuoted && !strings.Contains("$`\"\\}", s.rest[1:2]):
		w.text += s.copy(1)
	case q == doubleQuoted && s.at(`\}`):
		w.text += s.copy(2)
	default:
		w.text += s.copy(2)[1:]
	}
}

func (s *scanner) backquoted() {
	inside, after, closed := strings.Cut(s.rest, "`")
	if strings.Contains(inside, `\`) {
		s.doubt = "a backslash inside `...`"
	}
	s.rest = inside
	s.commands(false)
	if s.rest = after; closed {
		s.script.WriteString("`")
	} else {
		s.missing("`")
	}
}

func (s *scanner) dollar(w *word, q quoting) {
	if name := dataVariable(s.rest); name != "" {
		s.data = append(s.data, `"$`+name+`"`)
	}
	switch {
	case s.at("$" + hole), s.at("$\\" + hole):
		s.script.WriteString(`\`)
		w.text += s.copy(1)
	case s.take("$$"):
	case s.take("$(("):
		s.arithmetic(w)
	case s.take("$("):
		s.commands(true)
	case s.take("${"):
		s.parameter(w, q)
	case s.at("$["), s.at("$'") && q == unquoted:
		s.doubt = s.rest[:2]
		fallthrough
	default:
		w.text += s.copy(1)
	}
}

func (s *scanner) arithmetic(w *word) {
	defer func(numeric bool) { s.numeric = numeric }(s.numeric)
	s.numeric = true
	var step func()
	step = func() {
		if s.take("(") {
			s.until(")", step)
		} else {
			s.part(w, doubleQuoted)
		}
	}
	s.until("))", step)
}

// parameter reads the rest of ${...}. A macro may be its default or its
// alternative; anywhere else it would be a pattern, an index or split.
func (s *scanner) parameter(w *word, q quoting) {
	const unusable = "${, other than as in ${NAME:-VALUE} and ${NAME:+VALUE}"
	operator := strings.IndexAny(s.rest, "-+")
	if s.doubt == "" && (operator < 0 || !agentconf.IsVariableName(strings.TrimSuffix(s.rest[:operator], ":"))) {
		s.doubt = unusable
		defer func() {
			if s.doubt == unusable {
				s.doubt = ""
			}
		}()
	}
	s.until("}", func() { s.part(w, q) })
}

// reference writes what the shell expands to the next macro's value.
func (s *scanner) reference(w *word, q quoting) {
	m := s.macros[0]
	s.rest, s.macros = s.rest[len(hole):], s.macros[1:]
	w.text, w.macros = w.text+hole, append(w.macros, m)
	s.data = append(s.data, m.String())
	if s.doubt != "" {
		s.fail("%s cannot be kept literal after %s (move the command to a script, and pass it the macro as an argument)", m, s.doubt)
	}
	m.numeric = s.numeric
	switch variable := m.variable(); {
	case q == singleQuoted:
		s.script.WriteString(`'"${` + variable + `}"'`)
	case q == doubleQuoted:
		s.script.WriteString("${" + variable + "}")
	case m.isLine():
		m.splits, s.needsArguments = true, true
		s.script.WriteString(`"$@"`)
	default: // a missing word is no argument
		s.script.WriteString("${" + variable + `:+"${` + variable + `}"}`)
	}
}
