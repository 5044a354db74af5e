package agentconf

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"example.org/unit-runner/coalesce"
)

// The keys, in groups.
const (
	processKeys = "user dir timeout grace memory cpu tasks"
	warmKeys    = "start_timeout silence_timeout idle_timeout"
	// attributeKeys can be set by an attribute of the scheduler format.
	attributeKeys = "input protocol max coalesce debounce max_delay retries backoff then uses " + processKeys + " " + warmKeys
	agentKeys     = "command hosts " + attributeKeys + " env unit"
	resourceKeys  = "recover " + processKeys + " env unit"
)

const (
	defaultUrgent         = 1
	defaultRecoverTimeout = 10 * time.Minute
	maxDelayInDebounces   = 30
)

// draft is what one YAML agent, scheduler line or resource says.
type draft struct {
	agent      Agent
	program    *Program
	max        int // 0 where none is set
	attributes []string
	script     string // a scheduler line's command, if it goes to a shell

	hosts, then, uses []reference
	// oneHost is set for a scheduler line, which without a host has the first
	// choice of host and not all of them.
	oneHost bool

	given map[string]Position // the keys that are written
	bad   []string            // those among them whose value was refused
}

func (l *loader) newDraft(name string, at Position) *draft {
	return &draft{
		agent: Agent{Name: name, At: at, Backoff: time.Second},
		program: &Program{
			At: at, User: l.user, Dir: l.options.DefaultDir, Grace: 5 * time.Second,
			StartTimeout: time.Minute, SilenceTimeout: 3 * time.Minute, IdleTimeout: 15 * time.Minute,
		},
		given: map[string]Position{},
	}
}

func (d *draft) has(key string) bool {
	_, given := d.given[key]
	return given
}

// setKey reads the value of a known key, for both syntaxes.
func (l *loader) setKey(d *draft, f field) {
	d.given[f.key] = f.at
	before := len(l.problems)
	switch agent := &d.agent; f.key {
	case "hosts":
		if d.hosts = l.references(f); d.hosts == nil && len(l.problems) == before {
			l.report(f.at, "hosts names no host", "leave it out to run on any host")
		}
	case "max":
		set(l, f, &d.max, ParseSlots)
	case "coalesce":
		set(l, f, &agent.Coalesce, oneOf[coalesce.Mode](coalesce.ByArgs.String(), coalesce.ByAgent.String(), coalesce.Never.String()))
	case "debounce":
		set(l, f, &agent.Debounce, ParseDuration)
	case "max_delay":
		set(l, f, &agent.MaxDelay, positive(ParseDuration))
	case "retries":
		set(l, f, &agent.Retries, count(0, maxCount))
	case "backoff":
		set(l, f, &agent.Backoff, ParseDuration)
	case "then":
		d.then = l.references(f)
		agent.Then = namesOf(d.then)
	case "uses":
		d.uses = l.references(f)
		d.program.Uses = namesOf(d.uses)
		slices.Sort(d.program.Uses)
	default:
		l.setProgramKey(d.program, f)
	}
	if len(l.problems) > before {
		d.bad = append(d.bad, f.key)
	}
}

func (l *loader) setProgramKey(p *Program, f field) {
	switch f.key {
	case "command", "recover":
		p.Command = slices.Clip(l.command(f)) // so that runs may append to it at once
	case "input":
		set(l, f, &p.Input, oneOf[Input]("args", "stdin"))
	case "protocol":
		set(l, f, &p.Protocol, oneOf[Protocol]("exec", "line"))
	case "timeout":
		set(l, f, &p.Timeout, ParseDuration)
	case "grace":
		set(l, f, &p.Grace, ParseDuration)
	case "start_timeout":
		set(l, f, &p.StartTimeout, positive(ParseDuration))
	case "silence_timeout":
		set(l, f, &p.SilenceTimeout, ParseDuration)
	case "idle_timeout":
		set(l, f, &p.IdleTimeout, positive(ParseDuration))
	case "user":
		set(l, f, &p.User, parseUser)
	case "dir":
		set(l, f, &p.Dir, parseDir)
	case "memory":
		set(l, f, &p.Memory, parseMemory)
	case "cpu":
		set(l, f, &p.CPUPercent, parseCPU)
	case "tasks":
		set(l, f, &p.Tasks, count(0, maxCount))
	case "env":
		p.Env = slices.Clip(l.environment(f))
	case "unit":
		p.Unit = l.unitSettings(f)
	}
}

func namesOf(references []reference) []string {
	var names []string
	for _, r := range references {
		names = append(names, r.name)
	}
	return names
}

// oneOf returns a parser of an enumeration, whose names are in order of value.
func oneOf[T ~uint8](names ...string) func(string) (T, error) {
	return func(text string) (T, error) {
		if i := slices.Index(names, strings.ToLower(text)); i >= 0 {
			return T(i), nil
		}
		return 0, Problem{Message: "unknown value " + quote(text), Hint: "write " + strings.Join(names, " or ")}
	}
}

func parseDir(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", Problem{Message: quote(dir) + " is not an absolute path", Hint: `start it with "/"; "~" and variables are not expanded`}
	}
	return dir, nil
}

// command reads an argv, from a list or a string. It returns nil on error.
func (l *loader) command(f field) []string {
	var words []string
	for _, item := range items(f.value) {
		word, ok := l.text(f.key, item)
		if !ok {
			return nil
		}
		if isNull(item) && word == "" && item != f.value {
			l.report(l.at(item.Line), f.key+": a list item is empty", `write "" for an empty argument, and quote one that starts with "#", "&" or "!"`)
		}
		words = append(words, word)
	}
	if f.value.Kind == yaml.ScalarNode {
		var err error
		if words, err = splitCommand(words[0]); !l.check(f.at, f.key, err) {
			return nil
		}
	}
	if len(words) == 0 || words[0] == "" {
		l.report(f.at, f.key+" names no program", "write "+f.key+": /path/to/program")
		return nil
	}
	return words
}

func splitCommand(line string) ([]string, error) {
	split, err := splitConfigured(line)
	switch {
	case err != nil:
		return nil, err
	case split.operator != "":
		return nil, split.refusal(`quote it, or write [sh, -c, 'SCRIPT', sh], where the job's arguments are "$@"`)
	case len(split.words) > 0 && IsAssignment(split.words[0]):
		return nil, Problem{Message: quote(split.words[0]) + " sets a variable, and no shell reads this", Hint: "move it to env"}
	}
	return split.words, nil
}

func (l *loader) environment(f field) []string {
	var env []string
	for _, variable := range l.entries(f, "{LANG: C.UTF-8}") {
		l.check(variable.at, "env", checkVariable(variable.key))
		value, _ := l.text(variable.key, variable.value)
		env = append(env, variable.key+"="+value)
	}
	slices.Sort(env)
	return env
}

func (l *loader) unitSettings(f field) []UnitSetting {
	var settings []UnitSetting
	for _, property := range l.entries(f, "{ProtectSystem: strict}") {
		values := items(property.value)
		if len(values) == 0 {
			l.report(property.at, "unit: "+quote(property.key)+" has an empty list", `write "" for an empty value, or leave it out`)
		}
		for _, item := range values {
			value, _ := l.text(property.key, item)
			settings = append(settings, UnitSetting{At: l.at(item.Line), Name: property.key, Value: value})
		}
	}
	return settings
}
