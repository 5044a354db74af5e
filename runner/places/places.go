// Package places knows where the configuration, the state and the socket are
// when no flag says: the system's places for root, and the XDG ones for others.
package places

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
)

// The system daemon's socket, the group that may use it, and the account that
// its agents run as by default.
const (
	SystemSocket = "/run/runner/runner.sock"
	Group        = "runner"
	JobAccount   = "runner-job"
)

func isRoot() bool { return os.Geteuid() == 0 }

func choose(variable, system, xdgVariable, xdgDefault, name string) string {
	if isRoot() {
		return cmp.Or(os.Getenv(variable), system)
	}
	return cmp.Or(os.Getenv(variable), filepath.Join(cmp.Or(os.Getenv(xdgVariable), xdgDefault), name))
}

// Config returns the main configuration file of this account's daemon.
func Config() string {
	return choose("RUNNER_CONFIG", "/etc/runner/agents.yaml", "XDG_CONFIG_HOME", os.Getenv("HOME")+"/.config", "runner/agents.yaml")
}

// StateDir returns the state directory of this account's daemon.
func StateDir() string {
	return choose("RUNNER_STATE_DIR", "/var/lib/runner", "XDG_STATE_HOME", os.Getenv("HOME")+"/.local/state", "runner")
}

// Socket returns the socket that this account's daemon serves.
func Socket() string {
	return choose("RUNNER_SOCKET", SystemSocket, "XDG_RUNTIME_DIR", "/run/user/"+strconv.Itoa(os.Geteuid()), "runner/runner.sock")
}

// ClientSocket returns the socket of this account's own daemon if it has had one
// since logging in, and else the system's. It goes by the directory, so that no
// job strays to the system's daemon while the account's restarts.
func ClientSocket() string {
	own := Socket()
	if _, err := os.Stat(filepath.Dir(own)); err != nil && os.Getenv("RUNNER_SOCKET") == "" {
		return SystemSocket
	}
	return own
}

// DefaultUser returns the account of agents that name none, or "" for the daemon's own.
func DefaultUser() string {
	if isRoot() {
		return JobAccount
	}
	return ""
}
