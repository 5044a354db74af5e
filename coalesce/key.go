// Package coalesce is the watershed engine. It says which jobs are duplicates
// (Key), which cohort a job may join (Table), and what the cohort is told when
// its run ends (Result).
package coalesce

import (
	"crypto/sha256"
	"encoding/binary"
)

// Mode is an agent's rule for what counts as a duplicate.
type Mode uint8

// The modes. The zero value is the default.
const (
	ByArgs  Mode = iota // jobs with the same argument bytes
	ByAgent             // all jobs of the agent
	Never               // no job is a duplicate
)

// String returns the mode as a configuration spells it.
func (m Mode) String() string { return [...]string{"args", "agent", "none"}[m] }

// Key is equal for jobs that are duplicates. The zero Key has no duplicates.
type Key [sha256.Size]byte

// KeyOf returns a job's key. A custom key, if not empty, replaces the arguments.
func KeyOf(mode Mode, agent string, args []string, custom string) Key {
	switch {
	case mode == Never:
		return Key{}
	case mode == ByAgent:
		return digest('g', agent, nil)
	case custom != "":
		return digest('k', agent, []string{custom})
	default:
		return digest('a', agent, args)
	}
}

// digest puts a length before every word, so that no two lists collide.
func digest(domain byte, agent string, words []string) Key {
	text := appendWord(append(make([]byte, 0, 256), domain), agent)
	for _, word := range words {
		text = appendWord(text, word)
	}
	return sha256.Sum256(text)
}

func appendWord(text []byte, word string) []byte {
	return append(binary.AppendUvarint(text, uint64(len(word))), word...)
}
