package runner

import (
	"slices"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// operate is durably, for an event that adds no job and may be refused.
func (d *Daemon) operate(c *call, event func() error) (err error) {
	saveErr := d.durably(c, func() []model.JobID {
		err = event()
		return nil
	})
	if err != nil {
		return err
	}
	return saveErr
}

// refusal keeps a nil *model.Error from becoming an error.
func refusal(err *model.Error) error {
	if err == nil {
		return nil
	}
	return err
}

// lookUp returns a job from the core, or else from past.
func (d *Daemon) lookUp(id model.JobID, past sched.History) *model.Job {
	if job := d.core.Record(id); job != nil {
		return job
	}
	return past[id]
}

func (d *Daemon) cancelJobs(c *call, request api.CancelRequest) (answers []model.Admission, err error) {
	err = d.operate(c, func() error {
		past, err := d.past(request.Jobs)
		if err != nil {
			return err
		}
		for _, id := range request.Jobs {
			answer := model.Admission{ID: id}
			// To cancel twice is no error, since the first reply may have been lost.
			if job := d.lookUp(id, past); job == nil {
				answer.Error = model.NoSuchJob(id)
			} else if job.Outcome != nil && job.Outcome.State() != model.Cancelled {
				answer.Error = model.Invalid.Errorf("job %d has finished: it %s", id, job.Outcome.Result)
			}
			answers = append(answers, answer)
		}
		d.core.Cancel(request.Jobs, request.Signal, request.Grace)
		return nil
	})
	return answers, err
}

func (d *Daemon) retry(c *call, ids []model.JobID) (answers []model.Admission, err error) {
	err = d.operate(c, func() error {
		for _, id := range ids {
			past, err := d.past([]model.JobID{id})
			if job := d.lookUp(id, past); err == nil && job != nil && len(job.After) > 0 {
				past, err = d.past(append(slices.Clip(job.After), id))
			}
			if err != nil {
				return err
			}
			answers = append(answers, d.core.Retry(id, past))
		}
		return nil
	})
	return answers, err
}

func (d *Daemon) releaseJobs(c *call, ids []model.JobID) (api.None, error) {
	return api.None{}, d.operate(c, func() error {
		past, err := d.past(ids)
		for _, id := range ids {
			d.core.Release(id, past)
		}
		return err
	})
}

func (d *Daemon) signal(c *call, request api.SignalRequest) (api.None, error) {
	// A run's launch follows its save.
	if err := d.catchUp(c); err != nil {
		return api.None{}, err
	}
	return api.None{}, d.operate(c, func() error {
		if !d.core.Running(request.Job) {
			return model.Invalid.Errorf("job %d is not running", request.Job)
		}
		live, _ := d.core.LiveRun(d.core.Record(request.Job))
		switch u := d.units[live.Unit]; {
		case live.Members > 1:
			return model.Invalid.Errorf("job %d shares its run with %d more, so it cannot be signalled", request.Job, live.Members-1)
		case u == nil:
			return model.Unavailable.Errorf("job %d is only just starting", request.Job)
		default:
			d.core.Linger(live.Unit) // or the signal might meet the next run
			u.send(ledger.Control{Op: ledger.OpSignal, Signal: request.Signal})
			return nil
		}
	})
}

func (d *Daemon) pause(c *call, scope model.Scope) (api.None, error) {
	return api.None{}, d.operate(c, func() error { return refusal(d.core.Pause(scope)) })
}

func (d *Daemon) resume(c *call, scope model.Scope) (api.None, error) {
	return api.None{}, d.operate(c, func() error { return refusal(d.core.Resume(scope)) })
}

func (d *Daemon) drain(c *call, scope model.Scope) (api.None, error) {
	if _, err := d.pause(c, scope); err != nil {
		return api.None{}, err
	}
	err := d.afterCommits(c, func() (drained bool, err error) {
		d.change(func() {
			d.core.RetireWarm(scope)
			drained = !d.core.Busy(scope)
		})
		return drained, nil
	})
	if err != nil {
		return api.None{}, err
	}
	return api.None{}, d.catchUp(c)
}

// Reload reads the configuration again. A bad one changes nothing.
func (d *Daemon) Reload() (warnings []string, err error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	config, warnings, err := d.loadConfig()
	if err != nil {
		d.log.Error("the configuration is unchanged", "error", err)
		return nil, model.Invalid.Wrap(err)
	}
	d.change(func() {
		d.config = config
		d.core.Reload(config)
		prompt(d.pending) // for the pruner, whose limits may have changed
	})
	d.log.Info("reloaded", "agents", len(config.Agents))
	return warnings, nil
}
