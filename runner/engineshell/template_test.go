package engineshell

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// trap is the file that any piece of hostile data makes, if a shell parses it.
const trap = "sprung"

var hostile = []string{
	"$(>sprung)", "`>sprung`", ";>sprung;", "';>sprung;'", `";>sprung;"`, "a[$(>sprung)]", "${x:-$(>sprung)}",
	"'", `"`, `\`, "*", "?", "~", "#", "$HOME", "{a,b}", ")", "}", "&", "|", "%{1}", "caf\xe9", "-n", "x", " ", " ", "  ", "\t",
}

func pick(random *rand.Rand, pieces []string, most int) string {
	var text strings.Builder
	for range random.IntN(most + 1) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

// inEveryShell runs a job in the current directory, and returns the outputs by
// what ran it. The job must not spring the trap.
func inEveryShell(t *testing.T, j job) map[string]string {
	t.Helper()
	argv, variables := j.shellCommand()
	commands := map[string][]string{
		"sh":           argv,
		"bash":         slices.Concat([]string{testenv.NeedProgram(t, "bash")}, argv[1:]),
		"bash --posix": slices.Concat([]string{"bash", "--posix"}, argv[1:]),
	}
	if direct := j.directCommand(); len(direct) > 0 {
		commands["no shell"] = direct
	}
	outputs := map[string]string{}
	for name, command := range commands {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = environment(variables)
		out, _ := cmd.Output()
		outputs[name] = string(out)
		if _, err := os.Stat(trap); err == nil {
			t.Fatalf("%s ran the data %q in %q", name, j.line, j.script)
		}
	}
	return outputs
}

func mustFill(t *testing.T, text, line string) job {
	t.Helper()
	template, err := Compile("my agent", text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	j, err := template.newJob(line)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return j
}

func TestDataArrivesWholeHoweverItIsQuoted(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("matches-a-glob", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	// M is the macro, and V its value. A bare one gives an argument for each word.
	places := []struct {
		text, want string
		bare       bool
	}{
		{`M`, `V`, true}, {`a\ M.b`, `a V.b`, true}, {`\M`, `V`, true}, {`"a"M'b'`, `aVb`, true}, {`x$M`, `x$V`, true},
		{`${UNSET:-a}M`, `aV`, true}, {`${UNSET:-aM}`, `aV`, true}, {`$UNSET""M`, `V`, true}, {`M # it's M`, `V`, true},
		{`"M"`, `V`, false}, {`'M'`, `V`, false}, {`"it's M"`, `it's V`, false}, {`'"M"'`, `"V"`, false}, {`"'M'"`, `'V'`, false},
		{`"\"M\M"`, `"V\V`, false}, {`'\M\'`, `\V\`, false}, {`"$M"`, `$V`, false}, {`'$(M)'`, `$(V)`, false},
		{`"${UNSET:-M}"`, `V`, false}, {`"${UNSET-"M"}"`, `V`, false}, {`${UNSET:-'M'}`, `V`, false}, {`"${UNSET#x}M"`, `V`, false},
		{`"$(printf %s "M")"`, `V`, false}, {`"$( (printf %s 'M') )M"`, `VV`, false}, {"\"`printf %s 'M'`\"", `V`, false},
		{`"$((1 + (2)))M"`, `3V`, false}, {`"$(v=M; printf %s "$v" | tr -d ' \t')"`, `W`, false}, {"\\\n'M'", `V`, false},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, place := range places {
		for round := range 8 {
			line := []string{"", "", "* ~ $HOME", "* x"}[min(round, 3)]
			if round > 3 {
				line = pick(random, hostile, 10)
			}
			words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
			name, value := "%{*}", line
			if round%2 == 1 {
				words = words[:min(1, len(words))]
				name, value = "%{1}", strings.Join(words, "")
			}
			if place.bare {
				value = strings.Join(words, "><")
			}
			want := "<first><" + strings.NewReplacer("V", value, "W", strings.Join(words, "")).Replace(place.want) + ">"
			if place.bare && !strings.Contains(place.text, `""`) {
				want = strings.TrimSuffix(want, "<>")
			}
			text := "printf '<%s>' first " + strings.ReplaceAll(place.text, "M", name)
			for shell, got := range inEveryShell(t, mustFill(t, text, line)) {
				if got != want {
					t.Errorf("%s with %q, by %s:\n got %q\nwant %q", text, line, shell, got, want)
				}
			}
		}
	}
}

func TestNoTemplateRunsTheData(t *testing.T) {
	t.Chdir(t.TempDir())
	pieces := []string{
		"%{*}", "%{1}", "%{2}", "%{1}", "'%{*}'", `"%{*}"`, "'", `"`, `\`, "$", "`", " ", " ", "x", "#", "\n", ";", "=", "(", ")", "[", "]",
		"$(printf %s ", "$((", "))", "${x:-", "${x:", "${x#", "}", "$'", "<<x\n", ">&", "''", "$[", "((", "; a[", "]=1",
	}
	random := rand.New(rand.NewPCG(3, 4))
	for ran := 0; ran < 250; {
		template, err := Compile("a", "printf '<%s>' "+pick(random, pieces, 7))
		if err != nil || len(template.macros) == 0 {
			continue
		}
		j, err := template.newJob(hostile[random.IntN(7)] + pick(random, hostile, 3))
		if err != nil {
			continue
		}
		ran++
		outputs := inEveryShell(t, j)
		if direct, ok := outputs["no shell"]; ok && direct != outputs["sh"] {
			t.Errorf("%q with %q: %q without a shell, %q with one", j.script, j.line, direct, outputs["sh"])
		}
	}
}

func TestMacros(t *testing.T) {
	t.Setenv("THREAD_UNIQUE", "12")
	j := mustFill(t, `printf '<%s>' %{A} d/%{U} %{%}{1} %{P} %{PP} %{2} %{9} "%{9}" %{0} %{x} '%{' %{%{1}}`, ` a  "b c"`)
	want := fmt.Sprintf(`<my agent><d/12><%%{1}><%d><%d><"b><><%%{0}><%%{x}><%%{><%%{a}>`, os.Getpid(), os.Getppid())
	outputs := inEveryShell(t, j)
	for _, shell := range []string{"sh", "bash", "no shell"} {
		if outputs[shell] != want {
			t.Errorf("%s: got %s, want %s", shell, outputs[shell], want)
		}
	}
	t.Setenv("THREAD_UNIQUE", "")
	if got := mustFill(t, "x %{U}", "").directCommand(); !slices.Equal(got, []string{"x", "0"}) {
		t.Errorf("without THREAD_UNIQUE: %q", got)
	}
}

func TestArithmeticTakesOnlyNumbers(t *testing.T) {
	j := mustFill(t, "echo $((%{1} * 2)) %{2}", "-21 x")
	if got := inEveryShell(t, j)["bash"]; got != "-42 x\n" {
		t.Errorf("got %q", got)
	}
	if _, err := j.newJob("a[$(>sprung)]"); err == nil || !strings.Contains(err.Error(), "whole number for %{1}") {
		t.Errorf("got %v", err)
	}
}

func TestTemplatesThatWouldReadDataAsSyntaxAreRefused(t *testing.T) {
	for want, texts := range map[string][]string{
		"second shell": {
			`sh -c 'x %{1}'`, `sudo /bin/bash -ec "x '%{*}'"`, `a && su me -c %{1}`, `x $(flock f -c "y %{1}")`,
			`sh -c "echo $(basename %{1})"`, `su root --command="echo %{1}"`, `su -c"x %{1}"`, `$SHELL -c "echo %{1}"`,
			`"${SHELL:-sh}" -c "x $1"`, `sh -c "x ${ARG_a:-b}"`, `sh -c "x $ENGINE_SHELL_1"`,
		},
		"as shell": {`eval x '%{*}'`, `if A=1 command eval %{1}; then :; fi`, `trap 'rm %{1}' EXIT`, "eval x `y %{1}`", `eval "$*"`},
		"remote shell": {
			`ssh far x %{1}`, `timeout 5 ssh far "x '%{*}'"`, `ssh h rm "$(basename %{1})"`, `ssh h rm "$ARG_path"`, `ssh h rm "$@"`,
			`ssh h rm "$(x "$(y ${2})")"`,
		},
		"array index": {`a[%{1}]=1`},
		"kept literal": {
			"cat <<E\n%{*}\nE", `x $'%{1}'`, `x ${a:%{1}}`, `x ${a:=%{1}}`, `[[ %{1} -eq 1 ]]`, `((%{1}))`, `x $[%{1}]`,
			"x `y \\`z %{1}\\``", `x "$(case a in a) y %{1};; esac)"`,
		},
		`as "$@"`:    {`shift; x %{*}`, `f() { x %{*}; }; f`, `set -- a; x %{*}`},
		"is missing": {`x '%{1}`, `x "`, "x `", `x $(y`},
		"is empty":   {" "},
	} {
		for _, text := range texts {
			if _, err := Compile("a", text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", text, err, want)
			}
		}
	}
	for _, text := range []string{
		`sh -c 'x "$1" %{U}' sh %{1}`, `sh script %{1}`, `gzip -c %{1}`, `ssh far x < %{1}`, `nix eval %{1}`,
		`set -eo pipefail; x %{*}`, "x %{1} <<E\nit's\nE", `[ -f %{1} ]`, `case %{1} in a) x %{2};; esac`,
		`$SHELL -c 'x "$1" "$ARG_a"' sh "$(y %{1})"`, `x "$@" | ssh far y "$0" $# "$HOME" \$1`, `x --command=%{1}`, `x %{1}; eval "$(y)"`,
	} {
		if _, err := Compile("a", text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestFieldVariables(t *testing.T) {
	for line, want := range map[string][]string{
		`a=1 Bb = "x y" c='it\'s' d=a\ b\n`: {"ARG_a=1", "ARG_Bb=x y", "ARG_c=it's", "ARG_d=a bn"},
		`bare a="" b-c=1 =2 e=f=g end`:      {"ARG_e=f=g"},
		`a="x b=y" c="open`:                 {"ARG_a=x b=y", "ARG_c=open"},
		`a="x\ny\r\\n" b='\n'`:              {"ARG_a=x\ny\r\\n", "ARG_b=n"},
		`a=`:                                nil,
	} {
		if got := fieldVariables(line); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
