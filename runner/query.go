package runner

import (
	"cmp"
	"maps"
	"slices"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
)

func (d *Daemon) show(c *call, ids []model.JobID) (views []model.JobView, err error) {
	for some := range slices.Chunk(ids, api.MaxListed) {
		stored, err := d.store.Jobs(some...)
		if err != nil {
			return nil, err
		}
		more, err := d.describe(c, some, stored)
		if views = append(views, more...); err != nil {
			return nil, err
		}
	}
	return views, nil
}

func (d *Daemon) list(c *call, filter model.Filter) ([]model.JobView, error) {
	filter.Limit = min(max(filter.Limit, 1), api.MaxListed)
	// An older answer is better than none.
	_ = d.catchUp(c)
	var running map[model.JobID]bool
	if slices.Contains(filter.States, model.Waiting) != slices.Contains(filter.States, model.Running) {
		d.inspect(func() { running = d.core.RunningJobs() })
	}
	jobs, err := d.store.List(filter, running)
	if err != nil {
		return nil, err
	}
	ids, stored := make([]model.JobID, len(jobs)), make(map[model.JobID]*model.Job, len(jobs))
	for i, job := range jobs {
		ids[i], stored[job.ID] = job.ID, job
	}
	return d.describe(c, ids, stored)
}

// describe adds what the core and the runs say to jobs that were read from the store.
func (d *Daemon) describe(c *call, ids []model.JobID, stored map[model.JobID]*model.Job) (views []model.JobView, err error) {
	d.inspect(func() {
		var finishedSince []model.JobID
		for id, job := range stored {
			if job.Outcome == nil {
				finishedSince = append(finishedSince, id)
			}
		}
		var newer map[model.JobID]*model.Job
		newer, err = d.past(finishedSince)
		maps.Copy(stored, newer)
		for _, id := range ids {
			if view, known := d.core.Job(id); known {
				views = append(views, view)
			} else if job := stored[id]; job != nil && job.Outcome != nil {
				views = append(views, model.JobView{Job: *job, State: job.Outcome.State()})
			}
		}
	})
	runs := map[model.RunID]*model.Run{0: nil}
	for i := 0; i < len(views) && err == nil; i++ {
		view := &views[i]
		if view.Job.Outcome == nil {
			continue
		}
		run, fetched := runs[view.Job.Run]
		if !fetched && view.Job.Run == view.Job.Outcome.Record {
			run, _ = d.endedRun(c, view.Job.Run) // the job is worth showing without it
		} else if !fetched {
			run, err = d.store.Run(view.Job.Run)
		}
		if runs[view.Job.Run] = run; run != nil {
			view.CohortSize, view.Unit, view.RunsOn, view.Started = len(run.Jobs), run.Unit, run.Host, run.Started
			view.Usage, view.OutputSize, view.Truncated = run.Usage, run.Output.Size, run.Output.Truncated
		}
	}
	return views, err
}

// endedRun returns a run's record, even if it has only just ended, or nil.
func (d *Daemon) endedRun(c *call, id model.RunID) (*model.Run, error) {
	if run, err := d.store.Run(id); run != nil || err != nil {
		return run, err
	}
	if err := d.catchUp(c); err != nil {
		return nil, err
	}
	return d.store.Run(id)
}

func (d *Daemon) run(c *call, id model.RunID) (*model.Run, error) {
	run, err := d.endedRun(c, id)
	if run != nil {
		run.Output.Inline = nil
	}
	return run, err
}

func (d *Daemon) status(_ *call, request api.StatusRequest) (status model.Status, err error) {
	trouble := d.diskRefusal()
	d.inspect(func() { status, trouble = d.core.Status(request.Ages), cmp.Or(d.trouble, trouble) })
	if status.Launcher = d.launcher.Kind().String(); trouble != nil {
		status.Trouble = trouble.Message
	}
	return status, nil
}
