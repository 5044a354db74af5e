package agentconf

import (
	"strings"
	"unicode"
)

const maxNameBytes = 64

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// madeOf reports whether text is one or more ASCII letters, digits and others.
func madeOf(text, others string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !isAlphanumeric(r) && !strings.ContainsRune(others, r)
	})
}

// IsVariableName reports whether a shell can use a variable of that name.
func IsVariableName(name string) bool {
	return madeOf(name, "_") && !unicode.IsDigit(rune(name[0]))
}

// CheckName checks the name of an agent, host or resource.
func CheckName(kind, name string) error {
	if madeOf(name, "_.-") && len(name) <= maxNameBytes && name[0] != '-' {
		return nil
	}
	return Problem{
		Message: quote(name) + " is not a valid " + kind + " name",
		Hint:    `use up to 64 ASCII letters, digits, "_", "." and "-", not starting with "-"`,
	}
}

func checkVariable(name string) error {
	switch name {
	case "RUNNER_RUN", "RUNNER_AGENT", "RUNNER_HOST", "RUNNER_TRIGGERS", "THREAD_UNIQUE":
		return Problem{Message: name + " is set by runner", Hint: "choose another name"}
	}
	if !IsVariableName(name) {
		return Problem{
			Message: quote(name) + " is not a valid variable name",
			Hint:    `write NAME: VALUE, with ASCII letters, digits and "_" in the name and no digit first`,
		}
	}
	return nil
}

func parseUser(name string) (string, error) {
	if !madeOf(name, `_.-@$\`) || name[0] == '-' {
		return "", Problem{Message: quote(name) + " is not an account name", Hint: "write one name or numeric id, such as runner-job"}
	}
	return name, nil
}
