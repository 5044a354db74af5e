package agentconf

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain seeds the properties. A -rapid.seed flag still overrides this.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestSplitWords(t *testing.T) {
	for line, want := range map[string][]string{
		" \t":                      {},
		"a  b\tc\n":                {"a", "b", "c"},
		`'' "" a''b`:               {"", "", "ab"},
		`'$x|\' "\$\a\"" a\ b`:     {`$x|\`, `$\a"`, "a b"},
		`"$HOME" * ~ a#b %n`:       {"$HOME", "*", "~", "a#b", "%n"},
		"caf\xe9 \xa0 '\x85'":      {"caf\xe9", "\xa0", "\x85"},
		"a \\\n b\\\nc \"d\\\ne\"": {"a", "bc", "de"},
		`$'\n\x41b\101\e\'\xe9\1'`: {"\nAbA\x1b'\xe9\x01"},
	} {
		got, err := SplitWords(line)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", line, got, err, want)
		}
	}
	for line, want := range map[string]string{
		"a|b": `"|"`, "a >b": `">"`, "a <b": `"<"`, "a $b": `"$"`, "a;": `";"`, "a &": `"&"`, "`a`": "\"`\"", "a (1)": `"("`,
		"a #b": `"#"`, "a\nb": `"\n"`, "it's": "apostrophe", `"a\"`: "double quote", `a\`: "backslash", `$'a\`: "never closed",
		"a\x00": "NUL", `$'\0'`: "NUL", `$'\q'`: "unknown escape", `$'\x'`: "unknown escape", `$'\777'`: "unknown escape",
	} {
		_, err := SplitWords(line)
		wantError(t, line, err, want)
	}
}

func TestQuoteWords(t *testing.T) {
	for want, words := range map[string][]string{
		`/bin/x --a=b café`:              {"/bin/x", "--a=b", "café"},
		`'A=b' '' 'a b' '*' '~' '=x'`:    {"A=b", "", "a b", "*", "~", "=x"},
		`'if' if "it's" '$'\''!'`:        {"if", "if", "it's", "$'!"},
		`$'caf\xe9' $'\e[2J\n'`:          {"caf\xe9", "\x1b[2J\n"},
		`$'é\xe2\x80\xae' $'\xc2\x9b\''`: {"é\u202e", "\u009b'"},
	} {
		equal(t, "quoted", QuoteWords(words), want)
	}
}

func textOf(pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 10), func(chosen []string) string { return strings.Join(chosen, "") })
}

func printableWords() *rapid.Generator[string] {
	return textOf(strings.Split("aé1 '\"\\$`|&;<>()*?[]{},~#=!%-", "")...)
}

func anyWords() *rapid.Generator[string] {
	return rapid.OneOf(printableWords(), rapid.Map(rapid.SliceOf(rapid.ByteMin(1)), func(b []byte) string { return string(b) }))
}

// shellWords returns the words that a real shell makes of a line.
func shellWords(t *rapid.T, shell, line string) []string {
	out, err := exec.Command(shell, "-c", `printf '%s\0' first `+line).Output()
	if err != nil {
		t.Fatalf("%s refused %q: %v", shell, line, err)
	}
	words := strings.Split(string(out), "\x00")
	return words[1 : len(words)-1]
}

func TestQuoteWordsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOf(anyWords()).Draw(t, "words")
		line := QuoteWords(words)
		if got, err := SplitWords(line); err != nil || !slices.Equal(got, words) || !isPrintable(line) {
			t.Fatalf("%q gives %q, %v", line, got, err)
		}
	})
}

func TestShellsReadQuotedWords(t *testing.T) {
	// Older versions of dash lack $'...', which only unprintable words need.
	for shell, word := range map[string]*rapid.Generator[string]{"/bin/sh": printableWords(), "bash": anyWords()} {
		t.Run(shell, rapid.MakeCheck(func(t *rapid.T) {
			words := rapid.SliceOfN(word, 1, 8).Draw(t, "words")
			if got := shellWords(t, shell, QuoteWords(words)); !slices.Equal(got, words) {
				t.Fatalf("%s gives %q", QuoteWords(words), got)
			}
		}))
	}
}

func TestSplitWordsAgreesWithTheShell(t *testing.T) {
	lines := textOf("a", "\xe9", " ", "\t", "'", `"`, `\`, `\\`, "#", "=", "'a b'", `"a\b"`, `"\""`, `\$`, "\\\n", "'\n'").
		Filter(func(line string) bool {
			split, err := splitLine(line)
			return err == nil && split.operator == "" && !split.expands
		})
	rapid.Check(t, func(t *rapid.T) {
		line := lines.Draw(t, "line")
		got, _ := SplitWords(line)
		if want := shellWords(t, "/bin/sh", line); !slices.Equal(got, want) {
			t.Fatalf("got %q, but the shell gives %q", got, want)
		}
	})
}
