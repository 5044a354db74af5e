package launch

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/unitgen"
)

const cgroupRoot = "/sys/fs/cgroup"

// controllers gives the names of each need's controller on cgroup v2 and v1.
var controllers = [...]struct {
	need   unitgen.Need
	v2, v1 string
}{
	{unitgen.NeedsMemory, "memory", "memory"},
	{unitgen.NeedsCPU, "cpu", "cpu"},
	{unitgen.NeedsCPUSet, "cpuset", "cpuset"},
	{unitgen.NeedsIO, "io", "blkio"},
	{unitgen.NeedsPids, "pids", "pids"},
}

// machine is what a manager has to enforce settings with.
type machine struct {
	self    *identity
	version int
	has     unitgen.Need // of the controllers, NeedsUnified and NeedsBPF
}

func (l *systemdLauncher) Check(config *agentconf.Config) agentconf.Problems {
	ctx := context.Background()
	var m *machine
	var err error // the first failure to ask, which stands for the rest
	verdicts := map[[2]string]obstacle{}
	return check(config, l.self, func(p *agentconf.Program, s agentconf.UnitSetting) obstacle {
		if m == nil && err == nil {
			m, err = l.survey(ctx)
		}
		key := [2]string{s.Name, s.Value}
		if _, asked := verdicts[key]; !asked && err == nil {
			verdicts[key], err = l.try(ctx, s)
		}
		switch {
		case err != nil:
			return obstacle{"cannot ask systemd: " + err.Error(), "try again"}
		case verdicts[key] != obstacle{}:
			return verdicts[key]
		}
		return m.obstacle(p, s)
	})
}

// try sends a setting followed by a property that does not exist. The manager
// stops at the first that it refuses, so it starts nothing, and names which.
func (l *systemdLauncher) try(ctx context.Context, s agentconf.UnitSetting) (obstacle, error) {
	const last = "RunnerEndOfCheck"
	properties, err := unitgen.Convert(s)
	if err != nil {
		return obstacle{}, err
	}
	name := unitgen.Name("check", strconv.Itoa(os.Getpid()), l.checks.Add(1))
	err = l.startUnit(ctx, name, append(properties, systemd.Property{Name: last, Value: dbus.MakeVariant(true)}))
	switch {
	case err == nil || strings.Contains(err.Error(), last):
		return obstacle{}, nil
	case isRefusal(err) || strings.HasPrefix(errorName(err), "System.Error."):
		return obstacle{"systemd says: " + err.Error(), "see systemd.exec(5) and systemd.resource-control(5) on this machine"}, nil
	}
	return obstacle{}, err
}

func (l *systemdLauncher) survey(ctx context.Context) (*machine, error) {
	var version, cgroup string
	if err := l.get(ctx, "Version", &version); err != nil {
		return nil, err
	}
	if err := l.get(ctx, "ControlGroup", &cgroup); err != nil {
		return nil, err
	}
	m := &machine{self: l.self}
	version = strings.TrimPrefix(version, "v")
	m.version, _ = strconv.Atoi(version[:min(len(version), 3)])

	unified := isCgroup2(cgroupRoot)
	var delegated []byte
	if unified {
		var err error
		if delegated, err = os.ReadFile(filepath.Join(cgroupRoot, cgroup, "cgroup.controllers")); err != nil {
			return nil, err
		}
		m.has |= unitgen.NeedsUnified
	}
	if unified || isCgroup2(cgroupRoot+"/unified") {
		m.has |= unitgen.NeedsBPF
	}
	for _, c := range &controllers {
		// The controllers of v1 are never delegated to a user's manager.
		onV1 := !unified && l.System() && unix.Access(filepath.Join(cgroupRoot, c.v1, "tasks"), unix.F_OK) == nil
		if onV1 || slices.Contains(strings.Fields(string(delegated)), c.v2) {
			m.has |= c.need
		}
	}
	return m, nil
}

func isCgroup2(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC
}

// obstacle finds why the manager would accept a setting and then ignore it, or
// fail each unit that has it.
func (m *machine) obstacle(p *agentconf.Program, s agentconf.UnitSetting) obstacle {
	needs := unitgen.Needs(s)
	missing := needs &^ m.has
	for _, c := range &controllers {
		if missing&c.need != 0 {
			return obstacle{"this systemd manager has no " + c.v2 + " cgroup controller",
				"remove it, or use a manager that has one; a user's gets it from cgroup v2 and Delegate= in user@.service"}
		}
	}
	// From this version, a user's manager makes the user namespace by itself.
	const impliesPrivateUsers = 254
	switch {
	case missing&(unitgen.NeedsUnified|unitgen.NeedsBPF) != 0:
		return obstacle{"it needs cgroup v2", "remove it, or boot with systemd.unified_cgroup_hierarchy=1"}
	case m.self.isRoot():
		return obstacle{}
	case needs&unitgen.NeedsSystem != 0:
		return obstacle{"it needs the system manager", "remove it, or run as root"}
	case needs&unitgen.NeedsNamespace != 0 && m.version < impliesPrivateUsers && !unitgen.Enables(p, "PrivateUsers"):
		return obstacle{"a user's manager needs a user namespace for it", "add PrivateUsers: yes"}
	case s.Name == "ProtectHome" && unitgen.Enables(p, s.Name) && strings.HasPrefix(m.self.executable, "/home/"):
		return obstacle{"it would hide " + m.self.executable, "use ProtectHome: tmpfs, or install runner under /usr"}
	}
	return obstacle{}
}
