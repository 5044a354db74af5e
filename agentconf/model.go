// Package agentconf reads agent definitions, in YAML or in the scheduler
// format, into one validated model with every default filled in.
package agentconf

import (
	"fmt"
	"time"

	"example.org/unit-runner/coalesce"
)

// Config is a whole configuration. Nothing changes it after it is loaded.
type Config struct {
	Hosts     []Host      // in file order; never empty
	Agents    []*Agent    // in file order
	Resources []*Resource // in file order

	MaxQueue  int           // most unfinished jobs
	MaxOutput int64         // most bytes of output kept for a run
	Keep      time.Duration // how long finished jobs are kept
	MaxDisk   int64         // most bytes of history and output
	Verbose   int           // %Verbose

	agents    map[string]*Agent
	hosts     map[string]Host
	fileOrder map[string]int
}

// Position is where something is written.
type Position struct {
	File string
	Line int // from 1; 0 for the whole file
}

func (p Position) String() string {
	if p.Line == 0 {
		return printable(p.File)
	}
	return fmt.Sprintf("%s:%d", printable(p.File), p.Line)
}

// Host is a named pool of slots.
type Host struct {
	Name   string `json:"name"`
	Slots  int    `json:"slots"`
	Urgent int    `json:"urgent"` // further slots, for urgent jobs alone
}

// Agent is a named command, with the rules for queueing its jobs.
type Agent struct {
	Name string
	At   Position

	Coalesce coalesce.Mode
	Debounce time.Duration
	MaxDelay time.Duration
	Retries  int
	Backoff  time.Duration
	Then     []string

	Placements []*Placement // never empty
}

// Placement is one way to run an agent: a program, on a host, so many at once.
// Identical lines of the scheduler format make one placement.
type Placement struct {
	Host string
	Max  int
	// UrgentMax is the limit for an urgent job. It exceeds Max, by the host's
	// urgent slots, only where the file sets no maximum for the agent.
	UrgentMax int
	// Attributes are a scheduler line's words other than agent= and host=,
	// sorted and distinct.
	Attributes []string
	Program    *Program
}

// Resource is something that agents share, and that a crash can damage.
type Resource struct {
	Name    string
	Recover *Program
}

// Input says how a job's arguments reach the command.
type Input uint8

// The inputs.
const (
	InputArgs  Input = iota // appended to the command
	InputStdin              // one line on standard input
)

// Protocol says how many jobs a process takes.
type Protocol uint8

// The protocols. ProtocolLine implies InputStdin.
const (
	ProtocolExec Protocol = iota // one process per run
	ProtocolLine                 // a warm process that answers OK to each line
)

// Program is a command with the account, limits and sandbox that it runs in.
type Program struct {
	At       Position
	Command  []string // the argv; never empty
	Input    Input
	Protocol Protocol
	// SecondOK makes a command whose first line is OK fail unless it prints
	// another. It is set for exec agents of the scheduler format.
	SecondOK bool
	// RemoteShell says that ssh would have a shell interpret any arguments. Such a
	// program is allowed only where its agent passes none.
	RemoteShell bool

	Timeout time.Duration // per attempt; 0 for none
	Grace   time.Duration // from SIGTERM to SIGKILL

	// For ProtocolLine.
	StartTimeout   time.Duration // until the first OK
	SilenceTimeout time.Duration // between lines, during a job; 0 for none
	IdleTimeout    time.Duration // until an idle process is retired

	User string   // empty for the caller's own account
	Dir  string   // absolute, or empty
	Env  []string // NAME=VALUE, sorted

	Memory     int64 // bytes; 0 for no limit
	CPUPercent int   // 100 is one core; 0 for no limit
	Tasks      int   // 0 for no limit
	Unit       []UnitSetting

	Uses []string // resource names, sorted and distinct
}

// UnitSetting is one line of an agent's unit key, as a unit file spells it.
type UnitSetting struct {
	At    Position
	Name  string
	Value string
}
