package pgqueue

import (
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
)

// absenceLimit is how long an owner must be seen without its lock to count as
// dead. A restart of the database takes every lock, and the living need a moment
// to come back for theirs.
const absenceLimit = 4 * time.Second

const restarted = "its scheduler was restarted"

func (q *Queue) keepHouse() error {
	if err := q.reconcile(); err != nil {
		return err
	}
	if q.options.Reset {
		if err := q.stop(q.allClaims(), "the queue was reset"); err != nil {
			return err
		}
		if q.session == nil {
			return errors.New("the connection broke during the reset")
		}
	}
	if err := q.releaseAbsent(); err != nil {
		return err
	}
	q.options.Reset = false
	return q.review()
}

// adopt takes on the unfinished jobs of the last scheduler on this state
// directory. Whether their claims still stand is for reconcile to find out.
func (q *Queue) adopt() error {
	views, err := q.client.List(q.calls, model.Filter{States: []model.State{model.Waiting, model.Running}})
	for _, view := range views {
		if !FromRow(&view.Job) {
			continue
		}
		meta := view.Job.Context.Meta
		id, idErr := strconv.ParseInt(meta[rowKey], 10, 64)
		since, sinceErr := time.Parse(time.RFC3339Nano, meta[sinceKey])
		if idErr != nil || sinceErr != nil {
			continue
		}
		c := q.claims[rowID(id)]
		if c == nil {
			c = q.newClaim(row{stamp: stamp{rowID(id), since}, kind: kind{view.Job.Agent, meta[queryKey] != ""}, priority: view.Job.Priority})
			if c.host = view.RunsOn; c.fansOut {
				c.restart = restarted // the rest of its items went with that scheduler
			}
		}
		q.answered(job{claim: c}, model.Admission{ID: view.Job.ID})
	}
	return err
}

// reconcile makes the claims in memory those that the database has for us.
func (q *Queue) reconcile() error {
	owned, err := query(q.session, pgx.RowToStructByPos[stamp], ownedSQL, q.owner)
	if err != nil {
		return err
	}
	var unknown []rowID
	standing := map[rowID]bool{}
	for _, s := range owned {
		if c := q.claims[s.ID]; c != nil && c.Since.Equal(s.Since) {
			standing[s.ID] = true
		} else {
			unknown = append(unknown, s.ID)
		}
	}
	for id, c := range q.claims {
		if !standing[id] {
			q.disown(c)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	// These were claimed before a restart, or by a statement whose answer was lost.
	rows, err := query(q.session, readRow, loadSQL, q.owner, unknown)
	claims := q.begin(rows)
	for _, c := range claims {
		c.cancelled = restarted
	}
	err = errors.Join(err, q.collect(jobsOf(claims...)))
	for _, c := range claims {
		c.cancelled = ""
	}
	return err
}

// disown drops a claim that the database no longer has, and stops its work.
func (q *Queue) disown(c *claim) {
	delete(q.claims, c.ID)
	c.fan.abandon()
	ids := jobsOf(c)
	if len(ids) == 0 {
		return
	}
	q.log.Warn("a row is no longer ours; cancelling its work", "jq_pk", c.ID)
	for _, id := range ids {
		q.forgetJob(id)
	}
	if _, err := q.client.Cancel(q.calls, ids, 0, 0); err != nil {
		q.log.Error("cannot cancel", "jq_pk", c.ID, "error", err)
	}
}

// releaseAbsent returns the rows of dead schedulers to the queue. Only a reset
// touches claims of another make, which never had a lock.
func (q *Queue) releaseAbsent() error {
	owners, err := query(q.session, pgx.RowTo[string], absentSQL, q.owner)
	before := q.session.absent
	q.session.absent = map[string]time.Time{}
	for _, owner := range owners {
		since, why := cmp.Or(before[owner], time.Now()), "its scheduler died"
		q.session.absent[owner] = since
		switch locks := strings.HasPrefix(owner, ownerPrefix); {
		case !locks && q.options.Reset:
			why = "the queue was reset"
		case !locks || time.Since(since) < absenceLimit:
			continue
		}
		released, err := query(q.session, pgx.RowTo[rowID], releaseSQL, owner, verdict{requeued, why}.text())
		if err != nil {
			return err
		}
		if len(released) > 0 {
			q.ready.stale = true
			q.log.Warn("returned rows to the queue", "rows", len(released), "jq_schedinfo", owner, "reason", why)
		}
	}
	return err
}

// withdraw takes back the jobs of these claims that have not started.
func (q *Queue) withdraw(claims []*claim, why string) {
	for _, id := range q.daemon.Withdraw(jobsOf(claims...)) {
		j, _ := q.forgetJob(id)
		q.undone(j, why)
		q.settle(j.claim)
	}
}

// cutShort gives up a claim's query, and the items that the daemon does not have.
func (q *Queue) cutShort(c *claim, why string) {
	if c.fan.unfinished() {
		c.restart = why
	}
	c.fan.abandon()
	q.settle(c)
}

// stop ends the work of these claims, and returns once its processes are gone.
func (q *Queue) stop(claims []*claim, why string) error {
	for _, c := range claims {
		c.cancelled = why
		q.cutShort(c, why)
	}
	ids := jobsOf(claims...)
	if _, err := q.client.Cancel(q.calls, ids, 0, 0); err != nil {
		return err
	}
	gone := make(chan error, 1)
	go func() { gone <- q.awaitRuns(ids) }()
	for {
		select {
		case err := <-gone:
			if err != nil {
				return err
			}
			return q.collect(ids)
		case <-time.After(retryPause):
			q.note(q.keepLock())
		}
	}
}

// keepLock keeps rivals from our rows while no other SQL is sent: the server ends a silent session.
func (q *Queue) keepLock() error {
	if q.session == nil {
		return q.connect()
	}
	_, err := query(q.session, pgx.RowTo[bool], `SELECT true`)
	return err
}

func (q *Queue) awaitRuns(ids []model.JobID) error {
	for _, id := range ids {
		_, err := q.client.Logs(q.calls, &api.LogsRequest{Job: id, Follow: true}, io.Discard, io.Discard)
		if err != nil && model.Unavailable.Wrap(err).Code != model.NotFound {
			return err
		}
	}
	return nil
}
