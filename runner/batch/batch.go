// Package batch submits a stream of job lines to a daemon.
package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
)

// Options say how to read jobs.
type Options struct {
	// Template is what every job starts from.
	Template model.Spec
	// Items makes each NUL-ended item a job: the template, with one more argument.
	Items bool
	// IgnoreHosts drops the host= of job lines.
	IgnoreHosts bool
	// Token, with a line's number, is that line's token.
	Token string
}

// Line is a job line and its answer.
type Line struct {
	Number int
	Spec   model.Spec
	model.Admission
}

// Feed submits the jobs of in as they arrive, and passes the answers to
// answered, in order. A bad line is answered with an Error, and the rest go on.
// At a scheduler=wait line, it waits for the earlier jobs that could match it.
func Feed(ctx context.Context, c *client.Client, in io.Reader, options Options, answered func([]Line) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks := make(chan chunk, 1)
	go func() {
		defer close(chunks)
		(&chunker{options: options, in: in, emit: func(next chunk) bool {
			select {
			case chunks <- next:
			case <-ctx.Done():
			}
			return ctx.Err() == nil
		}}).run()
	}()
	for earlier := (pending{}); ; {
		var next chunk
		var more bool
		select {
		case next, more = <-chunks:
		case <-ctx.Done():
		}
		if !more {
			return ctx.Err()
		}
		if err := submit(ctx, c, next.lines, options.Token); err != nil {
			return fmt.Errorf("from line %d on: %w", next.lines[0].Number, err)
		}
		if err := errors.Join(answered(next.lines), next.err); err != nil {
			return err
		}
		if !options.Items { // among which there can be no barrier
			earlier.add(next.lines)
		}
		if next.barrier != nil {
			if err := c.Wait(ctx, earlier.take(next.barrier), true, func(model.JobID, *model.Outcome) {}); err != nil {
				return err
			}
		}
	}
}

// submit fills in the answers of the lines that have none.
func submit(ctx context.Context, c *client.Client, lines []Line, token string) error {
	var orders []api.Order
	var sent []*Line
	for i := range lines {
		line := &lines[i]
		switch {
		case line.Error != nil:
			continue
		case token != "":
			orders = append(orders, api.Order{Token: api.LineToken(token, line.Number)})
		case orders == nil:
			orders = []api.Order{{Specs: make([]model.Spec, 0, len(lines))}}
		}
		order := &orders[len(orders)-1]
		order.Specs, sent = append(order.Specs, line.Spec), append(sent, line)
	}
	if orders == nil {
		return nil
	}
	answers, err := c.SubmitAll(ctx, orders...)
	for i, answer := range answers {
		sent[i].Admission = answer
	}
	return err
}

// pending holds the jobs that no barrier has waited for, by what they named.
type pending map[model.Scope][]model.JobID

func (p pending) add(lines []Line) {
	for i := range lines {
		if line := &lines[i]; line.Error == nil {
			named := model.Scope{Agent: line.Spec.Agent, Host: line.Spec.Host}
			p[named] = append(p[named], line.ID)
		}
	}
}

// take removes the jobs that name no other agent or host than the barrier does.
func (p pending) take(barrier *agentconf.JobLine) (ids []model.JobID) {
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	for named, jobs := range p {
		if agree(named.Agent, barrier.Agent) && agree(named.Host, barrier.Host) {
			ids = append(ids, jobs...)
			delete(p, named)
		}
	}
	slices.Sort(ids)
	return ids
}

// Run is Feed, and also passes every run to ended, one at a time, until the
// input is over and no job waits or runs. A run's output is for client.RunOutput.
func Run(ctx context.Context, c *client.Client, in io.Reader, options Options, answered func([]Line) error, ended func([]*model.Run) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// One watch lasts as long as the input, and a second until the queue is empty.
	// They overlap, so that no run is pruned between them. Whichever takes the
	// cursor from turn may call ended.
	first, stop := context.WithCancel(ctx)
	defer stop()
	turn, rest := make(chan api.Cursor, 1), make(chan error, 1)
	feedAndFinish := func() error {
		if err := Feed(ctx, c, in, options, answered); err != nil {
			return err
		}
		select {
		case after := <-turn:
			return c.Watch(ctx, &api.WatchRequest{After: &after, Output: true, UntilIdle: true}, func(runs []*model.Run) error {
				stop()
				return ended(runs)
			})
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	request, started := api.WatchRequest{Output: true}, false
	var endedErr error
	err := c.Watch(first, &request, func(runs []*model.Run) error {
		if started {
			select {
			case <-turn:
			case <-first.Done():
				return first.Err()
			}
		} else { // only now can no run be missed
			started = true
			go func() {
				rest <- feedAndFinish()
				stop()
			}()
		}
		if endedErr = ended(runs); endedErr == nil {
			turn <- *request.After
		}
		return endedErr
	})
	if !started || endedErr != nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return <-rest
}
