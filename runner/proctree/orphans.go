package proctree

import (
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// KillOrphans ends what a dead session leader has left: the holders of a lock on
// file, and the rest of their sessions, which may have closed the descriptor. It
// spares a session that a stranger leads.
func KillOrphans(file *os.File) error {
	holders, err := signalHolders(file, 0)
	if err != nil {
		return err
	}
	var sessions []int
	for _, pid := range holders {
		if session := sessionOf(pid); session > 1 && session != sessionOf(os.Getpid()) && (!lives(session) || slices.Contains(holders, session)) {
			sessions = append(sessions, session)
		}
	}
	for pause := time.Millisecond; len(sessions) > 0; pause = min(2*pause, time.Second) {
		sessions = killSessions(sessions)
		time.Sleep(pause)
	}
	return SignalHolders(file, unix.SIGKILL)
}

// killSessions returns those that still had a process to kill.
func killSessions(sessions []int) (left []int) {
	for _, pid := range processes() {
		// Opened before the check: if the PID is reused meanwhile, the signal goes nowhere.
		pidfd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		if session := sessionOf(pid); slices.Contains(sessions, session) && lives(pid) && unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) == nil {
			left = append(left, session)
		}
		_ = unix.Close(pidfd)
	}
	return left
}

func sessionOf(pid int) int {
	session, _ := strconv.Atoi(statField(pid, sessionField))
	return session
}

func lives(pid int) bool {
	state := statField(pid, stateField)
	return state != "" && state != "Z"
}
