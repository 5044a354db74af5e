package runner

import (
	"context"
	"errors"
	"fmt"
	"os"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
)

// Private calls use with a daemon of its own, whose state and socket are
// temporary. It then cancels whatever is unfinished, and returns once no process
// is left. It ignores the StateDir and Socket of options.
func Private(options Options, use func(*client.Client) error) (err error) {
	if options.StateDir, err = os.MkdirTemp("", "runner-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(options.StateDir)) }()
	dir, err := os.Open(options.StateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	options.Socket = shortPath(dir, "socket")
	d, err := Start(options)
	if err != nil {
		return err
	}
	ctx, c := context.Background(), client.New(options.Socket)
	return errors.Join(use(c), ClearOut(ctx, c), d.Close(ctx))
}

// shortPath names a file by a path that fits a socket's address, however long
// its directory's is.
func shortPath(dir *os.File, name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)
}

// ClearOut pauses a daemon for good, cancels its jobs, and returns once no process is left.
func ClearOut(ctx context.Context, c *client.Client) error {
	if err := c.Pause(ctx, model.Scope{}); err != nil {
		return err
	}
	for {
		left, err := c.Find(ctx, model.Filter{States: []model.State{model.Waiting, model.Running}})
		if err != nil || len(left) == 0 {
			return errors.Join(err, c.Drain(ctx, model.Scope{}))
		}
		if _, err := c.Cancel(ctx, left, 0, 0); err != nil {
			return err
		}
	}
}
