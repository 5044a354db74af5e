// Package runner is the daemon: it drives the scheduling core, saves what the
// core decides, starts and watches units, and answers the socket.
//
// Everything that happens goes through Daemon.change, one event at a time. The
// committer saves the changes behind it, and whatever must not precede a save (a
// reply, a launch) waits for that.
package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/journal"
	"example.org/unit-runner/runner/journal/writer"
	"example.org/unit-runner/runner/launch"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
	"example.org/unit-runner/runner/store"
	_ "example.org/unit-runner/runner/supervisor" // every unit runs this executable
	"example.org/unit-runner/unitgen"
)

// Options say where and how a daemon runs.
type Options struct {
	// Load reads the configuration: at the start, and for each reload.
	Load     func() (*agentconf.Config, error)
	StateDir string
	// Socket is the path to serve, unless systemd has passed a socket.
	Socket   string
	Launcher launch.Kind
	Log      hclog.Logger

	// The rest is optional, for a program that has a daemon inside it.

	// SpareSocket is served if Socket cannot be.
	SpareSocket string
	// Stale picks waiting jobs of the last daemon that are cancelled before any can start.
	Stale func(*model.Job) bool
	// Saved is told of each batch once it is on disk. It holds up the next commit.
	Saved func(*model.Batch)
}

// Daemon is a running scheduler.
type Daemon struct {
	options  Options
	log      hclog.Logger
	store    *store.Store
	launcher launch.Launcher
	journal  *writer.Writer // nil where there is no journald
	socket   *socket
	unitDir  *os.File
	boot     string
	session  string
	began    store.Seq // the last run that ended under an earlier daemon

	ctx       context.Context // ends when the daemon closes
	cancel    context.CancelFunc
	workers   sync.WaitGroup // the committer, and each call
	reloading sync.Mutex
	meter     loadMeter

	mutex       sync.Mutex // guards the rest
	closed      bool
	config      *agentconf.Config
	core        *sched.Core
	timer       *time.Timer
	timerDue    model.Time
	units       map[model.UnitID]*unit
	early       map[model.UnitID]*earlyUnit
	offering    map[*unit]bool // the units that have offers, and whether one more may follow
	subscribers map[model.JobID][]*subscription
	watchers    map[*store.Seq]bool  // how far each Watch that holds off pruning has come
	attending   map[model.Waiter]int // counts calls
	committer
}

// Start takes over from the last daemon on the state directory, and serves the socket.
func Start(options Options) (_ *Daemon, err error) {
	d := &Daemon{
		options: options, log: options.Log, committer: newCommitter(),
		attending: map[model.Waiter]int{}, offering: map[*unit]bool{},
		units: map[model.UnitID]*unit{}, early: map[model.UnitID]*earlyUnit{},
		subscribers: map[model.JobID][]*subscription{}, watchers: map[*store.Seq]bool{},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, d.release())
		}
	}()
	if err := d.open(); err != nil {
		return nil, err
	}
	snapshot, history, err := d.store.Load()
	if err != nil {
		return nil, err
	}
	adopted, err := d.findUnits(snapshot.Units)
	if err != nil {
		return nil, err
	}
	d.history, d.began = history, history.Last
	d.core = sched.New(d.config, snapshot, model.Now(), sched.Options{Boot: d.boot, UnitName: d.unitName})
	// Under systemd, a journald that is absent will be back.
	if d.launcher.Kind() != launch.Process || journal.Present() {
		if d.journal, err = writer.New(d.journalOptions()); err != nil {
			return nil, err
		}
	}
	d.timer = time.AfterFunc(time.Duration(1<<62), func() { d.change(func() { d.timerDue = 0 }) })
	d.change(func() { d.withdrawStale(snapshot.Jobs) })
	d.adoptAll(adopted)
	d.workers.Go(d.commitLoop)
	d.workers.Go(d.accept)
	d.log.Info("serving", "socket", d.socket.Addr().String(), "launcher", d.launcher.Kind().String(),
		"unfinished_jobs", len(snapshot.Jobs), "adopted_units", len(adopted))
	return d, nil
}

func (d *Daemon) open() (err error) {
	if d.launcher, err = launch.New(d.options.Launcher, d.log); err != nil {
		return err
	}
	if d.config, _, err = d.loadConfig(); err != nil {
		return err
	}
	if d.boot, err = launch.BootID(); err != nil {
		return err
	}
	if d.session, _, err = d.launcher.Session(d.ctx); err != nil {
		return err
	}
	if d.store, err = store.Open(d.options.StateDir); err != nil {
		return err
	}
	if d.socket, err = d.listenOrSpare(); err != nil {
		return err
	}
	units := filepath.Join(d.options.StateDir, "units")
	if err := os.MkdirAll(units, 0o700); err != nil {
		return err
	}
	d.unitDir, err = os.Open(units)
	return err
}

// loadConfig returns a configuration that the launcher can enforce.
func (d *Daemon) loadConfig() (config *agentconf.Config, warnings []string, err error) {
	if config, err = d.options.Load(); err != nil {
		return nil, nil, err
	}
	if problems := d.launcher.Check(config); len(problems) > 0 {
		return nil, nil, problems
	}
	for _, warning := range config.Warnings() {
		warnings = append(warnings, warning.Error())
		d.log.Warn(warning.Error())
	}
	return config, warnings, nil
}

func (d *Daemon) unitName(agent string, id model.UnitID) string {
	if d.launcher.Kind() == launch.Process {
		return ""
	}
	return unitgen.Name(agent, d.store.Instance, uint64(id))
}

func (d *Daemon) journalOptions() writer.Options {
	return writer.Options{
		Results: d.store, Written: d.history.Journaled, Log: d.log,
		StartRelay: launch.Relay(fmt.Sprintf("journal-relay.runner.%s", d.store.Instance)),
	}
}

// Config returns the configuration in force.
func (d *Daemon) Config() (config *agentconf.Config) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.config
}

// errClosed ends a call in silence, so that the client asks the next daemon.
var errClosed = errors.New("the daemon is stopping")

// change tells the core of an event, and does what follows from it. It reports
// false, having done nothing, once the daemon is closed.
func (d *Daemon) change(event func()) bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.closed {
		return false
	}
	d.recall()
	now := model.Now()
	d.core.Advance(now)
	event()
	d.core.Dispatch()
	effects := d.core.Effects()
	d.offer() // first, since a run may be over the moment it is assigned
	for _, effect := range effects {
		d.perform(effect)
	}
	for _, forecast := range d.core.Forecast() {
		d.startEarly(forecast)
	}
	if due := d.core.Wake(); due != 0 && (d.timerDue == 0 || due < d.timerDue) {
		d.timerDue = due
		d.timer.Reset(due.Sub(now))
	}
	d.promptCommit()
	return true
}

// inspect lets a reader see the state between events.
func (d *Daemon) inspect(read func()) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.core.Advance(model.Now())
	read()
}

// Close saves what is pending, and leaves the units running. Results wait for
// journald until ctx ends; the next daemon writes any that are left.
func (d *Daemon) Close(ctx context.Context) error {
	d.finishStarts()
	d.inspect(func() { d.closed = true })
	d.timer.Stop()
	d.cancel()
	err := d.socket.Close()
	d.workers.Wait()
	err = errors.Join(err, d.commit())
	if d.journal != nil {
		d.journal.Close(ctx)
		_, saveErr := d.store.Commit(nil, d.journal.Written())
		err = errors.Join(err, saveErr)
	}
	for _, u := range d.units {
		u.hangUp()
		u.closeOffers()
	}
	return errors.Join(err, d.release())
}

func (d *Daemon) release() (err error) {
	d.cancel()
	if d.socket != nil {
		d.socket.release()
	}
	if d.launcher != nil {
		err = d.launcher.Close()
	}
	if d.store != nil {
		err = errors.Join(err, d.store.Close())
	}
	return err
}
