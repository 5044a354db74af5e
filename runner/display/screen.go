package display

import (
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

// Screen is what is known of where text goes. The zero Screen is a pipe.
type Screen struct {
	Columns, Rows int // 0 unless it is a terminal
	Colour        bool
}

// ScreenOf describes a file.
func ScreenOf(file *os.File) Screen {
	columns, rows, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Screen{}
	}
	if columns == 0 { // a terminal that was never told its size
		columns, rows = 80, 24
	}
	return Screen{Columns: columns, Rows: rows, Colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Style is how to show some text, as a terminal's code for it.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Paint styles text, if the screen takes colour.
func (s Screen) Paint(style Style, text string) string {
	if !s.Colour || style == Plain {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

func runeWidth(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case r < unicode.MaxASCII:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

// Width returns the columns that escaped text takes.
func Width(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

// split cuts text after as much as fits, and at least one character.
func split(text string, columns int) (head, tail string) {
	for i, r := range text {
		if columns -= runeWidth(r); columns < 0 && i > 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// Fit shortens escaped text to so many columns. It cuts the middle, since paths
// differ at their ends.
func Fit(text string, columns int) string {
	excess := Width(text) - columns
	if excess <= 0 {
		return text
	}
	head, _ := split(text, columns/3)
	_, tail := split(text, Width(head)+excess+1)
	if Width(head)+1+Width(tail) > columns {
		_, tail = split(tail, 1)
	}
	return head + "…" + tail
}

// Wrap breaks escaped text into lines of so many columns, at spaces where it can.
func Wrap(text string, columns int) (lines []string) {
	for {
		head, tail := split(text, columns)
		if tail == "" {
			return append(lines, head)
		}
		if space := strings.LastIndexByte(head+tail[:1], ' '); space > 0 {
			head, tail = text[:space], text[space+1:]
		}
		lines, text = append(lines, head), tail
	}
}
