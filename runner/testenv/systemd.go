package testenv

import (
	"bytes"
	"flag"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// insideVariable is set in a re-run under systemd.
const insideVariable = "RUNNER_TEST_SYSTEMD"

// UnderSystemd runs the current test or benchmark again inside
// testdata/with-systemd, which gets the flags. There it returns true. Outside,
// it relays the output and the verdict, and returns false:
//
//	if !testenv.UnderSystemd(t) {
//		return
//	}
func UnderSystemd(t testing.TB, flags ...string) bool {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		return true
	}
	NeedRoot(t)
	NeedProgram(t, "/usr/lib/systemd/systemd")
	NeedProgram(t, "dbus-daemon")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir, err := binDir()
	if err != nil {
		t.Fatal(err)
	}

	cmd := exec.Command(filepath.Join(Root(), "testdata", "with-systemd"), slices.Concat(flags, []string{"--", self}, rerunFlags(t))...)
	cmd.Dir = startDir
	cmd.Env = append(cmd.Environ(), insideVariable+"=1", binDirVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if _, ok := t.(*testing.B); ok {
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			t.Fatalf("under systemd: %v", err)
		}
		t.SkipNow() // or the benchmark would go on to time the re-run
	}

	var out bytes.Buffer
	cmd.Stdout = io.MultiWriter(&out, t.Output())
	cmd.Stderr = cmd.Stdout
	switch err := cmd.Run(); {
	case err != nil:
		t.Fatalf("under systemd: %v", err)
	case strings.Contains(out.String(), "--- SKIP: "+t.Name()+" "):
		Skip(t, "skipped under systemd")
	case !strings.Contains(out.String(), "--- PASS: "+t.Name()+" "):
		t.Fatal("the test did not run under systemd")
	}
	return false
}

// rerunFlags selects t alone, and passes on the flags that change what it does.
func rerunFlags(t testing.TB) []string {
	var args []string
	flag.Visit(func(f *flag.Flag) {
		name, builtIn := strings.CutPrefix(f.Name, "test.")
		if !builtIn || slices.Contains([]string{"short", "benchtime", "benchmem", "gocoverdir"}, name) {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	test, ok := t.(*testing.T)
	if !ok {
		return append(args, "-test.run=^$", selectOnly(t, "test.bench"))
	}
	if deadline, ok := test.Deadline(); ok {
		// The re-run times out first, since its stacks are the useful ones.
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	return append(args, "-test.v", selectOnly(t, "test.run"))
}

// selectOnly narrows a flag to t, keeping what it says of t's subtests.
func selectOnly(t testing.TB, flagName string) string {
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	if given := strings.Split(flag.Lookup(flagName).Value.String(), "/"); len(given) > len(levels) {
		levels = append(levels, given[len(levels):]...)
	}
	return "-" + flagName + "=" + strings.Join(levels, "/")
}

// AsUser makes cmd run as an account, with the environment of a login.
func AsUser(t testing.TB, cmd *exec.Cmd, account string) {
	t.Helper()
	u := lookUp(t, account)
	uid, _ := strconv.Atoi(u.Uid)
	gid, _ := strconv.Atoi(u.Gid)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	cmd.Env = append(cmd.Environ(), "HOME="+u.HomeDir, "USER="+account, "LOGNAME="+account, "XDG_RUNTIME_DIR=/run/user/"+u.Uid)
}

// StartUserManager starts an account's own manager, inside UnderSystemd.
func StartUserManager(t testing.TB, account string) {
	t.Helper()
	if os.Getenv(insideVariable) == "" {
		t.Fatal("StartUserManager is for use inside UnderSystemd")
	}
	Output(t, "systemctl", "start", "user@"+lookUp(t, account).Uid)
}

func lookUp(t testing.TB, account string) *user.User {
	t.Helper()
	u, err := user.Lookup(account)
	if err != nil {
		t.Fatal(err)
	}
	return u
}
