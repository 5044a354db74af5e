package recovery

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/proctree"
)

const (
	// watchInterval is how often a user looks for the deaths of others.
	watchInterval = 250 * time.Millisecond
	// waitInterval is how often a guard that is kept out tries again.
	waitInterval = 50 * time.Millisecond
)

// Guard runs a command as a user of the resource that Dir stands for.
type Guard struct {
	Dir              string
	Command, Recover []string
	// Grace is the time from SIGTERM to SIGKILL.
	Grace time.Duration
	// Timeout bounds each of the Attempts to recover.
	Timeout  time.Duration
	Attempts int
	// Say tells the person what is going on.
	Say func(message string)

	signals proctree.Signals
}

// interrupted is a termination signal that came when no user's command ran.
type interrupted syscall.Signal

func (i interrupted) Error() string { return "got " + coalesce.SignalName(syscall.Signal(i)) }

// Run returns the command's result. A command that is stopped for recovery runs
// again afterwards.
//
// It takes over the process's signals and children, so call it once and exit.
func (g *Guard) Run() (coalesce.Result, error) {
	g.signals = proctree.Listen()
	result, err := g.runToEnd()
	if signal, ok := errors.AsType[interrupted](err); ok {
		return coalesce.FromWaitStatus(syscall.WaitStatus(signal)), nil
	}
	return result, err
}

func (g *Guard) runToEnd() (coalesce.Result, error) {
	rewind := rememberInput(os.Stdin)
	for again := false; ; again = true {
		d, err := g.enter()
		if err != nil {
			return coalesce.Result{}, err
		}
		if again && !rewind() {
			d.close()
			return coalesce.Result{}, errors.New("the command was stopped for recovery, and cannot run again because its standard input is used up; give it a file instead")
		}
		result, stopped, err := g.use(d)
		if d.close(); !stopped || err != nil {
			return result, err
		}
		// Said with no lock held, since standard error may block.
		g.Say("stopped the command, since another user of " + g.Dir + " died")
	}
}

// enter returns once the resource is sound, holding the shared lock.
func (g *Guard) enter() (*directory, error) {
	for waited := false; ; {
		if signal := g.signals.Pending(); signal != 0 {
			return nil, interrupted(signal)
		}
		d, err := openDirectory(g.Dir)
		if err != nil {
			return nil, err
		}
		switch resource, observeErr := d.observe(); {
		case observeErr != nil:
			err = observeErr
		case resource.Next() == Admit:
			return d, nil
		case resource.Next() == Recover:
			err = g.recover(d)
		default: // users stop themselves
			if !waited {
				g.Say("waiting for the recovery of " + g.Dir)
			}
			waited, err = true, g.pause(waitInterval)
		}
		if d.close(); err != nil {
			return nil, err
		}
	}
}

func (g *Guard) pause(length time.Duration) error {
	select {
	case signal := <-g.signals.Termination:
		return interrupted(signal.(syscall.Signal))
	case <-time.After(length):
		return nil
	}
}

// use runs the command once, and returns when all of its processes are gone.
func (g *Guard) use(d *directory) (result coalesce.Result, stopped bool, err error) {
	if err := d.register(); err != nil {
		return result, false, err
	}
	tree, result, err := start(d, g.Command, 0, 1, 2)
	if tree == nil {
		return result, false, errors.Join(err, d.deregister())
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	var interrupt syscall.Signal
	for !tree.Exited && !stopped && err == nil {
		select {
		case <-g.signals.Child:
		case signal := <-g.signals.Termination:
			interrupt = signal.(syscall.Signal)
			tree.Forward(interrupt)
		case <-ticker.C:
			var resource Resource
			resource, err = d.watch()
			stopped = resource.Next() == StopUsers
		}
		tree.Reap()
	}

	if !tree.Exited && err != nil { // blind, so it is not safe to go on
		tree.End(g.signals, g.Grace)
		return result, false, fmt.Errorf("stopped the command: %w", err)
	}
	if !tree.Exited {
		tree.End(g.signals, g.Grace)
		if err = d.deregister(); err == nil && interrupt != 0 {
			err = interrupted(interrupt)
		}
		return result, true, err
	}
	if result = coalesce.FromWaitStatus(tree.Status); Unclean(result) {
		d.mark() // at once, however long the rest of the tree takes
		tree.End(g.signals, g.Grace)
		return result, false, nil
	}
	tree.End(g.signals, g.Grace)
	return result, false, d.deregister()
}

// start runs argv with the lock by which its processes are found if this guard
// dies. With no tree and no error, the result says why it could not be executed.
func start(d *directory, argv []string, stdio ...uintptr) (*proctree.Tree, coalesce.Result, error) {
	if err := filelock.Take(d.processes, filelock.Shared); err != nil {
		return nil, coalesce.Result{}, err
	}
	inherited, err := proctree.Inheritable(d.processes)
	if err != nil {
		return nil, coalesce.Result{}, err
	}
	defer inherited.Close()
	// A command must not outlive its guard: it would see no other user's death.
	tree, err := proctree.Start(argv, &syscall.ProcAttr{Env: os.Environ(), Files: stdio, Sys: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}})
	if err != nil {
		return nil, coalesce.FromExecError(fmt.Errorf("%s: %w", argv[0], err)), nil
	}
	return tree, coalesce.Result{}, nil
}
