package agentconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestLoadReadsDropIns(t *testing.T) {
	c, err := Load(fixtures+"agents.yaml", Options{})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "placements", placements(c)[5:], []string{"thumbs@big 8/10 []", "mail@localhost 1/1 []"})
	equal(t, "users", []string{programOf(c, "unpack").User, programOf(c, "thumbs").User, programOf(c, "mail").User},
		[]string{"jobs", "pictures", "jobs"})
}

func TestLoadSkipsLeftovers(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string]string{"a.conf": "", "a.d/2": "agent=second | x", "a.d/1.yaml": "agents: {first: {command: x}}"}
	for name := range strings.FieldsSeq(".x.yaml x.yaml~ #x# x.conf.dpkg-old x.ucf-dist x.BAK x.swp README sub/x.conf") {
		files["a.d/"+name] = "not a configuration"
	}
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := Load("a.conf", Options{CPUs: 1})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "placements", placements(c), []string{"first@localhost 1/2 []", "second@localhost 1/1 []"})

	if err := os.Symlink("gone", "a.d/3"); err != nil {
		t.Fatal(err)
	}
	_, err = Load("a.conf", Options{})
	wantProblems(t, err, "a.d/3: cannot be read: no such file")
}

func TestLoadRefusesWhatIsNoConfiguration(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, want := range map[string]string{
		"no\x1b.yaml": `"no\x1b.yaml": cannot be read: no such file`,
		"/dev/zero":   "/dev/zero: the file is larger than 4 MiB",
		".":           ".: cannot be read: is a directory",
	} {
		_, err := Load(path, Options{})
		wantProblems(t, err, want)
	}
}

func TestFilesThatClash(t *testing.T) {
	_, err := parse(
		"z.yaml", "hosts: {h: {slots: 2}}\nagents: {a: {command: x, then: none}}\nresources: {r: {recover: x}}",
		"b.yaml", "keep: 1d\nresources: {r: {recover: x}}\nhosts: {h: {slots: 2}}",
		"a.conf", "%Host h 3\nagent=a | x")
	wantProblems(t, err, "z.yaml:2: unknown agent", "b.yaml:1: keep cannot be set in a drop-in",
		`b.yaml:2: resource "r" is already defined at z.yaml:3`,
		`a.conf:1: host "h" has other limits at z.yaml:1`, `a.conf:2: agent "a" is already defined at z.yaml:2`)
}

func TestBrokenFileCausesNoFalseAlarms(t *testing.T) {
	_, err := parse("a.yaml", "hosts: {h: ", "b.conf", "agent=a host=h | x")
	wantProblems(t, err, "a.yaml:1: invalid YAML")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, name := range []string{"agents.yaml", "two-hosts.conf"} {
		clean := fixture(t, name)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		variants := map[string]string{
			"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
			"CR":              strings.ReplaceAll(clean, "\n", "\r"),
			"BOM":             "\ufeff" + clean,
			"UTF-16":          wide,
			"trailing blanks": strings.ReplaceAll(clean, "\n", "  \n"),
			"no last newline": strings.TrimSpace(clean),
			"indented":        "  " + strings.ReplaceAll(clean, "\n", "\n  "),
			"tabs":            strings.NewReplacer(" host=", "\thost=", " | /", "\t|\t/", "%Host ", "%host\t", ": ", ":\t").Replace(clean),
		}
		for variant, text := range variants {
			equal(t, name+" with "+variant, mustParse(t, name, text), mustParse(t, name, clean))
		}
	}
}

func TestWarnings(t *testing.T) {
	c := mustParse(t, "z.yaml", `resources: {r: {recover: /no/such/repair}}
agents:
  fine: {command: sh, user: root, dir: /}
  relative: {command: bin/sh, dir: /, user: "54321"}
  own-path: {command: sh, env: {PATH: /no/such}}
  plain-file: {command: /etc/passwd}
  lost: {command: sh, user: no-such-account, dir: /no/such}
`, "a.conf", "agent=old timout=5m gpu=1 timeout=1m | sh")
	wantProblems(t, c.Warnings(), `z.yaml:1: program "/no/such/repair"`, `z.yaml:5: program "sh"`, "z.yaml:6: program",
		"z.yaml:7: account", "z.yaml:7: directory", `a.conf:1: attribute "timout=5m" sets nothing (did you mean timeout=?)`)
}

func BenchmarkParse(b *testing.B) {
	for _, c := range []struct{ name, text string }{
		{"10000-agents.yaml", "agents:\n" + numbered("  agent{i}: {command: /bin/x -y, timeout: 1m}\n", 10_000)},
		{"10000-lines.conf", numbered("%Host host{i} 2\nagent=a host=host{i} | /bin/x -y\n", 5000)},
		{"10000-errors.yaml", "agents:\n" + numbered("  agent{i}: {command: x, then: agnet{i}, timout: 1m}\n", 5000)},
		{"1000x1000.yaml", "hosts:\n" + numbered("  h{i}:\n", 1000) + "agents:\n" + numbered("  a{i}: {command: x}\n", 1000)},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if _, err := parse(c.name, c.text); (err != nil) != strings.Contains(c.name, "errors") {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestPastedText(t *testing.T) {
	for _, command := range []string{"sort\u00a0-u", "sort –u", "echo “a b”"} {
		_, err := parse("a.conf", "agent=a | "+command, "b.yaml", "agents:\n  b:\n    command: "+command)
		wantProblems(t, err, "a.conf:1: command: …typographic", "b.yaml:3: command: …typographic")
	}
	equal(t, "quoted", programOf(mustParse(t, "a.conf", "agent=a | echo '–' it’s"), "a").Command, []string{"echo", "–", "it’s"})
	_, err := parse("a.yaml", "user:\u00a0x\nkeep: 1d\n")
	wantProblems(t, err, "a.yaml:1: invalid YAML…no-break")

	job, err := ParseJobLine("scan 10.30\u00a0AM.png")
	equal(t, "a file's name", job.Args, []string{"10.30\u00a0AM.png"})
	equal(t, "its error", err, nil)
	_, err = ParseJobLine("scan a\rscan b\r")
	wantError(t, "lines that end in CR", err, "carriage return")
}

func TestCommentAfterACommand(t *testing.T) {
	c := mustParse(t, "a.conf", "agent=a | /opt/a x#y # it's the first\nagent=a | /opt/a x#y\nagent=a fast | /opt/a x#y\nagent=a | /opt/b\n")
	equal(t, "rows", c.Rows(), []Row{{"a", "localhost", 3, []string{"/opt/a", "x#y"}}, {"a", "localhost", 1, []string{"/opt/b"}}})
}

func TestNoAgentsIsAWarning(t *testing.T) {
	wantProblems(t, mustParse(t, "a.yaml", "").Warnings(), "the configuration defines no agent")
}
