package unitgen

import (
	"fmt"
	"strconv"
	"strings"
)

// Render returns the unit as a unit file, for people to read. What reaches the
// supervisor outside the properties is shown in comments, less the values of
// environment variables, which may be secret.
func (u Unit) Render() (string, error) {
	lines, err := u.lines()
	if err != nil {
		return "", err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "# %s\n#\n", u.Name)
	out.WriteString("# Standard input is the run's locked file, and standard error its control socket.\n")
	out.WriteString("# From that file, which other accounts cannot read, the supervisor gets:\n")
	fmt.Fprintf(&out, "#   command: %s\n", quoteWords(u.Program.Command))
	if len(u.Program.Env) > 0 {
		names := make([]string, len(u.Program.Env))
		for i, variable := range u.Program.Env {
			names[i], _, _ = strings.Cut(variable, "=")
		}
		fmt.Fprintf(&out, "#   env: %s\n", quoteWords(names))
	}
	if u.Program.Timeout > 0 {
		fmt.Fprintf(&out, "#   timeout: %s\n", u.Program.Timeout)
	}
	fmt.Fprintf(&out, "#   grace: %s\n", u.Program.Grace)

	section := ""
	for _, l := range lines {
		if l.section != section {
			section = l.section
			fmt.Fprintf(&out, "\n[%s]\n", section)
		}
		fmt.Fprintf(&out, "%s=%s\n", l.name, escapeSpecifiers(l.text))
	}
	return out.String(), nil
}

// escapeSpecifiers keeps a percent sign literal, as it is over D-Bus. A final
// one is literal already, and may end a percentage.
func escapeSpecifiers(text string) string {
	last := max(len(text)-1, 0)
	return strings.ReplaceAll(text[:last], "%", "%%") + text[last:]
}

// quoteWords joins words, quoting with the C escapes that unit files use.
func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strconv.Quote(word)
		if word != "" && len(quoted[i]) == len(word)+2 && !strings.ContainsAny(word, " ';:") {
			quoted[i] = word
		}
	}
	return strings.Join(quoted, " ")
}
