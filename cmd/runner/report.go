package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

// jsonOutput is the --json flag.
var jsonOutput bool

// exitStatus is an error that ends the program with that status, in silence.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// report prints a command's error, and returns the status to exit with.
func report(err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if jsonOutput {
		_ = printJSON(os.Stdout, errorJSON{Error: model.Invalid.Wrap(err)})
	} else {
		complain(err.Error())
	}
	return coalesce.ExitRunnerError
}

type errorJSON struct {
	Line  int          `json:"line,omitempty"`
	Error *model.Error `json:"error"`
}

// complain writes a message to standard error.
func complain(message string) {
	for line := range strings.Lines(message) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(os.Stderr, "runner:", display.Escape(line))
		}
	}
}

// printJSON writes one value on one line.
func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(writerFunc(func(line []byte) (int, error) {
		_, err := out.Write(escapeControls(line))
		return len(line), err
	}))
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// escapeControls spells out DEL and the C1 controls, which encoding/json leaves for a terminal to act on.
func escapeControls(text []byte) []byte {
	var escaped []byte
	for {
		at := bytes.IndexFunc(text, func(r rune) bool { return r >= 0x7f && r <= 0x9f })
		if at < 0 {
			return append(escaped, text...)
		}
		control, size := utf8.DecodeRune(text[at:])
		escaped, text = fmt.Appendf(append(escaped, text[:at]...), `\u%04x`, control), text[at+size:]
	}
}

func usageError(command *cobra.Command, err error) error {
	// Parsing stops at the bad flag, which may come first.
	jsonOutput = jsonOutput || slices.Contains(os.Args, "--json")
	return fmt.Errorf("%s (see %s --help)", strings.Join(strings.Fields(err.Error()), " "), command.CommandPath())
}

// needArgs requires at least one argument, of the kind that what names.
func needArgs(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usageError(command, errors.New("missing "+what))
		}
		return nil
	}
}

// refuseEmpty refuses flags that were given no value, which most often comes of
// a variable that was not set.
func refuseEmpty(command *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if flag := command.Flag(name); flag.Changed && (flag.Value.String() == "" || flag.Value.Type() == "stringSlice" && flag.Value.String() == "[]") {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}
