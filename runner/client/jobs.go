package client

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
)

// Submit queues one job, and returns once it is on disk. Submitting with the
// same token again returns the same job; the token may be empty.
func (c *Client) Submit(ctx context.Context, spec model.Spec, token string) (model.Admission, error) {
	admissions, err := c.SubmitAll(ctx, api.Order{Token: token, Specs: []model.Spec{spec}})
	switch {
	case err != nil:
		return model.Admission{}, err
	case admissions[0].Error != nil:
		return model.Admission{}, admissions[0].Error
	}
	return admissions[0], nil
}

// SubmitAll queues jobs in one commit, and returns an answer for each, in order.
// Together they must stay under api.MaxRequest.
func (c *Client) SubmitAll(ctx context.Context, orders ...api.Order) ([]model.Admission, error) {
	orders = slices.Clone(orders)
	for i := range orders {
		if orders[i].Token == "" {
			orders[i].Token = newToken()
		}
	}
	return ask(ctx, c, api.Submit, orders)
}

// newToken makes a resend safe. It starts with the time, so that the store
// keeps tokens in the order that it gets them.
func newToken() string {
	token := binary.BigEndian.AppendUint64(nil, uint64(model.Now()))
	return "~" + hex.EncodeToString(binary.BigEndian.AppendUint64(token, rand.Uint64()))
}

// Cancel withdraws jobs, and answers for each. A run that is left without
// members gets signal, and SIGKILL after grace; zero values mean SIGTERM and the
// agent's own grace.
func (c *Client) Cancel(ctx context.Context, jobs []model.JobID, signal syscall.Signal, grace time.Duration) ([]model.Admission, error) {
	return ask(ctx, c, api.Cancel, api.CancelRequest{Jobs: jobs, Signal: signal, Grace: grace})
}

// Retry queues failed or cancelled jobs again, under their own ids, and answers for each.
func (c *Client) Retry(ctx context.Context, jobs []model.JobID) (admissions []model.Admission, err error) {
	for some := range slices.Chunk(jobs, api.MaxListed) {
		more, err := ask(ctx, c, api.Retry, some)
		if admissions = append(admissions, more...); err != nil {
			return admissions, err
		}
	}
	return admissions, nil
}

// Release lets jobs that were submitted with Hold be pruned.
func (c *Client) Release(ctx context.Context, jobs ...model.JobID) error {
	return errorOf(ask(ctx, c, api.Release, jobs))
}

// Signal signals the command of a running job that is its run's only member.
func (c *Client) Signal(ctx context.Context, job model.JobID, signal syscall.Signal) error {
	return errorOf(ask(ctx, c, api.Signal, api.SignalRequest{Job: job, Signal: signal}))
}

// Show describes a job.
func (c *Client) Show(ctx context.Context, job model.JobID) (model.JobView, error) {
	views, err := c.ShowAll(ctx, job)
	if err == nil && len(views) == 0 {
		err = model.NoSuchJob(job)
	}
	if err != nil {
		return model.JobView{}, err
	}
	return views[0], nil
}

// ShowAll describes those of the jobs that exist.
func (c *Client) ShowAll(ctx context.Context, jobs ...model.JobID) ([]model.JobView, error) {
	return ask(ctx, c, api.Show, jobs)
}

// List returns the newest jobs that match, newest first. A Limit of 0 means all.
func (c *Client) List(ctx context.Context, filter model.Filter) (views []model.JobView, err error) {
	if filter.Limit < 0 {
		return nil, errors.New("the limit is negative")
	}
	for limit := filter.Limit; limit == 0 || len(views) < limit; filter.Before = views[len(views)-1].Job.ID {
		if filter.Limit = api.MaxListed; limit > 0 {
			filter.Limit = min(limit-len(views), api.MaxListed)
		}
		page, err := ask(ctx, c, api.List, filter)
		if views = append(views, page...); err != nil || len(page) < filter.Limit {
			return views, err
		}
	}
	return views, nil
}

// Find is List for the ids alone, oldest first.
func (c *Client) Find(ctx context.Context, filter model.Filter) ([]model.JobID, error) {
	views, err := c.List(ctx, filter)
	ids := make([]model.JobID, len(views))
	for i := range views {
		ids[len(ids)-1-i] = views[i].Job.ID
	}
	return ids, err
}

// Run returns the record of a run that has ended, without its output, or nil.
func (c *Client) Run(ctx context.Context, run model.RunID) (*model.Run, error) {
	return ask(ctx, c, api.Run, run)
}

func errorOf(_ api.None, err error) error { return err }
