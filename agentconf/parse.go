package agentconf

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 4 << 20

// Options are the defaults that depend on who reads the configuration.
type Options struct {
	DefaultUser     string   // where neither the program nor the top level names one
	DefaultDir      string   // where the program names none
	CPUs            int      // slots of the default host; 0 for this machine's CPUs
	DefaultProtocol Protocol // for the scheduler format only
}

// File is the text of a configuration. Its name decides the syntax.
type File struct {
	Name string
	Data []byte
}

// loader gathers the definitions of all files, and then resolves their names.
type loader struct {
	options Options
	config  *Config

	file     string // being read
	dropIn   bool
	mainUser string // the main file's default account
	user     string // this file's default account

	hosts     registry[*hostDraft]
	agents    registry[*agentDraft]
	resources registry[*draft]

	problems Problems
	// incomplete is set when a file could not be read at all. An unknown name
	// may then be defined in it, and is not reported.
	incomplete bool
	compared   int // see suggestionBudget
}

// registry holds definitions by name, in file order.
type registry[T any] struct {
	names  []string
	byName map[string]T
}

func (r *registry[T]) add(name string, definition T) {
	if r.byName == nil {
		r.byName = map[string]T{}
	}
	r.names = append(r.names, name)
	r.byName[name] = definition
}

// Parse reads a main file, which comes first, and its drop-ins. It does no I/O.
// Any error is Problems.
func Parse(files []File, o Options) (*Config, error) {
	o.CPUs = cmp.Or(o.CPUs, runtime.NumCPU())
	l := &loader{
		options:  o,
		config:   &Config{MaxQueue: 1_000_000, MaxOutput: 64 << 20, Keep: 7 * day, MaxDisk: 1 << 30},
		mainUser: o.DefaultUser,
	}
	l.config.fileOrder = make(map[string]int, len(files))
	for i, file := range files {
		l.config.fileOrder[file.Name] = i
		l.file, l.dropIn, l.user = file.Name, i > 0, l.mainUser
		l.readFile(file.Data)
		if i == 0 {
			l.mainUser = l.user
		}
	}
	l.resolve()
	if len(l.problems) > 0 {
		return nil, l.problems.tidy(l.config.fileOrder)
	}
	return l.config, nil
}

func (l *loader) readFile(data []byte) {
	if len(data) > maxFileBytes {
		l.abandon(Problem{l.at(0), "the file is larger than 4 MiB", "split it into drop-ins"})
		return
	}
	// Without a byte order mark, the bytes pass as they are.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		l.abandon(locate(l.at(0), "", err))
		return
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if before, _, found := strings.Cut(text, "\x00"); found {
		l.abandon(Problem{l.at(strings.Count(before, "\n") + 1), "the file holds a NUL byte", "save it as plain text, in UTF-8"})
		return
	}
	if IsYAML(l.file) {
		l.readYAML(text)
	} else {
		l.readScheduler(text)
	}
}

// IsYAML reports whether a file of that name is read as YAML.
func IsYAML(name string) bool { return hasWord(".yaml .yml", strings.ToLower(filepath.Ext(name))) }

func (l *loader) at(line int) Position { return Position{File: l.file, Line: line} }

func (l *loader) report(at Position, message, hint string) {
	l.problems = append(l.problems, Problem{at, message, hint})
}

// check reports err, if there is one, and returns whether there was none.
func (l *loader) check(at Position, key string, err error) bool {
	if err != nil {
		l.problems = append(l.problems, locate(at, key, err))
	}
	return err == nil
}

// abandon reports why the current file cannot be read any further.
func (l *loader) abandon(problem Problem) {
	l.problems = append(l.problems, problem)
	l.incomplete = true
}

// tidy puts problems in file order, and drops the repeats that aliases cause.
func (ps Problems) tidy(fileOrder map[string]int) Problems {
	seen := make(map[Problem]bool)
	ps = slices.DeleteFunc(ps, func(p Problem) bool {
		repeat := seen[p]
		seen[p] = true
		return repeat
	})
	slices.SortStableFunc(ps, func(a, b Problem) int {
		if a.At.File != b.At.File {
			return cmp.Compare(fileOrder[a.At.File], fileOrder[b.At.File])
		}
		return cmp.Compare(a.At.Line, b.At.Line)
	})
	return ps
}
