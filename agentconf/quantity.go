package agentconf

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// cutQuantity takes a decimal number and the letters that follow it.
func cutQuantity(text string) (number float64, unit, rest string, ok bool) {
	afterNumber := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(afterNumber)], 64)
	afterNumber = strings.TrimSpace(afterNumber)
	rest = strings.TrimLeftFunc(afterNumber, unicode.IsLetter)
	return number, afterNumber[:len(afterNumber)-len(rest)], strings.TrimSpace(rest), err == nil
}

// ParseSize reads a number of bytes, such as 4096, 512M, 1.5G or 64MiB. As in
// systemd, every suffix is a power of 1024.
func ParseSize(text string) (int64, error) {
	number, unit, rest, ok := cutQuantity(strings.TrimSpace(text))
	scale := sizeUnit(strings.ToLower(unit))
	switch {
	case !ok || rest != "" || scale == 0 || scale == 1 && number != math.Trunc(number):
		return 0, Problem{Message: quote(text) + " is not a size", Hint: "write a number and K, M, G or T, such as 512M or 1.5G"}
	case number*scale >= math.MaxInt64:
		return 0, Problem{Message: quote(text) + " is too large", Hint: "sizes are below 8E"}
	}
	return int64(math.Ceil(number * scale)), nil
}

func sizeUnit(unit string) float64 {
	if unit == "" || unit == "b" {
		return 1
	}
	power := strings.IndexByte("kmgtpe", unit[0]) + 1
	if suffix := unit[1:]; power == 0 || suffix != "" && suffix != "b" && suffix != "i" && suffix != "ib" {
		return 0
	}
	return math.Pow(1024, float64(power))
}

const (
	day = 24 * time.Hour
	// maxDuration leaves room to add durations to each other and to the clock.
	maxDuration = 36500 * day
)

// ParseDuration reads a length of time, such as 90s, 10m, 7d or "1h 30m". Only
// 0 may go without a unit.
func ParseDuration(text string) (time.Duration, error) {
	var total time.Duration
	whole := strings.TrimSpace(text)
	for rest := whole; ; {
		number, unit, after, ok := cutQuantity(rest)
		scale := durationUnit(strings.ToLower(unit))
		bare := ok && unit == "" && after == "" && rest == whole
		switch {
		case bare && number == 0:
			return 0, nil
		case bare:
			return 0, Problem{Message: quote(text) + " has no unit", Hint: fmt.Sprintf("write %gs for seconds or %[1]gm for minutes", number)}
		case !ok || scale == 0:
			return 0, Problem{Message: quote(text) + " is not a duration", Hint: `write numbers with ms, s, m, h, d or w, such as 90s or "1h 30m"`}
		case unit == "M": // systemd reads it as months
			return 0, Problem{Message: quote(text) + " could mean minutes or months", Hint: "write m for minutes, or d for days"}
		case number*float64(scale) > float64(maxDuration-total):
			return 0, Problem{Message: quote(text) + " is too long", Hint: "the most is 36500d"}
		}
		total += time.Duration(math.Round(number * float64(scale)))
		if rest = after; rest == "" {
			return total, nil
		}
	}
}

func durationUnit(unit string) time.Duration {
	switch unit {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "usec":
		return time.Microsecond
	case "ms", "msec":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// The most slots of a host or an agent, and the most of any other count.
const (
	maxSlots = 100_000
	maxCount = 1_000_000_000
)

// count returns a parser of whole numbers from least to most.
func count(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
		if err != nil || n < least || n > most {
			return 0, Problem{
				Message: fmt.Sprintf("%s is not a whole number from %d to %d", quote(text), least, most),
				Hint:    "write digits only",
			}
		}
		return n, nil
	}
}

// ParseSlots reads how many runs a host or an agent may have at once.
func ParseSlots(text string) (int, error) { return count(1, maxSlots)(text) }

// positive makes a parser refuse 0, which a user might take for "no limit".
func positive[T ~int64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value == 0 {
			err = Problem{Message: "must be more than 0", Hint: "leave the key out for its default"}
		}
		return value, err
	}
}

func parseMemory(text string) (int64, error) {
	size, err := ParseSize(text)
	if size > 0 && size < 1<<20 {
		err = Problem{Message: quote(text) + " is less than 1M", Hint: "a number without a unit counts bytes; write 512M, say"}
	}
	return size, err
}

// parseCPU reads 50% or a number of cores, and returns a percentage.
func parseCPU(text string) (int, error) {
	percent, unit, rest, ok := cutQuantity(text)
	if rest == "" {
		percent *= 100
	}
	if !ok || unit != "" || rest != "" && rest != "%" || percent > 0 && percent < 1 || percent > maxCount {
		return 0, Problem{Message: quote(text) + " is not a CPU limit", Hint: "write a share of one core, from 1%, or a number of cores, such as 1.5"}
	}
	return int(math.Round(percent)), nil
}
