package agentconf

import (
	"slices"
	"strings"
)

// ArgumentAt returns the @, * or digit of a text that starts with the shell's
// expansion of its arguments, and otherwise "".
func ArgumentAt(text string) string {
	text, expands := strings.CutPrefix(text, "$")
	if text = strings.TrimPrefix(text, "{"); expands && text != "" && strings.Contains("@*123456789", text[:1]) {
		return text[:1]
	}
	return ""
}

// throughLastArgument returns a script up to the $ that last expands its
// arguments, or "" if none does.
func throughLastArgument(script string) (head string) {
	var quote byte
	for i := 0; i < len(script); i++ {
		switch c := script[i]; {
		case c == quote:
			quote = 0
		case quote == '\'':
		case c == '\\':
			i++
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case ArgumentAt(script[i:]) != "":
			head = script[:i+1]
		}
	}
	return head
}

// scriptRunsSSH splits at quoted operators too, and so errs towards yes.
func scriptRunsSSH(script string) bool {
	commands := strings.FieldsFunc(script, func(r rune) bool { return strings.ContainsRune(";&|()`", r) })
	return slices.ContainsFunc(commands, func(command string) bool {
		words := strings.Fields(command)
		for len(words) > 0 && (IsAssignment(words[0]) || isShellWord(words[0])) {
			words = words[1:]
		}
		return RunsSSH(words)
	})
}
