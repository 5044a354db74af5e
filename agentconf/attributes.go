package agentconf

import (
	"slices"
	"strings"
)

// attributes are the words before the bar of a scheduler line or a job line.
type attributes struct {
	agent, host string
	others      []string // sorted and distinct
}

// Any Unicode space separates attributes, as pasted text may hold one.
func parseAttributes(text string) (attributes, error) {
	var a attributes
	for word := range strings.FieldsSeq(text) {
		name, value, isPair := strings.Cut(word, "=")
		var err error
		switch {
		case strings.ContainsAny(word, `'"`):
			err = Problem{Message: "attribute " + quote(word) + " holds a quote", Hint: "attributes are plain words, without quotes or spaces"}
		case isPair && name == "":
			err = Problem{Message: "attribute " + quote(word) + " has no name", Hint: `write NAME=VALUE with no space around "="`}
		case isPair && strings.EqualFold(name, "agent"):
			err = setOnce(&a.agent, "agent", value)
		case isPair && strings.EqualFold(name, "host"):
			err = setOnce(&a.host, "host", value)
		default:
			a.others = append(a.others, word)
		}
		if err != nil {
			return a, err
		}
	}
	slices.Sort(a.others)
	a.others = slices.Compact(a.others)
	return a, nil
}

func setOnce(field *string, kind, name string) error {
	if *field != "" && *field != name {
		return Problem{Message: kind + "= is given twice, as " + quote(*field) + " and " + quote(name), Hint: "write a line for each"}
	}
	if name == "" {
		return Problem{Message: kind + "= has no value", Hint: "write " + kind + `=NAME with no space around "="`}
	}
	*field = name
	return nil
}
