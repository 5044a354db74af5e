package unitgen

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/dbus"

	"example.org/unit-runner/agentconf"
)

// infinity is how D-Bus properties say "no limit".
const infinity uint64 = math.MaxUint64

// assignment is a setting on its way to becoming properties.
type assignment struct{ name, text, choices string }

// converter gives an assignment the types that systemd-run would.
type converter func(assignment) ([]systemd.Property, error)

// gives returns the one property of the assignment's own name, unless err is set.
func (a assignment) gives(value any, err error) ([]systemd.Property, error) {
	if err != nil {
		return nil, err
	}
	return []systemd.Property{property(a.name, value)}, nil
}

// choice returns the position of a word among the choices.
func (a assignment) choice(word string) (int, error) {
	choices := strings.Fields(a.choices)
	if i := slices.Index(choices, word); i >= 0 && word != "-" { // a dash fills a gap in the numbering
		return i, nil
	}
	choices = slices.DeleteFunc(choices, func(c string) bool { return c == "-" })
	return 0, unknown("value", word, choices, "use one of "+strings.Join(choices, ", "))
}

func toText(a assignment) ([]systemd.Property, error) { return a.gives(a.text, nil) }

func toBool(a assignment) ([]systemd.Property, error) { return a.gives(parseBool(a.text)) }

func toChoice(a assignment) ([]systemd.Property, error) {
	_, err := a.choice(a.text)
	return a.gives(a.text, err)
}

func toBoolOrChoice(a assignment) ([]systemd.Property, error) {
	a.choices = "yes no " + a.choices
	if on, err := parseBool(a.text); on {
		a.text = "yes"
	} else if err == nil {
		a.text = "no"
	}
	return toChoice(a)
}

func toIndex(a assignment) ([]systemd.Property, error) {
	i, err := a.choice(a.text)
	return a.gives(int32(i), err)
}

func toInteger(a assignment) ([]systemd.Property, error) {
	low, high := int64(-1000), int64(1000) // OOMScoreAdjust
	switch a.name {
	case "Nice":
		low, high = -20, 19
	case "CPUSchedulingPriority":
		low, high = 0, 99
	case "IOSchedulingPriority":
		low, high = 0, 7
	}
	n, err := parseRange(a.text, low, high)
	return a.gives(int32(n), err)
}

func toCount(a assignment) ([]systemd.Property, error) {
	n, err := parseRange(a.text, 0, math.MaxUint32)
	return a.gives(uint32(n), err)
}

func toMode(a assignment) ([]systemd.Property, error) {
	mode, err := strconv.ParseUint(a.text, 8, 12)
	if err != nil {
		return nil, fmt.Errorf("%q is not an octal mode, such as 0750", a.text)
	}
	return a.gives(uint32(mode), nil)
}

func toWeight(a assignment) ([]systemd.Property, error) {
	if a.name == "CPUWeight" && a.text == "idle" {
		return a.gives(uint64(0), nil)
	}
	return a.gives(parseWeight(a.text))
}

func toMicroseconds(a assignment) ([]systemd.Property, error) {
	a.name = strings.TrimSuffix(a.name, "Sec") + "USec"
	return a.gives(parseMicroseconds(a.text, 1e6))
}

func toCPUQuota(a assignment) ([]systemd.Property, error) {
	a.name = "CPUQuotaPerSecUSec"
	hundredths, err := parsePercent(a.text, math.MaxInt32)
	return a.gives(hundredths*100, err)
}

// toCgroupLimit converts an amount of memory or tasks, or a share of the machine's.
func toCgroupLimit(a assignment) ([]systemd.Property, error) {
	switch {
	case strings.HasSuffix(a.text, "%"):
		a.name += "Scale"
		hundredths, err := parsePercent(a.text, 100)
		return a.gives(uint32((hundredths*math.MaxUint32+5000)/10000), err)
	case a.name == "TasksMax":
		return a.gives(parseCount(a.text))
	}
	return a.gives(parseSize(a.text))
}

// toResourceLimit converts LIMIT or SOFT:HARD.
func toResourceLimit(a assignment) ([]systemd.Property, error) {
	softText, hardText, ok := strings.Cut(a.text, ":")
	if !ok {
		hardText = softText
	}
	soft, softErr := parseResourceLimit(a.name, softText)
	hard, err := parseResourceLimit(a.name, hardText)
	switch {
	case softErr != nil:
		return nil, softErr
	case err != nil:
		return nil, err
	case soft > hard:
		return nil, errors.New("the soft limit is above the hard one")
	case a.name == "LimitAS" && soft < 2<<30:
		return nil, hinted{"the supervisor needs 2G of address space", "use the agent's memory, or ulimit -v in the command"}
	}
	return []systemd.Property{property(a.name, hard), property(a.name+"Soft", soft)}, nil
}

func parseResourceLimit(name, text string) (uint64, error) {
	if text == "infinity" {
		return infinity, nil
	}
	switch name {
	case "LimitDATA", "LimitSTACK", "LimitCORE", "LimitAS", "LimitMEMLOCK", "LimitMSGQUEUE":
		return parseSize(text)
	case "LimitCPU":
		microseconds, err := parseMicroseconds(text, 1e6)
		return (microseconds + 1e6 - 1) / 1e6, err
	case "LimitRTTIME":
		return parseMicroseconds(text, 1)
	case "LimitNICE":
		// With a sign it is a nice level; without, the kernel's own scale.
		if strings.ContainsAny(text, "+-") {
			n, err := parseRange(text, -20, 19)
			return uint64(20 - n), err
		}
		n, err := parseRange(text, 0, 40)
		return uint64(n), err
	}
	return parseCount(text)
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "1", "yes", "y", "true", "t", "on":
		return true, nil
	case "0", "no", "n", "false", "f", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither yes nor no", text)
}

func parseRange(text string, low, high int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < low || n > high {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, low, high)
	}
	return n, nil
}

func parseWeight(text string) (uint64, error) {
	n, err := parseRange(text, 1, 10000)
	return uint64(n), err
}

func parseCount(text string) (uint64, error) {
	if text == "infinity" {
		return infinity, nil
	}
	n, err := parseRange(text, 0, math.MaxUint32)
	return uint64(n), err
}

// parsePercent returns hundredths of a percent.
func parsePercent(text string, most float64) (uint64, error) {
	number, ok := strings.CutSuffix(text, "%")
	if percent, err := strconv.ParseFloat(number, 64); ok && err == nil && percent >= 0.01 && percent <= most {
		return uint64(math.Round(percent * 100)), nil
	}
	return 0, fmt.Errorf("%q is not a usable percentage, such as 50%%", text)
}

func parseSize(text string) (uint64, error) {
	if text == "infinity" {
		return infinity, nil
	}
	size, err := agentconf.ParseSize(text)
	return uint64(size), err
}

// parseMicroseconds reads a span of time, in which a bare number counts units.
func parseMicroseconds(text string, unit uint64) (uint64, error) {
	if n, err := parseRange(text, 0, math.MaxUint32); err == nil {
		return uint64(n) * unit, nil
	}
	span, err := agentconf.ParseDuration(text)
	return uint64(span.Microseconds()), err
}
