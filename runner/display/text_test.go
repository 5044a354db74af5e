package display_test

import (
	"math"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"example.org/unit-runner/runner/display"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{display.Escape(`café "日本" $x �`), `café "日本" $x �`},
		{display.Escape("a\n\tb\r\x00\x7f"), `a\n\tb\r\x00\x7f`},
		{display.Escape("\x1b[2J\u009b"), `\x1b[2J\u009b`},
		{display.Escape("caf\xe9\xe2\x82"), `caf\xe9\xe2\x82`},
		{display.Escape("\u202egpj.exe\u200b\u2028"), `\u202egpj.exe\u200b\u2028`},
		{display.Duration(-time.Second), "0ms"},
		{display.Duration(time.Second - 1), "999ms"},
		{display.Duration(time.Minute - 1), "59.9s"},
		{display.Duration(61 * time.Second), "1m01s"},
		{display.Duration(24*time.Hour - 1), "23h59m"},
		{display.Duration(49 * time.Hour), "2d01h"},
		{display.Size(1023), "1023 B"},
		{display.Size(1536), "1.5 KiB"},
		{display.Size(64 << 20), "64.0 MiB"},
		{display.Size(math.MaxInt64), "8388608.0 TiB"},
		{display.Count(0, "job"), "0 jobs"},
		{display.Count(1, "job"), "1 job"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("a\x1b]0;title\a\xff\u0085")
	f.Fuzz(func(t *testing.T, text string) {
		shown := display.Escape(text)
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) || display.Escape(shown) != shown {
			t.Errorf("%q is shown as %q", text, shown)
		}
	})
}
