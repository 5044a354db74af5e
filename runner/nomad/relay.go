package nomad

import (
	"context"
	"errors"
	"fmt"
	"os"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/nomad/wire"
)

const (
	stdout = iota
	stderr
	streamCount
)

// taskLogs is a task's two streams. They are nil if its job has logs disabled.
type taskLogs struct {
	dir     *os.Root
	streams [streamCount]*logFile
}

func openLogs(task *wire.TaskConfig) (logs *taskLogs, err error) {
	logs = new(taskLogs)
	if task.StdoutPath == os.DevNull {
		return logs, nil
	}
	if logs.dir, err = openWithin(task.AllocDir, "alloc/logs"); err != nil {
		return nil, err
	}
	for stream, name := range [...]string{stdout: ".stdout.", stderr: ".stderr."} {
		if logs.streams[stream], err = openLogFile(logs.dir, task.Name+name); err != nil {
			logs.close()
			return nil, err
		}
	}
	return logs, nil
}

func (l *taskLogs) close() {
	if l.dir != nil {
		l.streams[stdout].close()
		l.streams[stderr].close()
		l.dir.Close()
	}
}

// errUnwritable is wrapped by a relay or a bookmark that failed on the driver's side.
var errUnwritable = errors.New("cannot write the task's logs")

// relay copies the job's output to the task's logs until the job is over. It
// starts the marked run again and passes over what the files hold, so it is
// exact wherever the last relay was cut off.
func (t *task) relay(ctx context.Context, mark *bookmark) (truncated bool, err error) {
	logs, err := openLogs(t.config)
	if err != nil {
		return false, unwritable(err)
	}
	defer logs.close()
	at := mark.Start
	write := func(piece api.LogsReply) error {
		if logs.dir == nil || len(piece.Data) == 0 {
			return nil
		}
		if piece.Next.Run != mark.Run {
			at = [...]int64{stdout: logs.streams[stdout].length, stderr: logs.streams[stderr].length}
			mark.Run, mark.Start = piece.Next.Run, at
			if err := mark.save(); err != nil {
				return err
			}
		}
		stream := stdout
		if piece.Stderr {
			stream = stderr
		}
		log, size := logs.streams[stream], int64(len(piece.Data))
		held := min(max(log.length-at[stream], 0), size)
		at[stream] += size
		return unwritable(log.write(piece.Data[held:]))
	}
	return t.daemon.EachLog(ctx, &api.LogsRequest{Job: t.Job, From: api.Position{Run: mark.Run}, Follow: true, FromFirst: true}, write)
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errUnwritable, err)
}
