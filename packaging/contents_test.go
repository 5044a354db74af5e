package packaging_test

import (
	"debug/buildinfo"
	"debug/elf"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

var arch = flag.String("arch", runtime.GOARCH, "the architecture whose package TestContents builds")

// unpack returns a shell whose directory holds the package's files.
func unpack(t *testing.T, deb string) *testenv.Shell {
	sh := testenv.NewShell(t)
	sh.Run("dpkg-deb -x " + deb + " $DIR")
	return sh
}

func TestContents(t *testing.T) {
	t.Parallel()
	testenv.NeedProgram(t, "lintian")
	needDeb(t)
	deb, err := makeDeb(*arch)
	if err != nil {
		t.Fatal(err)
	}
	sh := unpack(t, deb)
	sh.Expect("dpkg-deb -f "+deb+" Architecture", *arch)
	sh.Expect("lintian --fail-on error,warning "+deb, "")
	sh.Expect("ls $DIR/usr/bin", strings.Join(programs(t), "\n"))
	sh.Run("head -c $(wc -c <../LICENSE) $DIR/usr/share/doc/unit-runner/copyright | cmp - ../LICENSE")

	for _, name := range programs(t) {
		path := filepath.Join(sh.Dir, "usr/bin", name)
		file, err := elf.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		file.Close()
		if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[*arch]; file.Machine != want {
			t.Errorf("%s is for %s", name, file.Machine)
		}
		info, err := buildinfo.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, module := range info.Deps {
			sh.Run("ls $DIR/usr/share/doc/unit-runner/third-party/" + strings.ReplaceAll(module.Path, "/", "_") + "@*")
		}
	}
}

// Whatever the help or the configuration's page says, the man page says too.
func TestManPagesLoseNoWord(t *testing.T) {
	t.Parallel()
	testenv.NeedProgram(t, "man")
	sh := unpack(t, needDeb(t))
	compare := func(page, source string) {
		text := sh.Run("LC_ALL=C.UTF-8 MANWIDTH=2000 man -M $DIR/usr/share/man " + page)
		for _, word := range strings.Fields(source) {
			if !strings.Contains(text, word) {
				t.Errorf("man %s lacks %q", page, word)
			}
		}
	}

	commands := programs(t)
	for _, sub := range strings.Fields(sh.Run(`$DIR/usr/bin/runner __complete "" | cut -sf1 | grep -vx help`)) {
		commands = append(commands, "runner "+sub)
	}
	notRepeated := regexp.MustCompile(`(?m)^[A-Z][A-Za-z -]+:$`)
	for _, command := range commands {
		help := sh.Run("RUNNER_CONFIG=/etc/runner/agents.yaml RUNNER_STATE_DIR=/var/lib/runner RUNNER_SOCKET=/run/runner/runner.sock $DIR/usr/bin/" + command + " --help")
		compare(strings.ReplaceAll(command, " ", "-"), notRepeated.ReplaceAllString(help, ""))
	}

	markdown, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	markup := regexp.MustCompile("(?m)^#.*|^```.*|^\\|.*\n\\| ---.*|\\]\\(.*?\\)|\\\\\\||[`|[]")
	compare("runner-agents", markup.ReplaceAllString(string(markdown), " "))
}

func TestGoInstallFromAClone(t *testing.T) {
	t.Parallel()
	testenv.NeedProgram(t, "git")
	if _, err := os.Stat(filepath.Join(testenv.Root(), ".git")); err != nil {
		testenv.Skip(t, "needs a git checkout")
	}
	if !testenv.UnderSystemd(t, "--overlay") {
		return
	}
	sh := testenv.NewShell(t)
	// With -trimpath, the build cache knows these sources in their new place.
	sh.Run(`git -c safe.directory='*' clone -q file://` + testenv.Root() + ` $DIR/clone
		GOBIN=$DIR/bin go -C $DIR/clone install -trimpath ./cmd/...
		rm -rf $DIR/clone`)
	sh.Run("test -x $DIR/bin/runner; for program in $DIR/bin/*; do $program --help; done")

	sh.Write("$DIR/agents.yaml", `agents: {where: {command: [sh, -c, 'echo "$1" $(grep -om1 runner.slice /proc/self/cgroup)', sh], debounce: 1s}}`)
	sh.Expect(`cd $DIR; printf 'where a\nwhere a\n' | bin/runner run -c agents.yaml`, "a runner.slice")
}
