package engineshell

import (
	"path/filepath"
	"slices"
	"strings"

	"example.org/unit-runner/agentconf"
)

// checkCommand refuses a command that hands job data to a second shell, or back
// to this one, as a script.
func (s *scanner) checkCommand(words []word) {
	for len(words) > 0 && isPreamble(words[0].text) {
		words = words[1:]
	}
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	if len(texts) > 0 && (texts[0] == "shift" || texts[0] == "set" && !setsOnlyOptions(texts[1:])) {
		s.changesArguments = true
	}
	for i, w := range words {
		switch m := w.data; {
		case m == "":
		case i == 0 && strings.Contains(w.text, "["):
			s.fail("%s would be evaluated as an array index (pass it as an argument)", m)
		case isOneOf(texts[0], "eval trap alias let"):
			s.fail("%s would read %s as shell syntax (call the command directly)", texts[0], m)
		case agentconf.RunsSSH(texts[:i+1]):
			s.fail("ssh would let the remote shell interpret %s (run engine-shell on the remote machine, or pipe the data to ssh)", m)
		case startsScript(texts[:i]), holdsScript(texts[:i], w.text):
			s.fail(`a second shell would read %s as syntax (write sh -c 'COMMAND "$1"' sh %[1]s)`, m)
		}
	}
}

// dataVariable returns the name of the variable that text starts to expand, if
// that holds job data.
func dataVariable(text string) string {
	name := variableAt(text)
	if strings.HasPrefix(name, "ARG_") || strings.HasPrefix(name, "ENGINE_SHELL_") {
		return name
	}
	return agentconf.ArgumentAt(text)
}

// variableAt returns the NAME of a text that starts with $NAME, ${NAME or NAME.
func variableAt(text string) string {
	text = strings.TrimPrefix(strings.TrimPrefix(text, "$"), "{")
	end := 0
	for end < len(text) && agentconf.IsVariableName(text[:end+1]) {
		end++
	}
	return text[:end]
}

func isOneOf(text, list string) bool { return slices.Contains(strings.Fields(list), text) }

// isPreamble reports whether a word may come before a command's name.
func isPreamble(text string) bool {
	return agentconf.IsAssignment(text) || isOneOf(text, "! { if then elif else while until do command builtin exec")
}

func setsOnlyOptions(args []string) bool {
	for i, arg := range args {
		isOption := len(arg) > 1 && (arg[0] == '-' || arg[0] == '+') && arg != "--"
		if !isOption && (i == 0 || !strings.HasSuffix(args[i-1], "o")) {
			return false
		}
	}
	return true
}

// startsScript reports whether the word after these is the script of sh -c, or
// of a program that passes its -c to a shell.
func startsScript(before []string) bool {
	for i, text := range slices.Backward(before) {
		if !strings.HasPrefix(text, "-") {
			return false
		}
		if isOneOf(text, "--command --session-command") || !strings.HasPrefix(text, "--") && strings.Contains(text, "c") {
			return slices.ContainsFunc(before[:i], func(program string) bool {
				return isOneOf(filepath.Base(program), "sh ash bash dash ksh mksh zsh csh tcsh sg flock "+joiningShells) ||
					isOneOf(variableAt(program), "SHELL BASH")
			})
		}
	}
	return false
}

// joiningShells also take their script in one word with its option.
const joiningShells = "fish su runuser script"

func holdsScript(before []string, text string) bool {
	option, _, _ := strings.Cut(text, "=")
	return (strings.HasPrefix(text, "-c") || isOneOf(option, "--command --session-command")) &&
		slices.ContainsFunc(before, func(program string) bool { return isOneOf(filepath.Base(program), joiningShells) })
}
