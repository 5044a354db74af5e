package model

import (
	"slices"
	"unicode/utf8"
)

// ArgsJSON is arguments as JSON shows them. JSON cannot hold text that is not
// UTF-8, so where there is any, Base64 has the exact bytes of every argument.
type ArgsJSON struct {
	Args   []string `json:"args"`
	Base64 [][]byte `json:"args_base64,omitempty"`
}

// JSONArgs prepares arguments for encoding/json.
func JSONArgs(args []string) ArgsJSON {
	shown := ArgsJSON{Args: args}
	if args == nil {
		shown.Args = []string{}
	}
	if slices.ContainsFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }) {
		for _, arg := range args {
			shown.Base64 = append(shown.Base64, []byte(arg))
		}
	}
	return shown
}
