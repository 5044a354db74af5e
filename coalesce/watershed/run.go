package watershed

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/proctree"
)

// grace is how long the remains of an interrupted run get before SIGKILL.
const grace = 5 * time.Second

// execute runs the command under the lock, and passes termination signals to it.
func (r *Run) execute(command []string, held *lock) (coalesce.Result, error) {
	inherited, err := proctree.Inheritable(held.file)
	if err != nil {
		return coalesce.Result{}, err
	}
	// Closing any copy would drop the lock on turnByte, so release closes this one.
	held.inherited = inherited

	signals := proctree.Listen()
	r.Started = time.Now()
	tree, err := start(command)
	if err != nil {
		r.Ended = time.Now()
		return coalesce.FromExecError(err), nil
	}
	noteCommand(held.file, tree.Leader)
	for tree.Reap(); !tree.Exited; tree.Reap() {
		select {
		case <-signals.Child:
		case signal := <-signals.Termination:
			r.Interrupt = signal.(syscall.Signal)
			tree.Forward(r.Interrupt)
		}
	}
	result := coalesce.FromWaitStatus(tree.Status)
	if !result.Success() {
		// A signal to the whole process group may end the command before we see it.
		if signal := signals.Pending(); signal != 0 {
			r.Interrupt = signal
		}
		if r.Interrupt != 0 {
			tree.End(signals, grace) // a shell dies without passing the signal on
		}
	}
	r.Ended, r.CPU, r.PeakMemory = time.Now(), tree.CPU, tree.PeakMemory
	return result, nil
}

// start gives a file with no #! line to the shell, as execvp does.
func start(command []string) (*proctree.Tree, error) {
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}}
	tree, err := proctree.Start(command, attr)
	if !errors.Is(err, syscall.ENOEXEC) {
		return tree, err
	}
	script, err := proctree.Find(command[0])
	if err != nil {
		return nil, err
	}
	return proctree.Start(slices.Concat([]string{"/bin/sh", script}, command[1:]), attr)
}
