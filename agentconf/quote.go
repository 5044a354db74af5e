package agentconf

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// QuoteWords is the inverse of SplitWords, for display. The line can be pasted
// into a shell, and is safe on a terminal: a word with control characters or
// invalid UTF-8 is written as $'...'.
func QuoteWords(words []string) string {
	var line strings.Builder
	for i, word := range words {
		if i > 0 {
			line.WriteByte(' ')
		}
		switch {
		case !isPrintable(word):
			writeDollarQuoted(&line, word)
		case isBare(word) && (i > 0 || !IsAssignment(word) && !isShellWord(word)):
			line.WriteString(word)
		case strings.Contains(word, "'") && !strings.ContainsAny(word, "\"$`\\!"):
			line.WriteString(`"` + word + `"`)
		default:
			line.WriteString("'" + strings.ReplaceAll(word, "'", `'\''`) + "'")
		}
	}
	return line.String()
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// isBare reports whether a printable word needs no quotes. zsh expands =word.
func isBare(word string) bool {
	return word != "" && word[0] != '=' && !strings.ContainsFunc(word, func(r rune) bool {
		return r < utf8.RuneSelf && !isAlphanumeric(r) && !strings.ContainsRune("_-+=@%:,./", r)
	})
}

func writeDollarQuoted(line *strings.Builder, word string) {
	line.WriteString("$'")
	for word != "" {
		_, width := utf8.DecodeRuneInString(word)
		switch escape := strings.IndexByte(escapedBytes, word[0]); {
		case escape >= 0:
			line.WriteString(`\` + escapeLetters[escape:escape+1])
		case isPrintable(word[:width]):
			line.WriteString(word[:width])
		default:
			width = 1
			fmt.Fprintf(line, `\x%02x`, word[0])
		}
		word = word[width:]
	}
	line.WriteByte('\'')
}
