package agentconf

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

const blanks = " \t"

// SplitWords splits a line by the shell's quoting rules: '...', "...", $'...'
// and backslash. It works on bytes and expands nothing, so *, ~ and a $ inside
// quotes are plain text. Unquoted shell syntax is an error.
func SplitWords(line string) ([]string, error) {
	split, err := splitLine(line)
	if err != nil {
		return nil, err
	}
	if split.operator != "" {
		return nil, split.refusal("put it in single quotes if it is plain text")
	}
	return split.words, nil
}

// IsPlainCommand reports whether a shell would do no more with a line than
// remove its quotes and execute the words.
func IsPlainCommand(line string) bool {
	split, err := splitLine(line)
	return err == nil && split.isPlain()
}

func (s *splitter) isPlain() bool {
	return s.operator == "" && !s.expands && len(s.words) > 0 && !IsAssignment(s.words[0]) && !isShellWord(s.words[0])
}

// splitter holds what is known of a line so far.
type splitter struct {
	rest  string
	words []string
	// operator is the unquoted shell syntax at which splitting stopped.
	operator string
	// expands is set if a shell would not take the words as they are.
	expands bool
	// pasted is the first unquoted word that a word processor seems to have changed.
	pasted string
}

// splitConfigured splits a command in a configuration, where a typographic
// space, dash or quote is a slip. In a job's arguments it is a file's name.
func splitConfigured(line string) (splitter, error) {
	s, err := splitLine(line)
	if err == nil && s.pasted != "" {
		err = Problem{
			Message: quote(s.pasted) + " has a typographic space, dash or quote",
			Hint:    "retype it in ASCII, or put it in single quotes if it is meant",
		}
	}
	return s, err
}

func (s *splitter) refusal(hint string) error {
	return Problem{Message: "unquoted " + quote(s.operator) + " is shell syntax, and no shell reads this", Hint: hint}
}

func errNUL() error {
	return Problem{Message: "a NUL byte cannot be passed to a program", Hint: "remove it"}
}

func splitLine(line string) (splitter, error) {
	s := splitter{rest: strings.TrimLeft(line, blanks+"\n"), words: make([]string, 0, 4)}
	if strings.IndexByte(line, 0) >= 0 {
		return s, errNUL()
	}
	for s.operator == "" {
		s.rest = strings.TrimLeft(s.rest, blanks)
		switch {
		case s.rest == "", s.rest[0] == '\n' && strings.TrimLeft(s.rest, blanks+"\n") == "":
			return s, nil
		case strings.HasPrefix(s.rest, "\\\n"):
			s.rest = s.rest[2:]
		case s.rest[0] == '#', s.rest[0] == '\n':
			s.operator = s.rest[:1]
		default:
			if err := s.readWord(); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

func (s *splitter) readWord() error {
	s.expands = s.expands || s.rest[0] == '~'
	word := s.readPlain()
	if first, _ := utf8.DecodeRuneInString(word); s.pasted == "" && (strings.Contains(word, "\u00a0") || strings.ContainsRune("–—‘’“”", first)) {
		s.pasted = word
	}
	if s.atWordEnd() { // the usual case, which needs no copy
		s.words = append(s.words, word)
		return nil
	}
	text := append(make([]byte, 0, 64), word...)
	for !s.atWordEnd() {
		var err error
		switch {
		case s.rest[0] == '\\':
			text, err = s.readEscaped(text)
		case s.rest[0] == '\'':
			text, err = s.readSingleQuoted(text)
		case s.rest[0] == '"':
			text, err = s.readDoubleQuoted(text)
		case strings.HasPrefix(s.rest, "$'"):
			text, err = s.readDollarQuoted(text)
		default:
			s.operator = s.rest[:1]
			return nil
		}
		if err != nil {
			return err
		}
		text = append(text, s.readPlain()...)
	}
	s.words = append(s.words, string(text))
	return nil
}

func (s *splitter) atWordEnd() bool {
	return s.rest == "" || s.rest[0] == ' ' || s.rest[0] == '\t' || s.rest[0] == '\n'
}

// readPlain takes the bytes up to the next blank, quote or operator.
func (s *splitter) readPlain() string {
	text := s.rest
	for i := range len(text) {
		switch text[i] {
		case ' ', '\t', '\n', '\\', '\'', '"', '$', '`', '|', '&', ';', '<', '>', '(', ')':
			s.rest = text[i:]
			return text[:i]
		case '*', '?', '[':
			s.expands = true
		}
	}
	s.rest = ""
	return text
}

func (s *splitter) readEscaped(text []byte) ([]byte, error) {
	if len(s.rest) == 1 {
		return nil, Problem{Message: "the line ends in a backslash", Hint: `lines cannot be continued; write \\ for a backslash`}
	}
	if s.rest[1] != '\n' {
		text = append(text, s.rest[1])
	}
	s.rest = s.rest[2:]
	return text, nil
}

func errOpenApostrophe() error {
	return Problem{Message: "a single quote is never closed", Hint: `write an apostrophe as \' or inside double quotes`}
}

func (s *splitter) readSingleQuoted(text []byte) ([]byte, error) {
	inside, rest, closed := strings.Cut(s.rest[1:], "'")
	if !closed {
		return nil, errOpenApostrophe()
	}
	s.rest = rest
	return append(text, inside...), nil
}

func (s *splitter) readDoubleQuoted(text []byte) ([]byte, error) {
	for i := 1; i < len(s.rest); i++ {
		switch c := s.rest[i]; {
		case c == '"':
			s.rest = s.rest[i+1:]
			return text, nil
		case c == '\\' && i+1 < len(s.rest) && strings.IndexByte("$`\"\\\n", s.rest[i+1]) >= 0:
			if i++; s.rest[i] != '\n' {
				text = append(text, s.rest[i])
			}
		default:
			s.expands = s.expands || c == '$' || c == '`'
			text = append(text, c)
		}
	}
	return nil, Problem{Message: "a double quote is never closed", Hint: `write a plain one as \" or inside single quotes`}
}

// The escapes of $'...' that are one letter, and the bytes that they stand for.
const (
	escapeLetters = `abefnrtv\'"`
	escapedBytes  = "\a\b\x1b\f\n\r\t\v\\'\""
)

func (s *splitter) readDollarQuoted(text []byte) ([]byte, error) {
	for rest := s.rest[2:]; rest != ""; {
		c, width := rest[0], 1
		switch {
		case c == '\'':
			s.rest = rest[1:]
			return text, nil
		case c == '\\' && len(rest) > 1:
			var err error
			if c, width, err = unescape(rest); err != nil {
				return nil, err
			}
		}
		text, rest = append(text, c), rest[width:]
	}
	return nil, errOpenApostrophe()
}

// unescape reads the escape at the start of text: a backslash and more.
func unescape(text string) (c byte, width int, err error) {
	if i := strings.IndexByte(escapeLetters, text[1]); i >= 0 {
		return escapedBytes[i], 2, nil
	}
	start, base, digits := 1, 8, "01234567"
	if text[1] == 'x' {
		start, base, digits = 2, 16, "0123456789abcdefABCDEF"
	}
	longest := text[:min(len(text), len(`\xff`))]
	width = len(longest) - len(strings.TrimLeft(longest[start:], digits))
	value, err := strconv.ParseUint(text[start:width], base, 8)
	switch {
	case err != nil:
		return 0, 0, Problem{Message: "unknown escape " + quote(text[:max(width, 2)]) + " in $'...'", Hint: `write a byte as \xHH`}
	case value == 0:
		return 0, 0, errNUL()
	}
	return byte(value), width, nil
}

// IsAssignment reports whether a shell would take a first word for NAME=VALUE.
func IsAssignment(word string) bool {
	name, _, found := strings.Cut(word, "=")
	return found && IsVariableName(name)
}

// isShellWord reports whether a first word is a keyword of the shell, or a
// builtin that cannot be counted on to exist as a program.
func isShellWord(word string) bool {
	switch word {
	case "!", "{", "}", "case", "do", "done", "elif", "else", "esac", "fi", "for", "if", "in", "then", "until", "while",
		".", ":", "alias", "bg", "break", "cd", "command", "continue", "eval", "exec", "exit", "export", "fg",
		"getopts", "hash", "jobs", "kill", "local", "read", "readonly", "return", "set", "shift", "source",
		"times", "trap", "type", "ulimit", "umask", "unalias", "unset", "wait":
		return true
	}
	return false
}
