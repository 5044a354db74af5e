package runner

import (
	"slices"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

// subscription is one caller's interest in some jobs, which also keeps them from
// being pruned. Daemon.mutex guards it.
type subscription struct {
	jobs map[model.JobID]bool
	// changed is prompted when one of the jobs starts or finishes, and that is saved.
	changed chan struct{}
	// finished gathers the outcomes that the subscriber has yet to take.
	finished []api.Finished
}

func newSubscription() *subscription {
	return &subscription{jobs: map[model.JobID]bool{}, changed: make(chan struct{}, 1)}
}

func (d *Daemon) subscribe(s *subscription, id model.JobID) {
	if !s.jobs[id] {
		s.jobs[id] = true
		d.subscribers[id] = append(d.subscribers[id], s)
	}
}

func (d *Daemon) unsubscribe(s *subscription, id model.JobID) {
	delete(s.jobs, id)
	if d.subscribers[id] = slices.DeleteFunc(d.subscribers[id], func(other *subscription) bool { return other == s }); len(d.subscribers[id]) == 0 {
		delete(d.subscribers, id)
	}
}

func (d *Daemon) unsubscribeAll(s *subscription) {
	d.inspect(func() {
		for id := range s.jobs {
			d.unsubscribe(s, id)
		}
	})
}

// publish tells subscribers of a saved batch.
func (d *Daemon) publish(batch *model.Batch) {
	if len(d.subscribers) == 0 {
		return
	}
	for i := range batch.Jobs {
		if job := &batch.Jobs[i]; job.Outcome != nil {
			for _, s := range d.subscribers[job.ID] {
				s.finished = appendFinished(s.finished, job.ID, job.Outcome)
				prompt(s.changed)
			}
		}
	}
	for _, notice := range batch.Notices {
		if notice.Event == model.EventStarted {
			for _, id := range notice.Jobs {
				for _, s := range d.subscribers[id] {
					prompt(s.changed)
				}
			}
		}
	}
}

func appendFinished(news []api.Finished, id model.JobID, outcome *model.Outcome) []api.Finished {
	if last := len(news) - 1; last >= 0 && outcome != nil && news[last].Outcome != nil && news[last].Outcome.Record == outcome.Record {
		news[last].Jobs = append(news[last].Jobs, id)
		return news
	}
	return append(news, api.Finished{Jobs: []model.JobID{id}, Outcome: outcome})
}

// waitChunk is how many jobs a waiter looks up before it lets others have a turn.
const waitChunk = 1000

func (d *Daemon) wait(c *call, request api.WaitRequest) (news []api.Finished, err error) {
	s := newSubscription()
	defer d.unsubscribeAll(s)
	for todo := request.Jobs; ; {
		some := todo[:min(len(todo), waitChunk)]
		todo, news = todo[len(some):], nil
		var stored []model.JobID
		var awaited int
		d.inspect(func() {
			for _, id := range some {
				if d.subscribe(s, id); !d.core.Knows(id) {
					stored = append(stored, id)
				}
			}
			news, s.finished = s.finished, nil
		})
		past, err := d.store.Jobs(stored...)
		if err != nil {
			return nil, err
		}
		for _, id := range stored {
			if job := past[id]; job == nil {
				news = appendFinished(news, id, nil)
			} else if job.Outcome != nil { // or it has just been retried
				news = appendFinished(news, id, job.Outcome)
			}
		}
		d.inspect(func() {
			for _, finished := range news {
				for _, id := range finished.Jobs {
					d.unsubscribe(s, id)
				}
				if request.Chain && finished.Outcome != nil {
					for _, id := range finished.Outcome.Triggered {
						d.subscribe(s, id) // before its turn, or it might be pruned
						todo = append(todo, id)
					}
				}
			}
			awaited = len(s.jobs) + len(todo)
		})
		if awaited == 0 {
			return news, nil
		}
		if len(news) > 0 {
			if err := partial(c, api.Wait, news); err != nil {
				return nil, err
			}
		}
		if len(todo) == 0 {
			select {
			case <-s.changed:
			case <-c.Done():
				return nil, c.Err()
			}
		}
	}
}

// keepFor keeps a waiter's jobs until the client hangs up.
func (d *Daemon) keepFor(c *call, waiter model.Waiter) (api.None, error) {
	if waiter == 0 {
		return api.None{}, model.Invalid.Errorf("the waiter has no number")
	}
	d.inspect(func() { d.attending[waiter]++ })
	defer d.inspect(func() {
		if d.attending[waiter]--; d.attending[waiter] == 0 {
			delete(d.attending, waiter)
		}
	})
	if err := partial(c, api.Attend, api.None{}); err != nil {
		return api.None{}, err
	}
	<-c.Done()
	return api.None{}, c.Err()
}

// awaited reports whether a client is to be told of a job.
func (d *Daemon) awaited(job *model.Job) bool {
	return len(d.subscribers[job.ID]) > 0 || d.attending[job.Waiter] > 0
}

func (d *Daemon) watch(c *call, request api.WatchRequest) (last api.WatchReply, err error) {
	var seen store.Seq
	d.inspect(func() {
		if seen = d.history.Last; request.After != nil {
			seen = store.Seq(*request.After)
		}
		if request.Output {
			d.watchers[&seen] = true
		}
	})
	defer d.inspect(func() { delete(d.watchers, &seen) })
	last.Cursor = api.Cursor(seen)
	if err := partial(c, api.Watch, last); err != nil {
		return last, err
	}
	send := partial[api.WatchRequest, api.WatchReply]
	if request.Output { // the client has yet to fetch what a reply names
		send = confirmed
	}
	err = d.afterCommits(c, func() (idle bool, err error) {
		d.inspect(func() { idle = request.UntilIdle && d.core.Unfinished() == 0 && d.core.Epoch() <= d.saved })
		for {
			runs, next, err := d.store.EndedAfter(store.Seq(last.Cursor))
			if err != nil || len(runs) == 0 {
				return idle, err
			}
			for _, run := range runs {
				if !request.Output {
					run.Output.Inline = nil
				}
			}
			if err := send(c, api.Watch, api.WatchReply{Runs: runs, Cursor: api.Cursor(next)}); err != nil {
				return false, err
			}
			d.inspect(func() { seen, last.Cursor = next, api.Cursor(next) })
		}
	})
	return last, err
}
