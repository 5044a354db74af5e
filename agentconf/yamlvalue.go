package agentconf

import (
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

// field is a key with its value, from a YAML mapping or a scheduler attribute.
type field struct {
	key   string
	at    Position
	value *yaml.Node
}

// reference is a name that is looked up once all files are read.
type reference struct {
	name string
	at   Position
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// keywords returns the fields of a mapping whose keys are ours, in lower case.
func (l *loader) keywords(f field, example string) []field {
	return l.fields(f, example, strings.ToLower)
}

// entries returns the fields of a mapping whose keys are the user's names.
func (l *loader) entries(f field, example string) []field {
	return l.fields(f, example, func(name string) string { return name })
}

// fields returns a mapping's fields in order, with those of its << merges.
func (l *loader) fields(f field, example string, fold func(string) string) []field {
	if f.value.Kind != yaml.MappingNode {
		if !isNull(f.value) {
			l.report(f.at, "expected keys and values"+under(f.key), "for example "+example)
		}
		return nil
	}
	var own, merged []field
	lines := make(map[string]int, len(f.value.Content)/2)
	for i := 0; i < len(f.value.Content); i += 2 {
		key, value := f.value.Content[i], f.value.Content[i+1]
		next := field{fold(key.Value), l.at(key.Line), value}
		switch first, repeated := lines[next.key]; {
		case key.Kind != yaml.ScalarNode:
			l.report(next.at, "a key must be a single word", "for example "+example)
		case repeated:
			l.report(next.at, fmt.Sprintf("%s is already set on line %d", quote(key.Value), first), "keep one of the two")
		case key.Tag == "!!merge":
			lines[next.key] = key.Line
			for _, source := range items(value) {
				merged = append(merged, l.fields(field{next.key, next.at, source}, "<<: *defaults", fold)...)
			}
		default:
			lines[next.key] = key.Line
			own = append(own, next)
		}
	}
	for _, next := range merged {
		if _, overridden := lines[next.key]; !overridden {
			lines[next.key] = next.at.Line
			own = append(own, next)
		}
	}
	return own
}

func under(key string) string {
	if key == "" {
		return ""
	}
	return " under " + quote(key)
}

// items returns the members of a list. Any other value is a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// text returns a scalar as it is spelled, so that 010 and yes stay as they are.
func (l *loader) text(key string, node *yaml.Node) (string, bool) {
	var err error
	switch {
	case node.Kind != yaml.ScalarNode:
		err = Problem{Message: "expected a single value", Hint: `quote a value that holds ": " or starts with "[" or "{"`}
	case strings.IndexByte(node.Value, 0) >= 0:
		err = errNUL()
	default:
		return node.Value, true
	}
	return "", l.check(l.at(node.Line), printable(key), err)
}

// set parses a scalar into target, or reports why it cannot.
func set[T any](l *loader, f field, target *T, parse func(string) (T, error)) {
	text, ok := l.text(f.key, f.value)
	if !ok {
		return
	}
	if text = strings.TrimSpace(text); text == "" {
		l.report(f.at, f.key+" has no value", "give it one, or leave it out")
	} else if value, err := parse(text); l.check(f.at, f.key, err) {
		*target = value
	}
}

// references reads one name or a list of names, without repeats.
func (l *loader) references(f field) []reference {
	if isNull(f.value) {
		return nil
	}
	var names []reference
	seen := map[string]bool{}
	for _, item := range items(f.value) {
		name, ok := l.text(f.key, item)
		switch {
		case !ok || seen[name]:
		case strings.ContainsAny(name, ", "):
			l.report(l.at(item.Line), f.key+": "+quote(name)+" is not one name", "write a list as [a, b]")
		default:
			seen[name] = true
			names = append(names, reference{name, l.at(item.Line)})
		}
	}
	return names
}

// unknownKey reports a key that is none of known, which are separated by spaces.
func (l *loader) unknownKey(f field, known string) {
	keys := strings.Fields(known)
	hint := l.suggest(f.key, keys, "the keys here are "+strings.Join(keys, ", "))
	if strings.Contains(f.key, ":") {
		hint = `put a space after ":"`
	}
	l.report(f.at, "unknown key "+quote(f.key), hint)
}
