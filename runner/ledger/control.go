package ledger

import (
	"encoding/binary"
	"math"
	"syscall"
	"time"
)

// Op is what a Control asks of a supervisor.
type Op uint8

// The operations.
const (
	OpAssigned Op = iota + 1 // the ledger has a new Assigned record
	OpRetire                 // leave after the run in hand
	OpStop                   // end the process tree: Signal, and SIGKILL after Grace
	OpSignal                 // pass Signal to the command
	OpOffers                 // the packet carries a pipe of Offers
)

// Control is one packet on a supervisor's socket. The first connection is its
// daemon's. A warm supervisor sends a byte there when an answer has left it
// idle. A supervisor with no run in hand leaves when that connection ends.
type Control struct {
	Op     Op
	Signal syscall.Signal // 0 for SIGTERM
	Grace  time.Duration  // 0 for the agent's own
}

// ControlSize is the length of an encoded Control.
const ControlSize = 10

// Encode returns the packet.
func (c Control) Encode() []byte {
	return binary.LittleEndian.AppendUint64([]byte{byte(c.Op), byte(c.Signal)}, uint64(c.Grace))
}

// DecodeControl reads a packet. One that is too short has no Op.
func DecodeControl(packet []byte) Control {
	if len(packet) < ControlSize {
		return Control{}
	}
	grace := binary.LittleEndian.Uint64(packet[2:]) & math.MaxInt64
	return Control{Op: Op(packet[0]), Signal: syscall.Signal(packet[1]), Grace: time.Duration(grace)}
}
