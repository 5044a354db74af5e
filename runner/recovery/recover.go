package recovery

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/proctree"
)

// recover needs the exclusive lock. The marks stay unless it succeeds.
func (g *Guard) recover(d *directory) error {
	if err := g.endOrphans(d); err != nil {
		return err
	}
	g.Say("recovering " + g.Dir + ", since one of its users died")
	for failures := 1; ; failures++ {
		result, err := g.attempt(d)
		switch {
		case err != nil:
			return err
		case result.Success():
			return d.clearMarks()
		case failures >= g.Attempts:
			return fmt.Errorf("the recover command %s; %s still needs recovery", result, g.Dir)
		}
		wait := Backoff(DefaultBackoff, MaxBackoff, failures)
		g.Say(fmt.Sprintf("the recover command %s; trying again in %s", result, wait))
		if err := g.pause(wait); err != nil {
			return err
		}
	}
}

// endOrphans stops the processes of guards that died. No guard is inside, so
// whoever holds the processes' lock is one of them.
func (g *Guard) endOrphans(d *directory) error {
	began := time.Now()
	for terminated := false; ; terminated = true {
		gone, err := filelock.Try(d.processes, filelock.Exclusive)
		switch waited := time.Since(began); {
		case gone || err != nil:
			return err
		case !terminated:
			err = proctree.SignalHolders(d.processes, syscall.SIGTERM)
		case waited-g.Grace > g.Timeout:
			return fmt.Errorf("cannot stop the processes that hold %s; %s still needs recovery", d.processes.Name(), g.Dir)
		case waited > g.Grace:
			err = proctree.SignalHolders(d.processes, syscall.SIGKILL)
		}
		if err != nil {
			return err
		}
		if err := g.pause(waitInterval); err != nil {
			return err
		}
	}
}

// attempt runs the recover command, and returns when all of its processes are
// gone. Standard input and output belong to the user's command.
func (g *Guard) attempt(d *directory) (coalesce.Result, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return coalesce.Result{}, err
	}
	defer null.Close()
	tree, result, err := start(d, g.Recover, null.Fd(), 2, 2)
	if tree == nil {
		return result, err
	}
	defer tree.End(g.signals, g.Grace)
	timeout := time.After(g.Timeout)
	for tree.Reap(); !tree.Exited; tree.Reap() {
		select {
		case <-g.signals.Child:
		case signal := <-g.signals.Termination:
			return result, interrupted(signal.(syscall.Signal))
		case <-timeout:
			return coalesce.Result{Kind: coalesce.Timeout}, nil
		}
	}
	return coalesce.FromWaitStatus(tree.Status), nil
}
