package runner

import (
	"slices"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// Socket returns the path that the daemon serves.
func (d *Daemon) Socket() string { return d.socket.Addr().String() }

// Instance returns an id that is the same for every daemon on this state directory.
func (d *Daemon) Instance() string { return d.store.Instance }

// Ended returns the stretch, for Watch, of the runs that have ended under this daemon.
func (d *Daemon) Ended() (after, last api.Cursor) {
	_ = d.catchUp(d.ctx) // what cannot be saved cannot be watched either
	d.inspect(func() { last = api.Cursor(d.history.Last) })
	return api.Cursor(d.began), last
}

// Occupants returns the runs that hold slots.
func (d *Daemon) Occupants() (occupants []sched.Occupant) {
	d.inspect(func() { occupants = d.core.Occupants() })
	return occupants
}

// Withdraw cancels those of the jobs that wait, and returns them. Unlike a
// cancellation through the socket, it cannot meet a run that has just started.
func (d *Daemon) Withdraw(ids []model.JobID) (withdrawn []model.JobID) {
	d.change(func() { withdrawn = d.withdraw(ids) })
	return withdrawn
}

func (d *Daemon) withdraw(ids []model.JobID) []model.JobID {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id model.JobID) bool {
		job := d.core.Record(id)
		return job == nil || job.Outcome != nil || d.core.Running(id)
	})
	d.core.Cancel(ids, 0, 0)
	return ids
}

func (d *Daemon) withdrawStale(jobs []*model.Job) {
	var stale []model.JobID
	for _, job := range jobs {
		if d.options.Stale != nil && d.options.Stale(job) {
			stale = append(stale, job.ID)
		}
	}
	d.withdraw(stale)
}

func (d *Daemon) listenOrSpare() (*socket, error) {
	if d.options.SpareSocket == "" {
		return listen(d.options.Socket, filelock.Grace)
	}
	// Here a rival is usual, and must not slow the start much.
	s, err := listen(d.options.Socket, filelock.Grace/10)
	if err == nil {
		return s, nil
	}
	d.log.Warn("serving another socket than the usual one", "socket", d.options.SpareSocket, "reason", err.Error())
	return listen(d.options.SpareSocket, filelock.Grace)
}
