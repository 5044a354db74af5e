package fossfront

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/pgqueue"
)

// scheduler is a started daemon, with what feeds it.
type scheduler struct {
	daemon *runner.Daemon
	client *client.Client
	log    hclog.Logger
	queue  *pgqueue.Queue // nil without a database
	// stdin is set for a scheduler that reads job lines. Its state is temporary.
	stdin bool
	lines batch.Options

	// feeding ends when no more work is to be taken, and working when that in
	// hand is to be stopped too.
	feeding, working         context.Context
	stopFeeding, stopWorking context.CancelFunc

	failed atomic.Bool // a line was refused, or its job did not succeed
}

func newScheduler(daemon *runner.Daemon, log hclog.Logger, queue *pgqueue.Options, o Options) *scheduler {
	s := &scheduler{daemon: daemon, client: client.New(daemon.Socket()), log: log, stdin: o.Stdin, lines: batch.Options{IgnoreHosts: o.IgnoreHosts}}
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.feeding, s.stopFeeding = context.WithCancel(s.working)
	if queue != nil {
		s.queue = pgqueue.New(daemon, *queue)
	}
	return s
}

// start runs work in the background, and delivers its error once.
func start(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func (s *scheduler) run(signals <-chan os.Signal) (err error) {
	defer s.stopWorking()
	go s.obey(signals)
	serving, stopServing := context.WithCancel(context.Background())
	served := start(func() error { return s.daemon.Serve(serving) })
	finishPrinting := s.startPrinting(serving)
	if s.stdin {
		err = errors.Join(s.runLines(), runner.ClearOut(serving, s.client))
	} else {
		err = s.runQueue(s.feeding)
	}
	err = errors.Join(err, finishPrinting())
	stopServing()
	if err = errors.Join(err, <-served); err == nil && s.stdin && s.failed.Load() {
		return ExitStatus(1)
	}
	return err
}

func (s *scheduler) obey(signals <-chan os.Signal) {
	for interrupted := false; ; {
		switch got := <-signals; {
		case got == syscall.SIGUSR1, got == syscall.SIGUSR2:
			if status, err := s.client.Status(s.working, false); err == nil {
				Complain(describeStatus(status))
			}
		case got == syscall.SIGINT && !interrupted:
			interrupted = true
			s.stopFeeding()
			Complain("finishing the jobs in hand; interrupt again to stop them")
		default:
			s.stopWorking()
		}
	}
}

// runQueue claims rows until claiming ends, and returns once they are over.
func (s *scheduler) runQueue(claiming context.Context) error {
	if s.queue == nil {
		return nil
	}
	defer context.AfterFunc(claiming, s.queue.Drain)()
	err := s.queue.Run(s.working)
	if claiming.Err() == nil { // a row has said to shut down
		s.stopFeeding()
	}
	return err
}

// runLines runs the jobs of stdin, and those of the queue for as long as stdin is open.
func (s *scheduler) runLines() error {
	reading, stopReading := context.WithCancel(s.feeding)
	queued := start(func() error { return s.runQueue(reading) })
	defer context.AfterFunc(s.feeding, s.withdrawLines)()
	err := batch.Feed(reading, s.client, os.Stdin, s.lines, func(lines []batch.Line) error {
		for _, line := range lines {
			if line.Error != nil {
				s.failed.Store(true)
				Complain(fmt.Sprintf("line %d: %s", line.Number, line.Error))
			}
		}
		return nil
	})
	if reading.Err() != nil {
		err = nil
		s.failed.Store(true) // the rest of the input is unread
	}
	stopReading()
	if err = errors.Join(err, <-queued); err != nil {
		return err
	}
	err = s.client.Watch(s.working, &api.WatchRequest{UntilIdle: true}, func([]*model.Run) error { return nil })
	if s.working.Err() != nil {
		s.failed.Store(true)
		return nil
	}
	return err
}

// withdrawLines cancels the waiting jobs that would otherwise hold up an interrupted scheduler.
func (s *scheduler) withdrawLines() {
	waiting, _ := s.client.List(s.working, model.Filter{States: []model.State{model.Waiting}}) // or they run
	var ids []model.JobID
	for _, view := range waiting {
		if !pgqueue.FromRow(&view.Job) {
			ids = append(ids, view.Job.ID)
		}
	}
	s.daemon.Withdraw(ids)
}
