package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"io"
	"slices"
	"sync"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

// maxAwaited keeps a request under api.MaxRequest.
const maxAwaited = 1 << 20

// Wait calls each, once, as every job finishes; with chain, also for the jobs
// that they trigger through then. The outcome is nil for a job that does not exist.
func (c *Client) Wait(ctx context.Context, jobs []model.JobID, chain bool, each func(model.JobID, *model.Outcome)) error {
	told := make(map[model.JobID]bool, len(jobs))
	todo := slices.Clone(jobs)
	untold := func() []model.JobID {
		todo = slices.DeleteFunc(todo, func(id model.JobID) bool { return told[id] })
		return todo[:min(len(todo), maxAwaited)]
	}
	request := func() api.WaitRequest { return api.WaitRequest{Jobs: untold(), Chain: chain} }
	for len(untold()) > 0 {
		err := stream(ctx, c, api.Wait, forever, request, func(news []api.Finished) error {
			for _, finished := range news {
				if chain && finished.Outcome != nil {
					todo = append(todo, finished.Outcome.Triggered...)
				}
				for _, id := range finished.Jobs {
					if !told[id] {
						told[id] = true
						each(id, finished.Outcome)
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Attend returns a Spec.Waiter that keeps jobs from being pruned, from the moment
// they are submitted until ctx ends. Callers who give the same token share one,
// as they share their jobs; the token may be empty.
func (c *Client) Attend(ctx context.Context, token string) (model.Waiter, error) {
	hash := fnv.New64a()
	hash.Write([]byte(cmp.Or(token, newToken())))
	waiter := model.Waiter(hash.Sum64() | 1)
	// Only the first answer is read.
	answers := make(chan error, 2)
	attending := sync.OnceFunc(func() { answers <- nil })
	go func() {
		answers <- stream(ctx, c, api.Attend, forever, func() model.Waiter { return waiter }, func(api.None) error { attending(); return nil })
	}()
	return waiter, <-answers
}

// Watch calls each with runs as they end, in order and once each. It moves
// request.After along, so that another Watch can take up where this one stopped.
func (c *Client) Watch(ctx context.Context, request *api.WatchRequest, each func([]*model.Run) error) error {
	return stream(ctx, c, api.Watch, forever, func() api.WatchRequest { return *request }, func(reply api.WatchReply) error {
		request.After = &reply.Cursor
		return each(reply.Runs)
	})
}

// Logs copies output to stdout and stderr, exactly. It moves request.From along
// after each write, and reports whether output past max_output was dropped.
func (c *Client) Logs(ctx context.Context, request *api.LogsRequest, stdout, stderr io.Writer) (truncated bool, err error) {
	return c.EachLog(ctx, request, func(piece api.LogsReply) error { return writeTo(stdout, stderr, piece.Stderr, piece.Data) })
}

// EachLog is Logs for a caller who needs to know which run each piece is of.
func (c *Client) EachLog(ctx context.Context, request *api.LogsRequest, each func(api.LogsReply) error) (truncated bool, err error) {
	patience := briefly
	if request.Follow {
		patience = forever
	}
	err = stream(ctx, c, api.Logs, patience, func() api.LogsRequest { return *request }, func(reply api.LogsReply) error {
		if err := each(reply); err != nil {
			return err
		}
		// Once the start is settled, no attempt after it may be skipped.
		request.From, request.FromFirst, truncated = reply.Next, true, reply.Truncated
		return nil
	})
	return truncated, err
}

// RunOutput copies the output of a run that a Watch with Output delivered.
func (c *Client) RunOutput(ctx context.Context, run *model.Run, stdout, stderr io.Writer) error {
	if run.Output.FileSize > 0 {
		_, err := c.Logs(ctx, &api.LogsRequest{From: api.Position{Run: run.ID}}, stdout, stderr)
		return err
	}
	if len(run.Output.Inline) == 0 {
		return nil
	}
	for records := ledger.NewReader(bytes.NewReader(run.Output.Inline), 0); ; {
		isStderr, data, err := records.NextOutput()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err := errors.Join(err, writeTo(stdout, stderr, isStderr, data)); err != nil {
			return err
		}
	}
}

func writeTo(stdout, stderr io.Writer, isStderr bool, data []byte) (err error) {
	switch {
	case len(data) == 0:
	case isStderr:
		_, err = stderr.Write(data)
	default:
		_, err = stdout.Write(data)
	}
	return err
}
