package agentconf

import (
	"slices"
	"strings"
)

// JobLine is one line of a batch of jobs.
type JobLine struct {
	Agent      string   // may be empty in the attribute form
	Host       string   // empty for any
	Attributes []string // other than agent= and host=; sorted and distinct
	Urgent     bool
	Args       []string
	Barrier    bool // scheduler=wait: no job, but a wait for those that match
	Blank      bool // an empty line or a comment
}

// ParseJobLine reads "AGENT ARG..." with shell quoting, or
// "[!]attributes | data", whose data is one argument. A line has the second
// form if it starts with "!", "|" or a word that holds "=", none of which can be
// an agent's name, or if it has agent= and no quote before its first bar.
func ParseJobLine(line string) (JobLine, error) {
	line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
	line = strings.TrimLeft(strings.TrimPrefix(line, "\ufeff"), blanks)
	if strings.Contains(line, "\r") { // or a whole file would pass for one job
		return JobLine{}, Problem{Message: "the line holds a carriage return", Hint: `end lines with LF or CRLF; in an argument, write $'\r'`}
	}
	if line == "" || line[0] == '#' {
		return JobLine{Blank: true}, nil
	}
	line, urgent := strings.CutPrefix(line, "!")
	head, data, hasBar := strings.Cut(line, "|")
	switch {
	case isAttributeList(head, hasBar):
		return parseAttributeJob(head, data, hasBar, urgent)
	case urgent:
		return JobLine{}, Problem{Message: `"!" is not followed by attributes`, Hint: `write "!agent=NAME | data"`}
	}
	return parseWordJob(line)
}

func isAttributeList(head string, hasBar bool) bool {
	head = strings.TrimLeft(head, blanks)
	if head == "" {
		return hasBar
	}
	if i := strings.IndexAny(head, blanks+"="); i >= 0 && head[i] == '=' {
		return true
	}
	return hasBar && !strings.ContainsAny(head, `'"\`) &&
		slices.ContainsFunc(strings.Fields(strings.ToLower(head)), func(word string) bool {
			return strings.HasPrefix(word, "agent=")
		})
}

func parseWordJob(line string) (JobLine, error) {
	split, err := splitLine(line)
	switch {
	case err != nil:
		return JobLine{}, err
	case split.operator != "":
		return JobLine{}, split.refusal(`put the argument in single quotes, or write "agent=NAME | data"`)
	case len(split.words) == 0 || split.words[0] == "":
		return JobLine{}, Problem{Message: "the line names no agent", Hint: `write "AGENT ARG..."`}
	}
	job := JobLine{Agent: split.words[0]}
	if len(split.words) > 1 {
		job.Args = split.words[1:]
	}
	return job, nil
}

func parseAttributeJob(head, data string, hasBar, urgent bool) (JobLine, error) {
	if strings.IndexByte(head, 0) >= 0 || strings.IndexByte(data, 0) >= 0 {
		return JobLine{}, errNUL()
	}
	a, err := parseAttributes(head)
	if err != nil {
		return JobLine{}, err
	}
	job := JobLine{Agent: a.agent, Host: a.host, Urgent: urgent}
	for _, word := range a.others {
		if strings.EqualFold(word, "scheduler=wait") {
			job.Barrier = true
		} else {
			job.Attributes = append(job.Attributes, word)
		}
	}
	data = strings.TrimLeft(data, blanks)
	switch {
	case !hasBar && !job.Barrier:
		return JobLine{}, Problem{Message: `no "|" after the attributes`, Hint: `write "agent=NAME | data" or "AGENT ARG..."`}
	case job.Barrier && data != "":
		return JobLine{}, Problem{Message: "scheduler=wait takes no data", Hint: "put the job on a line of its own"}
	case data != "":
		job.Args = []string{data}
	}
	return job, nil
}
