package client

import (
	"context"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
)

// Load measures the processes of a job's live run. The reply is at most half a
// second old, and is zero for a job that has none.
func (c *Client) Load(ctx context.Context, job model.JobID) (api.LoadReply, error) {
	return ask(ctx, c, api.Load, job)
}
