package dropin

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"example.org/unit-runner/runner/display"
)

// Usage is in the C program's form.
const Usage = `usage: watershed [<options>] <command>...
options:
   -d|--state-dir <directory>
   -i|--command-id <id>
   --cleanup
   -h|--help
see runner help watershed
`

// Options is a command line.
type Options struct {
	Help, JSON bool
	dir, id    *string
	cleanup    bool
	command    []string
}

var errNoCommand = errors.New("missing command")

// Parse follows getopt_long, whose messages and abbreviations are part
// of what it replaces. The C program wants four dashes, so those work too.
func Parse(args []string) (o Options, err error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		word := args[0]
		if args = args[1:]; word == "--" {
			break
		}
		name, value, glued := word[1:2], word[2:], len(word) > 2
		long := name == "-"
		if long {
			name, value, glued = strings.Cut(strings.TrimPrefix(value, "--"), "=")
		}
		is := func(short, full string) bool {
			return !long && name == short || long && name != "" && strings.HasPrefix(full, name)
		}
		var target **string
		switch {
		case is("d", "state-dir"):
			target = &o.dir
		case is("i", "command-id"):
			target = &o.id
		case is("h", "help"):
			return Options{Help: true}, nil
		case word == "--cleanup":
			o.cleanup = true
			continue
		case word == "--json":
			o.JSON = true
			continue
		case long:
			return o, fmt.Errorf("unrecognized option '%s'", word)
		default:
			return o, fmt.Errorf("invalid option -- '%s'", name)
		}
		switch {
		case glued:
		case len(args) > 0:
			value, args = args[0], args[1:]
		case long:
			return o, fmt.Errorf("option '%s' requires an argument", word)
		default:
			return o, fmt.Errorf("option requires an argument -- '%s'", name)
		}
		*target = &value
	}
	switch o.command = args; {
	case o.dir != nil && *o.dir == "":
		return o, errors.New("the state directory's name is empty")
	case o.cleanup && (len(args) > 0 || o.id != nil):
		return o, errors.New("--cleanup takes no command or id")
	case !o.cleanup && len(args) == 0:
		return o, errNoCommand
	}
	return o, nil
}

// PrintUsageError prints an error of Parse.
func PrintUsageError(err error) {
	if !errors.Is(err, errNoCommand) {
		fmt.Fprintln(os.Stderr, display.Escape(os.Args[0]+": "+err.Error()))
	}
	fmt.Fprint(os.Stderr, Usage)
}
