// Package launch starts supervisors: each in a transient systemd unit or, where
// there is no manager to ask, as a plain process.
package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/agentconf"
)

// Kind chooses a launcher. A *Kind is a pflag.Value.
type Kind uint8

// The kinds.
const (
	Auto Kind = iota
	Systemd
	Process
)

var kindNames = [...]string{Auto: "auto", Systemd: "systemd", Process: "process"}

func (k Kind) String() string { return kindNames[k] }

// Set reads a kind's name.
func (k *Kind) Set(name string) error {
	i := slices.Index(kindNames[:], name)
	if i < 0 {
		return fmt.Errorf("expected one of %s", k.Type())
	}
	*k = Kind(i)
	return nil
}

// Type describes the flag's values in help.
func (Kind) Type() string { return strings.Join(kindNames[:], "|") }

// ErrRefused is wrapped by the errors of Start that a retry would meet again.
// Nothing was started. After any other error the supervisor may or may not
// start, and only the lock on Request.Stdin can tell.
var ErrRefused = errors.New("refused")

// Request is one supervisor to start.
type Request struct {
	Name        string // the unit's, from unitgen.Name
	Description string
	Identifier  string // labels the output in the journal
	Program     *agentconf.Program
	ExtraMemory int64 // added to the program's memory limit, if it has one

	Stdin   *os.File // the run's file, with a shared lock
	Control *os.File // a listening socket, which becomes standard error
}

// Launcher starts supervisors. It is safe for concurrent use.
type Launcher interface {
	// Kind is Systemd or Process.
	Kind() Kind
	// System reports whether units go to the system manager.
	System() bool
	// Check reports the limits and settings that are wrong, or cannot be enforced here.
	Check(*agentconf.Config) agentconf.Problems
	// Start returns once the supervisor is on its way. The caller then closes its files.
	Start(ctx context.Context, r Request) error
	// Session returns an id that changes when the manager or the machine starts
	// anew, but not on a re-exec, and whether the manager is shutting down.
	Session(ctx context.Context) (id string, stopping bool, err error)
	// Close leaves the supervisors running.
	Close() error
}

// New returns a launcher. For systemd, root gets the system manager and anyone
// else their own; Auto settles for Process where that manager is not running.
func New(kind Kind, log hclog.Logger) (Launcher, error) {
	self, err := whoAmI()
	if err != nil {
		return nil, err
	}
	if kind == Process {
		return &processLauncher{self}, nil
	}
	socket, err := findManager()
	switch {
	case err == nil:
		return newSystemdLauncher(self, socket)
	case kind == Auto:
		log.Warn("running jobs as plain processes, without units or limits", "reason", err.Error())
		return &processLauncher{self}, nil
	}
	return nil, err
}

// BootID returns an id that changes each time the machine boots.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}
