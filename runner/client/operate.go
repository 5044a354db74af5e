package client

import (
	"context"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
)

// Status summarises the queue. With ages, it includes each agent's oldest waiting job.
func (c *Client) Status(ctx context.Context, ages bool) (model.Status, error) {
	return ask(ctx, c, api.Status, api.StatusRequest{Ages: ages})
}

// Pause keeps runs in scope from starting, across restarts too.
func (c *Client) Pause(ctx context.Context, scope model.Scope) error {
	return errorOf(ask(ctx, c, api.Pause, scope))
}

// Resume lifts every pause that lies within scope.
func (c *Client) Resume(ctx context.Context, scope model.Scope) error {
	return errorOf(ask(ctx, c, api.Resume, scope))
}

// Drain pauses, and returns once no process is left in scope.
func (c *Client) Drain(ctx context.Context, scope model.Scope) error {
	return stream(ctx, c, api.Drain, forever, func() model.Scope { return scope }, func(api.None) error { return nil })
}

// Reload makes the daemon read its configuration again. A bad one changes nothing.
func (c *Client) Reload(ctx context.Context) (warnings []string, err error) {
	return ask(ctx, c, api.Reload, api.None{})
}
