package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/unitgen"
)

// NoCgroupFlag tells a supervisor that it has no unit, and that descriptor 3 is
// a further lock on the run's file, for the command to inherit.
const NoCgroupFlag = "--no-cgroup"

// defaultPath is what systemd gives a service.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// processLauncher starts supervisors as its own children.
type processLauncher struct{ self *identity }

func (*processLauncher) Kind() Kind   { return Process }
func (*processLauncher) System() bool { return false }
func (*processLauncher) Close() error { return nil }

func (l *processLauncher) Check(config *agentconf.Config) agentconf.Problems {
	return check(config, l.self, func(*agentconf.Program, agentconf.UnitSetting) obstacle {
		return obstacle{"the process launcher has no units", "run under systemd, or remove it"}
	})
}

func (*processLauncher) Session(context.Context) (string, bool, error) {
	id, err := BootID()
	// A container starts anew without a boot, and then its pid 1 is younger.
	if stat, err := os.ReadFile("/proc/1/stat"); err == nil {
		const startTime = 19 // counted from the field after the name
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > startTime {
			id += "/" + fields[startTime]
		}
	}
	return id, false, err
}

func (l *processLauncher) Start(ctx context.Context, r Request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if settings := unitgen.Settings(r.Program); len(settings) > 0 {
		return fmt.Errorf("%w: the process launcher cannot enforce %s", ErrRefused, settings[0].Name)
	}
	credential, environment, err := l.account(r.Program.User)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	// Opened anew, not duplicated, so that the command cannot write to the file.
	lock, err := os.Open("/proc/self/fd/" + strconv.Itoa(int(r.Stdin.Fd())))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("lock %s: %w", r.Stdin.Name(), err)
	}

	pidfd := -1
	// /proc/self/exe works for an account that cannot enter the executable's directory.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{l.self.executable, unitgen.SupervisorArgument, NoCgroupFlag}, &syscall.ProcAttr{
		Dir:   "/",
		Env:   environment,
		Files: []uintptr{r.Stdin.Fd(), null.Fd(), r.Control.Fd(), lock.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: credential, PidFD: &pidfd},
	})
	runtime.KeepAlive(r)
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", l.self.executable, err)
	}
	go reap(pid, pidfd)
	return nil
}

// account returns the credential, if one is needed, and the environment of an account.
func (l *processLauncher) account(name string) (*syscall.Credential, []string, error) {
	environment := func(name, home, path string) []string {
		return []string{unitgen.SupervisorEnvironment, "PATH=" + path, "HOME=" + home, "USER=" + name, "LOGNAME=" + name,
			"LANG=" + cmp.Or(os.Getenv("LANG"), "C.UTF-8")}
	}
	if l.self.is(name) {
		return nil, environment(l.self.name, l.self.home, cmp.Or(os.Getenv("PATH"), defaultPath)), nil
	}
	lookUp := user.Lookup
	if _, err := strconv.Atoi(name); err == nil {
		lookUp = user.LookupId
	}
	account, err := lookUp(name)
	if err != nil {
		return nil, nil, err
	}
	groups, err := account.GroupIds()
	if err != nil {
		return nil, nil, err
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, nil, fmt.Errorf("account %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, environment(account.Username, account.HomeDir, defaultPath), nil
}

// reap collects a child. It waits in the runtime's poller, and so holds a thread
// only on a kernel without process descriptors.
func reap(pid, pidfd int) {
	collected := func(options int) bool {
		ended, err := syscall.Wait4(pid, nil, options, nil)
		return ended != 0 && !errors.Is(err, syscall.EINTR)
	}
	if syscall.SetNonblock(pidfd, true) == nil {
		process := os.NewFile(uintptr(pidfd), "pidfd")
		defer process.Close()
		raw, err := process.SyscallConn()
		if err == nil && raw.Read(func(uintptr) bool { return collected(syscall.WNOHANG) }) == nil {
			return
		}
	}
	for !collected(0) {
	}
}
