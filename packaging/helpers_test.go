// Package packaging_test builds the Debian package, and installs it under a real systemd.
package packaging_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"example.org/unit-runner/runner/testenv"
	"example.org/unit-runner/runner/version"
)

// distVariable hands the package's directory to re-runs under systemd.
const distVariable = "RUNNER_TEST_DIST"

func TestMain(m *testing.M) {
	if os.Getenv(distVariable) == "" {
		dist, err := os.MkdirTemp("/tmp", "rt")
		if err == nil {
			defer os.RemoveAll(dist)
			err = os.Setenv(distVariable, dist)
		}
		if err != nil {
			panic(err)
		}
	}
	m.Run()
}

func makeDeb(arch string) (string, error) {
	dist := os.Getenv(distVariable)
	deb := filepath.Join(dist, fmt.Sprintf("unit-runner_%s_%s.deb", version.Number, arch))
	if _, err := os.Stat(deb); err == nil {
		return deb, nil
	}
	if out, err := exec.Command("make", "-C", testenv.Root(), "deb", "DIST="+dist, "ARCH="+arch).CombinedOutput(); err != nil {
		return "", fmt.Errorf("make deb: %w\n%s", err, out)
	}
	return deb, nil
}

var nativeDeb = sync.OnceValues(func() (string, error) { return makeDeb(runtime.GOARCH) })

func needDeb(t *testing.T) string {
	t.Helper()
	testenv.NeedProgram(t, "dh")
	deb, err := nativeDeb()
	if err != nil {
		t.Fatal(err)
	}
	return deb
}

// programs returns the names of the main packages under cmd/.
func programs(t *testing.T) (names []string) {
	t.Helper()
	for _, dir := range strings.Fields(testenv.Output(t, "go", "list", "-C", testenv.Root(), "-f", `{{if eq .Name "main"}}{{.Dir}}{{end}}`, "./cmd/...")) {
		names = append(names, filepath.Base(dir))
	}
	return names
}

// installed returns a shell on a machine that has the package, and the
// accounts member and outsider. It returns nil in the outer run of the test.
func installed(t *testing.T) *testenv.Shell {
	t.Parallel()
	testenv.NeedRoot(t)
	deb := needDeb(t)
	if !testenv.UnderSystemd(t, "--overlay") {
		return nil
	}
	sh := testenv.NewShell(t)
	// Container images leave documentation out, and indexing every man page takes seconds.
	// The overlay also shows any runner that this machine really has.
	sh.Run(`rm -f /etc/dpkg/dpkg.cfg.d/* /var/lib/man-db/auto-update
		mount -t tmpfs tmpfs /home
		dpkg -P unit-runner 2>&1; rm -rf /etc/runner /var/lib/runner
		cp ` + deb + ` $DIR/runner.deb
		dpkg -i $DIR/runner.deb 2>&1
		useradd -m -G runner member
		useradd -m outsider`)
	return sh
}

// as returns the start of a command line that runs as an account.
func as(account string) string {
	return fmt.Sprintf("setpriv --reuid=%s --regid=%[1]s --init-groups --reset-env env XDG_RUNTIME_DIR=/run/user/$(id -u %[1]s) ", account)
}
