package agentconf

import (
	"errors"
	"io"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// Limits on a YAML document, with its aliases written out.
const (
	maxDepth    = 64
	maxExpanded = 64 << 20 // in bytes of text, plus nodeWeight for each node
	nodeWeight  = 24       // so that empty values count too
)

// parseYAML returns the document's root, with every alias replaced by its
// target, or nil if the text is empty or unusable.
func (l *loader) parseYAML(text string) *yaml.Node {
	// The library would blame the line after.
	if at := slices.IndexFunc(strings.Split(text, "\n"), func(line string) bool { return !utf8.ValidString(line) }); at >= 0 {
		l.abandon(Problem{l.at(at + 1), "invalid YAML: the line is not UTF-8", "save the file as UTF-8"})
		return nil
	}
	roots, err := decodeDocuments(text)
	switch {
	case err != nil:
		l.abandon(l.syntaxProblem(text, err))
	case len(roots) > 1:
		l.abandon(Problem{l.at(roots[1].Line), "a second YAML document starts here", `remove the "---", or move the rest to a drop-in`})
	case len(roots) == 1:
		if _, ok := l.expand(roots[0], 0, map[*yaml.Node]extent{}); ok {
			return roots[0]
		}
	}
	return nil
}

// decodeDocuments returns up to two documents that are not empty.
func decodeDocuments(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); len(roots) < 2; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// extent is the size of a node with its aliases written out.
type extent struct{ weight, height int }

// expand resolves the aliases below a node. Targets are shared and measured
// once, so a bomb costs no more than its own text.
func (l *loader) expand(node *yaml.Node, depth int, anchors map[*yaml.Node]extent) (extent, bool) {
	size := extent{weight: nodeWeight + len(node.Value)}
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		l.report(l.at(node.Line), "YAML tag "+quote(node.Tag)+" is not supported", `quote a value that starts with "!"`)
	}
	for i, child := range node.Content {
		inner, ok := anchors[child.Alias]
		switch {
		case child.Kind == yaml.AliasNode && !ok:
			l.abandon(Problem{l.at(child.Line), "alias " + quote(child.Value) + " refers to itself", "point it at an anchor outside this value"})
			return size, false
		case depth+inner.height >= maxDepth:
			l.abandon(Problem{l.at(child.Line), "values are nested more than 64 deep", "no key needs such nesting"})
			return size, false
		case ok:
			node.Content[i] = child.Alias
		default:
			if inner, ok = l.expand(child, depth+1, anchors); !ok {
				return size, false
			}
		}
		size = extent{size.weight + inner.weight, max(size.height, inner.height+1)}
		if size.weight > maxExpanded {
			l.abandon(Problem{l.at(child.Line), "aliases make the file too large", "written out, it would pass 64 MiB"})
			return size, false
		}
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size, true
}

// syntaxProblem explains an error of the YAML library.
func (l *loader) syntaxProblem(text string, err error) Problem {
	message, number := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if rest, found := strings.CutPrefix(message, "line "); found {
		digits, cause, _ := strings.Cut(rest, ": ")
		number, _ = strconv.Atoi(digits)
		message = cause
	}
	// The library names no line, or that of the enclosing block. The shortest
	// start of the text that fails in the same way ends at the fault.
	const maxSearchedBytes = 512 << 10
	lines := strings.SplitAfter(text, "\n")
	if len(text) <= maxSearchedBytes {
		number = 1 + sort.Search(len(lines)-1, func(last int) bool {
			_, again := decodeDocuments(strings.Join(lines[:last+1], ""))
			return again != nil && again.Error() == err.Error()
		})
	}
	var line string
	if number > 0 && number <= len(lines) {
		line = lines[number-1]
	}
	// After a colon, one makes the key a value, and the next line the fault.
	if number > 1 && number <= len(lines) && strings.Contains(lines[number-2], ":\u00a0") {
		number, line = number-1, lines[number-2]
	}
	return Problem{l.at(number), "invalid YAML: " + printable(message), syntaxHint(message, line)}
}

func syntaxHint(message, line string) string {
	indent := line[:len(line)-len(strings.TrimLeft(line, blanks))]
	switch {
	case strings.Contains(message, "control characters"):
		return `write them as escapes in double quotes, such as "\e"`
	case strings.Contains(message, "max depth"):
		return "values may be nested 64 deep"
	case strings.Contains(message, "anchor"):
		return `define an anchor before its use; quote a value that starts with "*"`
	case strings.Contains(indent, "\t"):
		return "indent with spaces: YAML forbids tabs"
	case strings.ContainsRune(line, '\u00a0'):
		return "replace the line's no-break spaces with plain ones"
	case strings.HasPrefix(line, "%"), strings.HasPrefix(line, "agent="):
		return "a file in the scheduler format must not be named *.yaml or *.yml"
	}
	return `check the indentation, brackets and quotes; quote a value that holds ": "`
}
