package supervisor

import (
	"bytes"
	"strconv"
)

type lineKind uint8

const (
	lineOutput lineKind = iota
	lineOK
	lineIgnored // a sign of life, and no more
	lineItems
	lineDB
)

// agentLine is one line of a warm agent's stdout.
type agentLine struct {
	kind  lineKind
	text  []byte // of lineOutput
	level priority
	items int64
}

// IsOK reports whether a line of an agent's stdout says that it is ready.
func IsOK(line []byte) bool { return parseLine(line).kind == lineOK }

// parseLine goes by a line's first word, so that output such as "OKAY.txt"
// does not end a job.
func parseLine(line []byte) agentLine {
	end := bytes.IndexAny(line, " :\t\r\n")
	if end < 0 {
		end = len(line)
	}
	word, rest := line[:end], line[end:]
	colon, argument := bytes.HasPrefix(rest, []byte(":")), bytes.TrimSpace(rest)
	output := agentLine{kind: lineOutput, text: line, level: info}
	switch string(word) {
	case "OK":
		if !colon {
			return agentLine{kind: lineOK}
		}
	case "Heartbeat":
		return agentLine{kind: lineIgnored}
	case "Success":
		if len(argument) == 0 {
			return agentLine{kind: lineIgnored}
		}
	case "ItemsProcessed":
		if items, err := strconv.ParseInt(string(argument), 10, 64); err == nil {
			return agentLine{kind: lineItems, items: items}
		}
	case "DB":
		if colon {
			return agentLine{kind: lineDB}
		}
	case "ECHO":
		if text, found := bytes.CutPrefix(rest, []byte(" ")); found {
			output.text = text
		}
	case "FATAL":
		output.level = critical
	case "ERROR":
		output.level = failure
	case "WARNING":
		output.level = warning
	}
	return output
}
