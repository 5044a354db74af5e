package nomad

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/wire"
)

const handleVersion = 1

// startPatience bounds StartTask while the daemon is away, since Nomad can
// neither stop the task nor shut down meanwhile.
const startPatience = 30 * time.Second

// ticket is the driver's part of a handle.
type ticket struct {
	Job     model.JobID `cbor:"1,keyasint"`
	Attempt uint64      `cbor:"2,keyasint"`
}

// task is one start of a Nomad task.
type task struct {
	ticket
	config *wire.TaskConfig
	daemon *client.Client
	events chan<- *wire.TaskEvent
	// announced is the run that the first event named.
	announced model.RunID
	// unreadable says why the handle of a recovered task holds no ticket.
	unreadable error
}

func (d *Driver) newTask(config *wire.TaskConfig, ticket ticket) *task {
	return &task{ticket: ticket, config: config, daemon: d.settings.Load().daemon, events: d.events}
}

func (d *Driver) task(id string) (*task, error) {
	if t, found := d.tasks.Load(id); found {
		return t.(*task), nil
	}
	// Nomad knows this error by its text.
	return nil, status.Error(codes.NotFound, "task not found for given id")
}

func (t *task) token() string { return fmt.Sprintf("nomad/%s/%016x", t.config.AllocId, t.Attempt) }

// view describes the task's job. A daemon that has lost its state gives the same
// ids to other jobs, which must not be taken for it.
func (t *task) view(ctx context.Context) (model.JobView, error) {
	if t.unreadable != nil {
		return model.JobView{}, t.unreadable
	}
	view, err := t.daemon.Show(ctx, t.Job)
	if err == nil && view.Job.Token != t.token() {
		return model.JobView{}, model.NotFound.Errorf("job %d is now another's: the daemon's state has been replaced", t.Job)
	}
	return view, err
}

// StartTask submits the task's job, and does not wait for its run.
func (d *Driver) StartTask(ctx context.Context, request *wire.StartRequest) (*wire.StartReply, error) {
	t, err := d.start(ctx, request.GetTask())
	if err != nil {
		failure := status.New(codes.Unknown, display.Escape(err.Error()))
		if code := codeOf(err); code == model.Unavailable || code == model.QueueFull {
			failure, _ = failure.WithDetails(&wire.RecoverableError{Recoverable: true})
		}
		return nil, failure.Err()
	}
	d.tasks.Store(t.config.Id, t)
	return &wire.StartReply{Handle: &wire.TaskHandle{
		Version: handleVersion, Config: t.config, State: wire.TaskState_TASK_RUNNING, DriverState: codec.Append(nil, &t.ticket),
	}}, nil
}

func (d *Driver) start(ctx context.Context, config *wire.TaskConfig) (*task, error) {
	spec, err := specOf(config)
	if err != nil {
		return nil, err
	}
	logs, err := openLogs(config) // so that they can be followed while the job waits
	if err != nil {
		return nil, unwritable(err)
	}
	logs.close()
	mark, err := openBookmark(config)
	if err != nil {
		return nil, err
	}
	defer mark.close()
	if mark.Claimed {
		// Nomad has finished with the last job, though its DestroyTask may have met a dead plugin.
		last := d.newTask(config, ticket{Job: mark.Job, Attempt: mark.Attempt})
		go func() { _ = insist(last.discard) }()
	}
	if mark.Claimed || mark.Attempt == 0 {
		mark.place = place{Attempt: max(rand.Uint64(), 1)}
	}
	mark.Job = 0
	if err := mark.save(); err != nil {
		return nil, err
	}

	t := d.newTask(config, ticket{Attempt: mark.Attempt})
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	admission, err := t.daemon.Submit(ctx, spec, t.token())
	if errors.Is(err, context.DeadlineExceeded) {
		err = model.Unavailable.Errorf("no daemon answers at %s", d.settings.Load().socket)
	}
	if err == nil {
		mark.Job = admission.ID
		err = mark.save()
	}
	if err != nil {
		if code := codeOf(err); code == "" || code == model.Unavailable { // no sure refusal
			go t.retract()
		}
		return nil, err
	}
	t.Job = admission.ID
	t.announce(spec.Agent, admission)
	return t, nil
}

// RecoverTask never fails, because Nomad would then start the task again.
// Whatever is wrong, WaitTask reports.
func (d *Driver) RecoverTask(_ context.Context, request *wire.RecoverRequest) (*wire.Empty, error) {
	handle := request.GetHandle()
	t := d.newTask(handle.GetConfig(), ticket{})
	if handle.GetVersion() != handleVersion || codec.Decode(handle.GetDriverState(), &t.ticket) != nil {
		t.unreadable = model.NotFound.Errorf("this driver cannot read its handle, of version %d", handle.GetVersion())
	}
	d.tasks.LoadOrStore(t.config.GetId(), t)
	return &wire.Empty{}, nil
}

// codeOf returns the code of the daemon's refusal, or "".
func codeOf(err error) model.Code {
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		return refusal.Code
	}
	return ""
}
