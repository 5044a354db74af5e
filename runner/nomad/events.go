package nomad

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/wire"
)

const eventBacklog = 4096

// A job is looked at soon after it changed, and less often while it does not.
// One that is over before the first look costs Nomad no further event.
const (
	soonestLook = 250 * time.Millisecond
	latestLook  = 2 * time.Second
)

// TaskEvents passes on the events of all tasks.
func (d *Driver) TaskEvents(ctx context.Context, _ *wire.Empty, send func(*wire.TaskEvent) error) error {
	for {
		select {
		case event := <-d.events:
			if err := send(event); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// tell adds an event to the task's, unless Nomad has stopped reading them.
func (t *task) tell(format string, args ...any) {
	select {
	case t.events <- &wire.TaskEvent{
		TaskId: t.config.Id, AllocId: t.config.AllocId, TaskName: t.config.Name,
		Time: timestamppb.Now(), Message: display.Escape(fmt.Sprintf(format, args...)),
	}:
	default:
	}
}

func (t *task) announce(agent string, admission model.Admission) {
	verb := "is queued for"
	if admission.Joined {
		verb = "joined"
	}
	t.announced = admission.Run
	t.tell("Job %d %s run %d of agent %s. The agent's limits and environment apply, not the task's", t.Job, verb, admission.Run, agent)
}

// story tells why a job waits, and when it runs. Nomad keeps ten events for a
// task, so it tells only what is new.
type story struct {
	*task
	run  model.RunID // the last that was named
	gist string      // of the last event
	stop func()
}

func (t *task) narrate(ctx context.Context) *story {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	s := &story{task: t, run: t.announced, stop: func() { cancel(); <-done }}
	go func() {
		defer close(done)
		for pause := soonestLook; sleep(ctx, pause); pause = min(2*pause, latestLook) {
			if view, err := t.view(ctx); err == nil && s.update(view) {
				pause = soonestLook
			}
		}
	}()
	return s
}

func (s *story) update(view model.JobView) (changed bool) {
	var text, gist string
	switch view.State {
	case model.Waiting:
		text = fmt.Sprintf("Job %d waits: %s", s.Job, view.Reason)
		gist = withoutNumbers(view.Reason) // a count-down is one reason
	case model.Running:
		text = fmt.Sprintf("Run %d started, for %s%s", view.Job.Run, display.Count(view.CohortSize, "job"), inUnit(view))
		gist, s.run = fmt.Sprint(view.Job.Run), view.Job.Run
	default:
		return false
	}
	if changed = gist != s.gist; changed {
		s.gist = gist
		s.tell("%s", text)
	}
	return changed
}

// end names the run that answered the job, unless an event has.
func (s *story) end(view model.JobView) {
	if s.stop(); view.Job.Run != s.run && view.Job.Run != 0 && view.State != model.Cancelled {
		s.tell("Run %d answered job %d%s", view.Job.Run, s.Job, inUnit(view))
	}
}

func inUnit(view model.JobView) string {
	if view.Unit == "" {
		return ""
	}
	return ", in " + view.Unit
}

// withoutNumbers drops each word that starts with a digit.
func withoutNumbers(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool { return unicode.IsDigit(rune(word[0])) }), " ")
}
