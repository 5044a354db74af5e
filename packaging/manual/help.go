package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/unit-runner/runner/places"
)

var (
	sectionStart = regexp.MustCompile(`(?m)^([A-Z][A-Za-z -]+):\n  `)
	optionLine   = regexp.MustCompile(`(?m)^ {2,6}(-\S+(?: \S+)*) {2,}(.*(?:\n {8,}.*)*)`)
	commandLine  = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +(.*)`)
	takesCommand = regexp.MustCompile(`(?mi)^\S+ \[?command\b`)
	lineBreak    = regexp.MustCompile(`\n +`)
)

// section is a heading of the help, and the indented lines below it.
type section struct{ heading, body string }

// splitHelp returns the text above "Usage:", and the sections from there on.
func splitHelp(help string) (description string, sections []section) {
	at := strings.Index("\n"+help, "\nUsage:\n")
	if at < 0 {
		return help, nil
	}
	description, help = help[:at], help[at:]
	starts := append(sectionStart.FindAllStringSubmatchIndex(help, -1), []int{len(help)})
	for i, start := range starts[:len(starts)-1] {
		sections = append(sections, section{help[start[2]:start[3]], help[start[3]+len(":\n") : starts[i+1][0]]})
	}
	return description, sections
}

func readHelp(binDir string, command []string) (string, error) {
	cmd := exec.Command(filepath.Join(binDir, command[0]), append(slices.Clone(command[1:]), "--help")...)
	// The defaults in the help must be the system's, whoever builds the package.
	cmd.Env = []string{"RUNNER_CONFIG=/etc/runner/agents.yaml", "RUNNER_STATE_DIR=/var/lib/runner", "RUNNER_SOCKET=" + places.SystemSocket}
	cmd.Stderr = os.Stderr
	help, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return string(help), nil
}

// helpPages returns the pages of a command and of its subcommands.
func helpPages(binDir string, command []string, summary string) ([]*page, error) {
	help, err := readHelp(binDir, command)
	if err != nil {
		return nil, err
	}
	description, sections := splitHelp(help)
	usage := command[0]
	if len(sections) > 0 {
		usage, sections = unindent(sections[0].body), sections[1:]
	}
	name := strings.Join(command, "-")
	p := newPage(name, 1, summary)
	p.heading("Synopsis")
	p.verbatim(usage)
	p.heading("Description")
	p.addProse(description)

	pages := []*page{p}
	hasSubcommands := len(command) == 1 && takesCommand.MatchString(usage)
	for _, s := range sections {
		switch {
		case strings.HasSuffix(s.heading, "Flags") || s.heading == "Options":
			p.heading(strings.Replace(s.heading, "Flags", "Options", 1))
			for _, option := range optionLine.FindAllStringSubmatch(s.body, -1) {
				p.definition(bold(escape(option[1])), escape(lineBreak.ReplaceAllString(option[2], " ")))
			}
		case hasSubcommands && s.heading != "Examples":
			p.heading(s.heading)
			for _, sub := range commandLine.FindAllStringSubmatch(s.body, -1) {
				p.definition(bold(escape(name+"-"+sub[1]))+"(1)", escape(sub[2]))
				more, err := helpPages(binDir, append(slices.Clone(command), sub[1]), sub[2])
				if err != nil {
					return nil, err
				}
				pages = append(pages, more...)
			}
		default:
			p.heading(s.heading)
			p.verbatim(unindent(s.body))
		}
	}
	p.seeAlso(slices.DeleteFunc([]string{"runner(1)", "runner-agents(5)"}, func(other string) bool { return other == name+"(1)" })...)
	return pages, nil
}

// addProse fills paragraphs, but for those with a layout of their own.
func (p *page) addProse(text string) {
	for paragraph := range strings.SplitSeq(strings.Trim(text, "\n"), "\n\n") {
		if strings.Contains("\n"+paragraph, "\n ") {
			p.verbatim(paragraph)
		} else {
			p.paragraph(escape(paragraph))
		}
	}
}

func unindent(text string) string { return strings.ReplaceAll("\n"+text, "\n  ", "\n")[1:] }
