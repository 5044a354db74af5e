package launch

import (
	"cmp"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/unitgen"
)

// boundPath is where a system unit finds an executable that it could not
// otherwise reach. No sandbox setting hides /run itself.
const boundPath = "/run/runner-supervisor"

// identity is this process's account and executable.
type identity struct {
	uid        int
	name, home string
	executable string
	runnable   bool // any account may execute the file
	reachable  bool // any account may enter the directories above it
}

// whoAmI looks once, because after an upgrade the kernel has no path to give.
var whoAmI = sync.OnceValues(func() (*identity, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	self := &identity{uid: os.Geteuid(), executable: executable, runnable: openToAll(executable), reachable: true}
	for dir := filepath.Dir(executable); dir != "/"; dir = filepath.Dir(dir) {
		self.reachable = self.reachable && openToAll(dir)
	}
	// A container may run under a number that has no account.
	self.name, self.home = strconv.Itoa(self.uid), cmp.Or(os.Getenv("HOME"), "/")
	if account, err := user.Current(); err == nil {
		self.name, self.home = account.Username, account.HomeDir
	}
	return self, nil
})

func openToAll(path string) bool {
	const othersExecute fs.FileMode = 0o001
	info, err := os.Stat(path)
	return err == nil && info.Mode()&othersExecute != 0
}

func (me *identity) isRoot() bool { return me.uid == 0 }

// is reports whether a program's user is this process's own account.
func (me *identity) is(account string) bool {
	return account == "" || account == me.name || account == strconv.Itoa(me.uid)
}

// UnitFor returns the unit that the systemd launcher would start for a request.
// It needs neither a manager nor the request's files.
func UnitFor(r Request) (unitgen.Unit, error) {
	self, err := whoAmI()
	if err != nil {
		return unitgen.Unit{}, err
	}
	return self.unitFor(r), nil
}

func (me *identity) unitFor(r Request) unitgen.Unit {
	u := unitgen.Unit{
		Name: r.Name, Description: r.Description, Identifier: r.Identifier,
		Program: r.Program, ExtraMemory: r.ExtraMemory,
		Manager:    unitgen.Manager{System: me.isRoot(), Account: me.name, Home: me.home},
		Supervisor: me.executable,
	}
	if u.OtherAccount() && !me.reachable || me.hiddenBySandbox(r.Program) {
		u.BindFrom = me.executable
		// A user's manager can make no mount point but inside the sandbox's own tmpfs.
		if me.isRoot() {
			u.Supervisor = boundPath
		}
	}
	return u
}

func (me *identity) hiddenBySandbox(p *agentconf.Program) bool {
	return !strings.HasPrefix(me.executable, "/usr/") && slices.ContainsFunc(p.Unit, func(s agentconf.UnitSetting) bool {
		return unitgen.Needs(s)&unitgen.NeedsSupervisorBound != 0
	})
}
