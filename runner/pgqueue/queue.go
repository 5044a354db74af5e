// Package pgqueue runs the rows of a PostgreSQL job queue on a daemon, and writes
// their results back.
//
// One goroutine owns the claims and the connection. It claims a row, submits it as
// a job, and ends the claim when the job ends. The database is the authority on
// who owns a row: every tick, and after every reconnection, the claims in memory
// are made to agree with it.
package pgqueue

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
)

const (
	tick = time.Second
	// retryPause must be well under absenceLimit, or a scheduler would lose its
	// rows whenever the database restarts.
	retryPause = 250 * time.Millisecond
)

// Options say which queue to serve, and how.
type Options struct {
	Database Database
	// IgnoreHosts runs the items of a query on any host.
	IgnoreHosts bool
	// Reset first returns to the queue every unfinished row but those of other live schedulers.
	Reset bool
	Log   hclog.Logger
}

// Queue feeds one daemon, whose Options.Stale must be FromRow.
type Queue struct {
	options Options
	log     hclog.Logger
	daemon  *runner.Daemon
	client  *client.Client
	owner   string // our jq_schedinfo
	// calls outlives Run's context, since stopping needs the daemon too.
	calls context.Context
	// events come from other goroutines, to be run by Run's.
	events chan func()
	drain  chan struct{}
	// Drain makes Run claim no more rows, and return once those that have started are written back.
	Drain func()

	session  *session // nil while the database is out of reach
	trouble  string   // the last error that was logged
	nextTick time.Time
	// holdOff is when to claim again, after the daemon has turned a row away.
	holdOff          time.Time
	draining, halted bool

	config *agentconf.Config
	types  []string // the values of jq_type that can run here
	ready  readyRows
	paces  paces
	claims map[rowID]*claim
	jobs   map[model.JobID]job
	losses map[rowID]int
}

// New returns a queue that does nothing until Run.
func New(daemon *runner.Daemon, options Options) *Queue {
	hostname, _ := os.Hostname() // only for people to read
	q := &Queue{
		options: options, log: options.Log, daemon: daemon, client: client.New(daemon.Socket()),
		owner: ownerPrefix + hostname + " " + daemon.Instance(), events: make(chan func(), 64), drain: make(chan struct{}),
		paces: paces{}, claims: map[rowID]*claim{}, jobs: map[model.JobID]job{}, losses: map[rowID]int{},
	}
	q.ready.lists, q.ready.since = map[kind][]candidate{}, map[kind]time.Time{}
	q.Drain = sync.OnceFunc(func() { close(q.drain) })
	return q
}

// Run serves the queue until it is drained or a row says to shut down. When ctx
// ends, it stops the runs of its rows and returns them to the queue, since other
// schedulers would soon run them a second time.
func (q *Queue) Run(ctx context.Context) error {
	var cancel context.CancelFunc
	q.calls, cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer q.disconnect()
	broken, err := q.watch()
	if err == nil {
		err = q.adopt()
	}
	if err != nil {
		return err
	}
	for !q.halted && ctx.Err() == nil {
		until, err := q.step()
		if q.draining && len(q.claims) == 0 {
			return nil
		}
		if err == nil {
			err = q.await(ctx, until)
		}
		if q.note(err); err != nil {
			_ = q.await(ctx, time.Now().Add(retryPause)) // the next step meets any error again
		}
		select {
		case err := <-broken:
			return err
		default:
		}
	}
	return q.halt()
}

// watch turns every run that ends from now on into an event.
func (q *Queue) watch() (broken <-chan error, err error) {
	errs, watching := make(chan error, 1), make(chan struct{})
	started := sync.OnceFunc(func() { close(watching) })
	go func() {
		errs <- q.client.Watch(q.calls, &api.WatchRequest{Output: true}, func(runs []*model.Run) error {
			started()
			q.post(func() {
				for _, run := range runs {
					if len(run.Jobs) > run.Requeued {
						for _, id := range run.Jobs {
							q.jobEnded(id, run.Result, run.Started, run.Ended, run.Usage)
						}
					}
				}
			})
			return nil
		})
	}()
	select {
	case <-watching:
		return errs, nil
	case err := <-errs:
		return nil, err
	}
}

func (q *Queue) post(event func()) {
	select {
	case q.events <- event:
	case <-q.calls.Done():
	}
}

// step does all that can be done now, and returns when to look again.
func (q *Queue) step() (until time.Time, err error) {
	if config := q.daemon.Config(); config != q.config {
		q.config, q.types, q.ready.stale = config, []string{commandType}, true
		for _, agent := range config.Agents {
			q.types = append(q.types, agent.Name)
		}
	}
	if q.session == nil {
		if err := q.connect(); err != nil {
			return until, err
		}
	}
	if !time.Now().Before(q.nextTick) {
		if err := q.keepHouse(); err != nil {
			return until, err
		}
		q.nextTick = time.Now().Add(tick)
	}
	q.feedFanOuts()
	if err := q.writeBack(); err != nil || q.draining {
		return q.nextTick, err
	}
	if err := q.ready.follow(q.session, q.types); err != nil {
		return until, err
	}
	if added, err := q.ready.glance(q.session, q.types); err != nil {
		return until, err
	} else if added {
		if _, err := q.claimRows(); err != nil {
			return until, err
		}
	}
	if !time.Now().Before(q.ready.due()) {
		if err := q.ready.scan(q.session, q.types); err != nil {
			return until, err
		}
	}
	again, err := q.claimRows()
	if again {
		return time.Now(), err
	}
	return slices.MinFunc([]time.Time{q.nextTick, q.ready.wake()}, time.Time.Compare), err
}

func (q *Queue) connect() (err error) {
	if q.session, err = openSession(q.options.Database, q.owner, q.ready.notify); err == nil {
		q.nextTick, q.ready.stale = time.Time{}, true
		q.log.Info("connected to the database", "as", q.owner)
	}
	return err
}

func (q *Queue) disconnect() {
	if q.session != nil {
		q.session.close()
		q.session = nil
	}
}

// note logs an error once, and deals with a connection that it has closed.
func (q *Queue) note(err error) {
	if err == nil {
		q.trouble = ""
		return
	}
	if err.Error() != q.trouble {
		q.trouble = err.Error()
		q.log.Warn("waiting for the database", "error", err)
	}
	if q.session != nil && q.session.conn.IsClosed() {
		q.disconnect()
		// Without the lock, a rival may be given our rows, so no more of them start.
		q.withdraw(q.allClaims(), "its scheduler lost the database")
	}
}

// await returns after an event or a notification, or at until.
func (q *Queue) await(ctx context.Context, until time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	heard := make(chan error, 1)
	if s := q.session; s == nil {
		heard <- nil
	} else {
		go func() {
			heard <- s.listen(ctx)
			cancel()
		}()
	}
	drain, event := q.drain, func() {}
	if q.draining {
		drain = nil
	}
	select {
	case event = <-q.events:
	case <-drain:
		event = q.beginDraining
	case <-ctx.Done():
	}
	cancel()
	err := <-heard
	event()
	for range len(q.events) {
		(<-q.events)()
	}
	return err
}

func (q *Queue) beginDraining() {
	const why = "its scheduler was shut down"
	q.draining = true
	for _, c := range q.claims {
		q.cutShort(c, why)
	}
	q.withdraw(q.allClaims(), why)
}

func (q *Queue) allClaims() []*claim { return slices.Collect(maps.Values(q.claims)) }

// halt leaves what it cannot write to the next scheduler on this state directory.
func (q *Queue) halt() error {
	q.draining = true
	if err := q.stop(q.allClaims(), "its scheduler was stopped"); err != nil {
		return err
	}
	var err error
	for attempt := 0; attempt < 2 && len(q.claims) > 0; attempt++ { // the session may have ended meanwhile
		if q.session == nil {
			err = q.connect()
		}
		if q.session != nil {
			err = q.writeBack()
		}
		q.disconnect()
	}
	if err != nil {
		q.log.Warn("leaving rows claimed", "rows", len(q.claims), "error", err)
	}
	return nil
}
