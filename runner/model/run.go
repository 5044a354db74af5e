package model

import (
	"time"

	"example.org/unit-runner/coalesce"
)

// UnitID names a supervisor. It equals the id of the unit's first run.
type UnitID uint64

// Unit is a supervisor that holds a slot, with what outlives a reload of the
// definition that started it.
type Unit struct {
	ID UnitID `cbor:"1,keyasint"`
	// Name is the systemd unit's; it is empty under the process launcher.
	Name      string `cbor:"2,keyasint,omitempty"`
	Agent     string `cbor:"3,keyasint,omitempty"`
	Host      string `cbor:"4,keyasint,omitempty"`
	Placement string `cbor:"5,keyasint,omitempty"`
	Slot      int    `cbor:"6,keyasint,omitempty"`
	Warm      bool   `cbor:"7,keyasint,omitempty"`
	// Boot is the kernel's boot id. A ledger from another boot may be incomplete.
	Boot string `cbor:"8,keyasint,omitempty"`
	// Recovers names the resource whose recover command the unit runs.
	Recovers string   `cbor:"9,keyasint,omitempty"`
	Uses     []string `cbor:"10,keyasint,omitempty"`

	Coalesce coalesce.Mode `cbor:"11,keyasint,omitempty"`
	Then     []string      `cbor:"12,keyasint,omitempty"`
	Retries  int           `cbor:"13,keyasint,omitempty"`
	Backoff  time.Duration `cbor:"14,keyasint,omitempty"`

	Leaving Leaving `cbor:"15,keyasint,omitempty"`
	// Cursor is where the ledger's uncollected records start.
	Cursor int64 `cbor:"16,keyasint,omitempty"`
	// Runs holds the run in hand. Only recovery can find more than one.
	Runs []LiveRun `cbor:"17,keyasint,omitempty"`
}

// Leaving says why a unit takes no more work.
type Leaving uint8

// The reasons, from the weakest to the strongest.
const (
	Staying Leaving = iota
	Retired
	Abandoned // its run has no members left
	ForRecovery
)

// LiveRun is a started cohort. Its members are the jobs that name it.
type LiveRun struct {
	ID       RunID        `cbor:"1,keyasint"`
	Key      coalesce.Key `cbor:"2,keyasint"`
	Selector string       `cbor:"3,keyasint,omitempty"`
	Args     []string     `cbor:"4,keyasint,omitempty"`
	Started  Time         `cbor:"5,keyasint,omitempty"`
	// Unsaved marks a run that was found in a ledger but not in the store. Only
	// its ID and Started are known.
	Unsaved bool `cbor:"-"`
}

// Usage is what a run consumed.
type Usage struct {
	CPU        time.Duration `cbor:"1,keyasint,omitempty"`
	PeakMemory int64         `cbor:"2,keyasint,omitempty"`
	// Items is the sum of a warm agent's ItemsProcessed lines.
	Items int64 `cbor:"3,keyasint,omitempty"`
}

// MaxInline keeps most runs from needing a file, and a sync, of their own.
const MaxInline = 8 << 10

// Output is a run's stdout and stderr, as ledger records.
type Output struct {
	Size      int64 `cbor:"1,keyasint,omitempty"` // bytes that the command wrote and we kept
	Truncated bool  `cbor:"2,keyasint,omitempty"`
	// Inline holds a small output. A large one has a file, of FileSize bytes.
	Inline   []byte `cbor:"3,keyasint,omitempty"`
	FileSize int64  `cbor:"4,keyasint,omitempty"`
}

// Run is the record of a run that has ended. One with no Started time reports
// jobs that finished without a run: cancelled, or behind a failed job.
type Run struct {
	ID       RunID           `cbor:"1,keyasint"`
	Agent    string          `cbor:"2,keyasint,omitempty"`
	Host     string          `cbor:"3,keyasint,omitempty"`
	Unit     string          `cbor:"4,keyasint,omitempty"`
	Recovers string          `cbor:"5,keyasint,omitempty"`
	Jobs     []JobID         `cbor:"6,keyasint,omitempty"`
	Result   coalesce.Result `cbor:"7,keyasint"`
	// Requeued counts the members that wait for another run.
	Requeued int           `cbor:"8,keyasint,omitempty"`
	Waited   time.Duration `cbor:"9,keyasint,omitempty"` // by the oldest member
	Started  Time          `cbor:"10,keyasint,omitempty"`
	Ended    Time          `cbor:"11,keyasint,omitempty"`
	Usage    Usage         `cbor:"12,keyasint,omitempty"`
	Output   Output        `cbor:"13,keyasint,omitempty"`
	// Callers is the cohort's size where its members are not jobs, as in watershed.
	Callers int `cbor:"-"`
}
