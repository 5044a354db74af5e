package engineshell

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"example.org/unit-runner/agentconf"
)

const (
	shell      = "/bin/sh"
	whitespace = " \t\r\v\f"
)

// job is a line's data, checked against a template.
type job struct {
	*Template
	line  string
	words []string
}

func (t *Template) newJob(line string) (job, error) {
	if strings.Contains(line, hole) {
		return job{}, errors.New("the job holds a NUL byte, which cannot be passed to a program")
	}
	j := job{t, line, strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(whitespace, r) })}
	for _, m := range t.macros {
		if !m.numeric {
			continue
		}
		if _, err := strconv.ParseInt(j.value(m), 10, 64); err != nil {
			return job{}, fmt.Errorf("the template needs a whole number for %s, not %.100q", m, j.value(m))
		}
	}
	return j, nil
}

func (j job) value(m *macro) string { return m.value(j.line, j.words) }

// shellCommand returns the argv of a shell that runs the job, and the variables
// that its script refers to.
func (j job) shellCommand() (argv, variables []string) {
	argv = []string{shell, "-c", j.script, j.name}
	for _, m := range j.macros {
		if !m.splits {
			variables = append(variables, m.variable()+"="+j.value(m))
		}
	}
	return append(argv, j.words...), variables
}

// directCommand returns the argv that the shell would execute, if that is all
// it would do.
func (j job) directCommand() (argv []string) {
	for _, w := range j.direct {
		texts := strings.Split(w.text, hole)
		argument := texts[0]
		for i, m := range w.macros {
			if !m.splits {
				argument += j.value(m)
			} else if last := len(j.words) - 1; last >= 0 {
				for _, text := range j.words[:last] {
					argv, argument = append(argv, argument+text), ""
				}
				argument += j.words[last]
			}
			argument += texts[i+1]
		}
		if argument != "" || w.quoted {
			argv = append(argv, argument)
		}
	}
	return argv
}

// fieldVariables returns ARG_field=value for each field=value in a line.
func fieldVariables(line string) (variables []string) {
	for line = strings.TrimLeft(line, whitespace); line != ""; line = strings.TrimLeft(line, whitespace) {
		end := strings.IndexAny(line, whitespace+"=")
		if end < 0 {
			break
		}
		field := line[:end]
		var isPair bool
		if line, isPair = strings.CutPrefix(strings.TrimLeft(line[end:], whitespace), "="); !isPair {
			continue
		}
		var value string
		value, line = cutValue(strings.TrimLeft(line, whitespace))
		if field != "" && value != "" && agentconf.IsVariableName("ARG_"+field) {
			variables = append(variables, "ARG_"+field+"="+value)
		}
	}
	return variables
}

// cutValue reads a bare or quoted value, in which a backslash keeps the next byte.
// In double quotes, \n and \r are line ends, as a query's items spell them.
func cutValue(text string) (value, rest string) {
	enders := whitespace
	if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
		enders, text = text[:1], text[1:]
	}
	var out []byte
	for i := 0; i < len(text); i++ {
		if strings.IndexByte(enders, text[i]) >= 0 {
			return string(out), text[i+1:]
		}
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			i++
			c = text[i]
			if end := strings.IndexByte("nr", c); end >= 0 && enders == `"` {
				c = "\n\r"[end]
			}
		}
		out = append(out, c)
	}
	return string(out), ""
}
