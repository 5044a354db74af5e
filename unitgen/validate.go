package unitgen

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	systemd "github.com/coreos/go-systemd/v22/dbus"

	"example.org/unit-runner/agentconf"
)

// hinted is an error with advice.
type hinted struct{ message, hint string }

func (h hinted) Error() string { return h.message }

// unknown describes a word that is not among the known ones.
func unknown(what, word string, known []string, otherwise string) error {
	if nearest := agentconf.Nearest(word, known); nearest != "" {
		otherwise = "did you mean " + nearest + "?"
	}
	return hinted{fmt.Sprintf("unknown %s %q", what, word), otherwise}
}

// Convert returns the properties that stand for one setting: at least one.
func Convert(s agentconf.UnitSetting) ([]systemd.Property, error) {
	f := familyOf(s.Name)
	if f == nil {
		for _, r := range &refusals {
			if matches(r.names, s.Name) {
				return nil, hinted{fmt.Sprintf("unit setting %q is not allowed: %s", s.Name, r.reason), r.hint}
			}
		}
		return nil, unknown("unit setting", s.Name, SettingNames(), "docs/units.md lists the settings")
	}
	if s.Value != plainText(s.Value) {
		return nil, fmt.Errorf("%s: the value must be one line of printable text, of at most %d bytes", s.Name, maxTextLength)
	}
	// In a unit file that resets a list, and over D-Bus it may forbid everything.
	if s.Value == "" && f.choices != capabilities {
		return nil, hinted{s.Name + " has no value", "give it one, or leave it out"}
	}
	properties, err := f.convert(assignment{s.Name, s.Value, f.choices})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Name, err)
	}
	return properties, nil
}

// Validate reports the unit settings that are wrong on any machine.
func Validate(config *agentconf.Config) (problems agentconf.Problems) {
	reported := map[agentconf.Problem]bool{} // programs can share their settings
	for program := range config.Programs() {
		set := map[string]bool{}
		for _, s := range Settings(program) {
			properties, err := Convert(s)
			if err == nil && set[s.Name] && !accumulates(properties[0]) {
				err = hinted{s.Name + " is set twice", "keep one; memory, cpu and tasks set MemoryMax, CPUQuota and TasksMax"}
			}
			set[s.Name] = true
			if err == nil {
				continue
			}
			var advice hinted
			errors.As(err, &advice)
			if p := (agentconf.Problem{At: s.At, Message: err.Error(), Hint: advice.hint}); !reported[p] {
				reported[p] = true
				problems = append(problems, p)
			}
		}
	}
	return problems
}

// accumulates reports whether a second value adds to the first, or replaces it.
func accumulates(p systemd.Property) bool {
	kind := reflect.TypeOf(p.Value.Value()).Kind()
	return kind == reflect.Slice || kind == reflect.Struct
}

// Settings returns all that a program asks of its unit: its memory, cpu and
// tasks, as a unit file spells them, then its unit key.
func Settings(p *agentconf.Program) []agentconf.UnitSetting {
	return append(keySettings(p), p.Unit...)
}

// Needs returns what a setting takes from the machine: nothing, if it is off.
func Needs(s agentconf.UnitSetting) Need {
	properties, err := Convert(s)
	if err != nil {
		return 0
	}
	if value := properties[0].Value.Value(); value == false || value == "no" {
		return 0
	}
	return familyOf(s.Name).needs
}

// Enables reports whether a program's unit key sets a boolean to true.
func Enables(p *agentconf.Program, name string) bool {
	value, _ := find(p, name)
	on, _ := parseBool(value)
	return on
}

func find(p *agentconf.Program, name string) (value string, ok bool) {
	i := slices.IndexFunc(p.Unit, func(s agentconf.UnitSetting) bool { return s.Name == name })
	if i < 0 {
		return "", false
	}
	return p.Unit[i].Value, true
}
