package fossfront

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/pgqueue"
)

// printPatience is how long a scheduler that is told to stop waits for its stdout.
const printPatience = 2 * time.Second

// startPrinting prints each run whole as it ends. finish waits for those that have ended by then.
func (s *scheduler) startPrinting(ctx context.Context) (finish func() error) {
	var printed atomic.Uint64
	after, _ := s.daemon.Ended()
	out, request, progress := bufio.NewWriter(os.Stdout), api.WatchRequest{Output: true, After: &after}, make(chan struct{}, 1)
	broken := start(func() error {
		err := s.client.Watch(ctx, &request, func(runs []*model.Run) error {
			for _, run := range runs {
				if err := s.print(ctx, run, out); err != nil {
					return err
				}
			}
			if err := out.Flush(); err != nil {
				return err
			}
			printed.Store(uint64(*request.After))
			select {
			case progress <- struct{}{}:
			default:
			}
			return nil
		})
		if s.stdin {
			s.stopWorking() // the output is kept nowhere else
			return fmt.Errorf("printing the output: %w", err)
		}
		if ctx.Err() == nil {
			s.log.Warn("printing no more output; runner logs has it", "error", err)
		}
		return nil
	})
	return func() error {
		_, last := s.daemon.Ended()
		var tooLate <-chan time.Time
		for stopped := s.working.Done(); printed.Load() < uint64(last); {
			select {
			case <-progress:
			case err := <-broken:
				return err
			case <-stopped:
				stopped, tooLate = nil, time.After(printPatience)
			case <-tooLate:
				return nil
			}
		}
		return nil
	}
}

func (s *scheduler) print(ctx context.Context, run *model.Run, out *bufio.Writer) error {
	if !run.Result.Success() && len(run.Jobs) > run.Requeued {
		views, err := s.client.ShowAll(ctx, run.Jobs...)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(views, func(view model.JobView) bool { return !pgqueue.FromRow(&view.Job) }) {
			s.failed.Store(true)
		} else if run.Started == 0 && run.Result.Kind == coalesce.Cancelled {
			return nil // most often a row that was given back; the queue logs the others
		}
	}
	return batch.Print(ctx, s.client, run, out, os.Stderr, Complain)
}
