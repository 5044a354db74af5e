package pgqueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
)

const (
	maxClaimed = 512 // in one statement
	// maxLosses is how often a row whose run vanished goes back to the queue.
	maxLosses = 3
)

// claim is a row of ours, from its claim until that is ended in the database.
type claim struct {
	row
	taken    time.Time // by our own clock
	host     string    // whose slots it counts against
	progress progress
	jobs     map[model.JobID]bool // unfinished
	held     map[string]int       // those jobs, counted by the host that they ask for
	fan      fanOut

	items, failures int64
	worked          time.Duration
	failure         string // the first
	// restart says why some of its work was left undone, if any was.
	restart string
	// cancelled is the restart for a job that turns out cancelled, where that was
	// a scheduler's doing and not a user's.
	cancelled string
	verdict   *verdict  // nil until it is over
	refused   time.Time // when the database last refused the verdict
}

func (c *claim) candidate() candidate { return candidate{c.kind, c.ID, c.priority} }

// job is a claim's job: the row itself, or one item of its query.
type job struct {
	claim *claim
	item  item
}

// A job names its claim, so that the next scheduler on the state directory knows it.
const (
	rowKey   = "jq_pk"
	sinceKey = "jq_starttime"
	queryKey = "jq_query" // only on an item
)

// FromRow reports whether a job works for a claim. Such a job must not start
// under another scheduler, which does not hold that. A retry is its user's.
func FromRow(job *model.Job) bool {
	return job.Context != nil && job.Context.Meta[rowKey] != "" && !job.Retried
}

func (c *claim) spec(it item) model.Spec {
	meta := map[string]string{rowKey: strconv.FormatInt(int64(c.ID), 10), sinceKey: c.Since.UTC().Format(time.RFC3339Nano)}
	if c.fansOut {
		meta[queryKey] = "yes"
	}
	spec := model.Spec{
		Agent: c.agent, Host: it.host, Priority: c.priority, Urgent: c.priority >= urgentPriority,
		Alone: true, Context: &model.Context{Meta: meta},
	}
	if it.line != "" {
		spec.Args = []string{it.line}
	}
	return spec
}

// claimRows claims the best rows that there is room for, and reports whether to go on at once.
func (q *Queue) claimRows() (again bool, err error) {
	if q.ready.age(); len(q.ready.lists) == 0 || time.Now().Before(q.holdOff) {
		return false, nil
	}
	status, err := q.client.Status(q.calls, false)
	if err != nil {
		return false, err
	}
	r, hosts := q.room(status, func(*claim) bool { return false }), map[rowID]string{}
	q.ready.take(func(c candidate) bool {
		host, fits := r.find(c.kind, c.priority, time.Since(q.ready.since[c.kind]) > rivalsTurn)
		if fits = (fits && status.Trouble == "" || q.isCommand(c.kind)) && len(hosts) < maxClaimed; fits {
			hosts[c.id] = host
			r.add(c.kind, host, moving, q.paces.cost(c.agent))
		}
		return fits
	})
	if len(hosts) == 0 {
		return false, nil
	}
	rows, err := query(q.session, readRow, claimSQL, q.owner, slices.Collect(maps.Keys(hosts)))
	if len(rows) < len(hosts) {
		q.ready.stale = true // a rival is ahead of our lists
	}
	claims := q.begin(rows)
	for _, c := range claims {
		c.host = hosts[c.ID]
	}
	return len(rows) < len(hosts) || len(hosts) == maxClaimed || slices.ContainsFunc(claims, (*claim).over), err
}

func (c *claim) over() bool { return c.verdict != nil }

// begin sets claimed rows going.
func (q *Queue) begin(rows []row) (claims []*claim) {
	for _, r := range rows {
		claims = append(claims, q.newClaim(r))
	}
	slices.SortFunc(claims, func(a, b *claim) int { return a.candidate().compare(b.candidate()) })
	var plain []job
	for _, c := range claims {
		q.log.Debug("claimed", "jq_pk", c.ID, "agent", c.agent, "priority", c.priority)
		switch {
		case q.isCommand(c.kind):
			q.obey(c)
		case c.fansOut:
			q.startQuery(c)
		default:
			plain = append(plain, job{c, item{line: c.args}})
		}
	}
	q.submit(plain)
	return claims
}

func (q *Queue) newClaim(r row) *claim {
	if old := q.claims[r.ID]; old != nil {
		q.disown(old)
	}
	c := &claim{row: r, taken: time.Now(), jobs: map[model.JobID]bool{}, held: map[string]int{}}
	q.claims[r.ID] = c
	return c
}

// submit hands jobs to the daemon. A plain row's token is its claim, so after a
// restart the daemon answers with the job that it already has.
func (q *Queue) submit(jobs []job) {
	for rest := jobs; len(rest) > 0; {
		var orders []api.Order
		n := 0
		for size := 0; n < len(rest) && size < api.MaxRequest/2; n++ {
			c := rest[n].claim
			if !c.fansOut {
				orders = append(orders, api.Order{Token: fmt.Sprint("jobqueue ", c.Since.UnixMicro(), " ", c.ID)})
			} else if n == 0 || c != rest[n-1].claim {
				orders = append(orders, api.Order{})
			}
			order, spec := &orders[len(orders)-1], c.spec(rest[n].item)
			order.Specs, size = append(order.Specs, spec), size+spec.Size()+256
		}
		answers, err := q.client.SubmitAll(q.calls, orders...)
		if err != nil {
			answers = slices.Repeat([]model.Admission{{Error: model.Unavailable.Wrap(err)}}, n)
		}
		for i, answer := range answers {
			q.answered(rest[i], answer)
		}
		rest = rest[n:]
	}
	for _, j := range jobs {
		q.settle(j.claim)
	}
}

func (q *Queue) answered(j job, answer model.Admission) {
	c, refusal := j.claim, answer.Error
	switch {
	case refusal == nil:
		q.jobs[answer.ID], c.jobs[answer.ID] = j, true
		c.held[j.item.host]++
	case refusal.Code == model.QueueFull, refusal.Code == model.Unavailable:
		q.holdOff = time.Now().Add(tick)
		q.undone(j, refusal.Message)
	case q.daemon.Config().Agent(c.agent) == nil:
		c.restart = cmp.Or(c.restart, refusal.Message)
	default:
		c.fail(refusal.Message)
	}
}

// undone keeps an item for later, and sends a plain row back to the queue.
func (q *Queue) undone(j job, why string) {
	if j.claim.fansOut && j.claim.fan.todo != nil {
		j.claim.fan.add(j.item)
	} else {
		j.claim.restart = cmp.Or(j.claim.restart, why)
	}
}

func (c *claim) fail(why string) {
	c.failures++
	c.failure = cmp.Or(c.failure, why)
}

func (q *Queue) forgetJob(id model.JobID) (j job, known bool) {
	if j, known = q.jobs[id]; known {
		delete(q.jobs, id)
		delete(j.claim.jobs, id)
		j.claim.held[j.item.host]--
	}
	return j, known
}

func (q *Queue) jobEnded(id model.JobID, result coalesce.Result, started, ended model.Time, usage model.Usage) {
	j, known := q.forgetJob(id)
	if !known {
		return
	}
	c := j.claim
	if started != 0 {
		took := max(ended.Sub(started), 0)
		c.worked += took
		q.paces.observe(c.agent, took)
	}
	switch {
	case result.Success():
		c.items += cmp.Or(max(usage.Items, 0), 1)
	case result.Kind == coalesce.Cancelled && c.cancelled != "":
		c.restart = cmp.Or(c.restart, c.cancelled)
	case result.Kind == coalesce.Lost && q.losses[c.ID] < maxLosses:
		q.losses[c.ID]++
		q.undone(j, "its run "+result.String())
	default:
		c.fail(fmt.Sprintf("job %d %s", id, result))
	}
	q.settle(c)
}

// collect ends the jobs that have finished, without waiting for their events.
func (q *Queue) collect(ids []model.JobID) error {
	views, err := q.client.ShowAll(q.calls, ids...)
	for _, view := range views {
		if outcome := view.Job.Outcome; outcome != nil {
			q.jobEnded(view.Job.ID, outcome.Result, view.Started, outcome.At, view.Usage)
		}
	}
	return err
}

func jobsOf(claims ...*claim) (ids []model.JobID) {
	for _, c := range claims {
		ids = slices.AppendSeq(ids, maps.Keys(c.jobs))
	}
	slices.Sort(ids)
	return ids
}
