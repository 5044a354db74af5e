package agentconf

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

const fixtures = "../testdata/conf/"

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(fixtures + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// parse takes pairs of a file's name and its text.
func parse(namesAndTexts ...string) (*Config, error) {
	var files []File
	for i := 0; i < len(namesAndTexts); i += 2 {
		files = append(files, File{namesAndTexts[i], []byte(namesAndTexts[i+1])})
	}
	return Parse(files, Options{CPUs: 3})
}

func mustParse(t testing.TB, namesAndTexts ...string) *Config {
	t.Helper()
	config, err := parse(namesAndTexts...)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// wantProblems checks that err has one problem for each pattern, in order. A
// pattern is the start of the problem, and "…" in it stands for any text.
func wantProblems(t *testing.T, err error, patterns ...string) {
	t.Helper()
	problems, _ := errors.AsType[Problems](err)
	ok := len(problems) == len(patterns)
	for i := 0; ok && i < len(patterns); i++ {
		parts := strings.Split(patterns[i], "…")
		var rest string
		rest, ok = strings.CutPrefix(problems[i].Error(), parts[0])
		for j := 1; ok && j < len(parts); j++ {
			_, rest, ok = strings.Cut(rest, parts[j])
		}
	}
	if !ok {
		t.Errorf("got:\n%.2000v\nwant:\n%s", err, strings.Join(patterns, "\n"))
	}
}

func wantError(t *testing.T, input string, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("%q: got error %v, want one with %q", input, err, part)
	}
}

func placements(c *Config) []string {
	var rows []string
	for _, agent := range c.Agents {
		for _, p := range agent.Placements {
			rows = append(rows, fmt.Sprintf("%s@%s %d/%d %v", agent.Name, p.Host, p.Max, p.UrgentMax, p.Attributes))
		}
	}
	return rows
}

func programOf(c *Config, agent string) *Program { return c.Agent(agent).Placements[0].Program }

// numbered repeats a text n times, with {i} counting from 0 and {next} from 1.
func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.NewReplacer("{i}", fmt.Sprint(i), "{next}", fmt.Sprint(i+1)).Replace(format))
	}
	return text.String()
}
