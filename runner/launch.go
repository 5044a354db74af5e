package runner

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/launch"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
	"example.org/unit-runner/runner/startup"
	"example.org/unit-runner/unitgen"
)

// launch gives a unit its first run, and stays with it until it is gone. early may be nil.
func (d *Daemon) launch(u *unit, effect sched.Effect, early *earlyUnit) {
	if taken := early.take(d.ctx, effect); taken != nil {
		u.link = *taken
	} else {
		d.startSupervisor(u, effect)
	}
	if u.unstarted.Fate == sched.FalseStart {
		if err := u.assign(effect, u.setupEnd); err != nil {
			d.putOff(u, err)
		}
	}
	close(u.connected)
	if u.unstarted.Fate != sched.FalseStart {
		u.hangUp() // a supervisor that has started after all then leaves
	}
	d.attend(u)
}

// startSupervisor starts a supervisor, which waits for its first run. If that
// works, the unit's unstarted is a FalseStart.
func (d *Daemon) startSupervisor(u *unit, effect sched.Effect) {
	startup.GrowStack()
	request := launch.Request{
		Name: u.record.Name, Identifier: u.record.Agent, Program: effect.Program,
		Description: fmt.Sprintf("runner: %s, run %d", u.record.Agent, effect.Run),
	}
	if u.record.Warm {
		request.Description = fmt.Sprintf("runner: %s, warm agent", u.record.Agent)
	}
	u.session = d.session
	err := u.prepare(effect, &request)
	if err == nil {
		err = d.launcher.Start(d.ctx, request)
	}
	// From here, the lock and the socket live exactly as long as the unit.
	request.Stdin.Close()
	request.Control.Close()

	failed := coalesce.Result{Kind: coalesce.ExecFailed}
	switch {
	case err == nil:
		failed.Detail = "its supervisor did not start; check the agent's user and unit settings"
		if u.record.Name != "" {
			failed.Detail += ", and see journalctl -u " + u.record.Name
		}
		u.unstarted = sched.Report{Fate: sched.FalseStart, Result: failed}
	case errors.Is(err, launch.ErrRefused):
		failed.Detail = err.Error()
		u.unstarted = sched.Report{Fate: sched.Ended, Result: failed}
	case d.ctx.Err() == nil:
		d.putOff(u, err)
	}
}

func (d *Daemon) putOff(u *unit, err error) {
	d.log.Warn("cannot start a run; it will be tried again", "run", u.record.ID, "agent", u.record.Agent, "error", err)
	u.unstarted = sched.Report{Fate: sched.Deferred, Result: coalesce.Result{Detail: err.Error()}}
}

// prepare writes the ledger and binds the socket, and puts the supervisor's ends
// of both in the request.
func (u *unit) prepare(effect sched.Effect, request *launch.Request) (err error) {
	if u.ledger, err = os.OpenFile(u.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	u.reader = ledger.NewReader(u.ledger, u.cursor)
	if request.ExtraMemory, err = u.writeLedger(effect); err != nil {
		return err
	}
	// A lock belongs to an open file, so the supervisor gets another.
	if request.Stdin, err = os.OpenFile(u.path, os.O_RDWR, 0); err != nil {
		return err
	}
	if err := filelock.Take(request.Stdin, filelock.Shared); err != nil {
		return err
	}
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	request.Control = os.NewFile(uintptr(listener), u.socket)
	if err := errors.Join(unix.Bind(listener, &unix.SockaddrUnix{Name: u.socket}), unix.Listen(listener, unix.SOMAXCONN)); err != nil {
		return fmt.Errorf("bind %s.sock: %w", u.path, err)
	}
	// Connected before the supervisor exists, so that it always learns of our death.
	u.conn, err = net.Dial("unixpacket", u.socket)
	return err
}

// writeLedger returns the size of the triggers, which the unit holds in memory.
func (u *unit) writeLedger(effect sched.Effect) (triggersSize int64, err error) {
	out := bufio.NewWriter(u.ledger)
	_, _ = out.Write(ledger.Append(ledger.Header(), ledger.KindSetup, u.setup(effect))) // Flush returns the first error
	records := &triggerRecords{out: out}
	if !u.record.Warm {
		err = writeTriggers(records, effect.Members)
	}
	if err = cmp.Or(err, out.Flush()); err == nil {
		u.setupEnd, err = u.ledger.Seek(0, io.SeekCurrent)
	}
	return records.size, err
}

func (u *unit) setup(effect sched.Effect) *ledger.Setup {
	p := effect.Program
	own := []string{"RUNNER_AGENT=" + u.record.Agent, "RUNNER_HOST=" + u.record.Host}
	if !u.record.Warm {
		own = append(own, fmt.Sprint("RUNNER_RUN=", effect.Run))
	}
	return &ledger.Setup{
		Command: p.Command, Env: slices.Concat(p.Env, own), Dir: p.Dir, Stdin: p.Input == agentconf.InputStdin,
		Warm: u.record.Warm, SecondOK: p.SecondOK, MaxOutput: effect.MaxOutput, Timeout: p.Timeout, Grace: p.Grace,
		StartTimeout: p.StartTimeout, SilenceTimeout: p.SilenceTimeout, MemoryLimited: unitgen.LimitsMemory(p), Sandboxed: len(p.Unit) > 0,
		Session: u.session,
	}
}

// trigger is a job's line in RUNNER_TRIGGERS.
type trigger struct {
	ID model.JobID `json:"id"`
	model.ArgsJSON
	Payload       string            `json:"payload,omitempty"` // if it is UTF-8
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
	Meta          map[string]string `json:"meta,omitempty"`
}

func writeTriggers(out io.Writer, members []*model.Job) error {
	buffered := bufio.NewWriter(out)
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	for _, job := range members {
		line := trigger{ID: job.ID, ArgsJSON: model.JSONArgs(job.Args)}
		if context := job.Context; context != nil {
			line.PayloadBase64, line.Meta = context.Payload, context.Meta
			if utf8.Valid(context.Payload) {
				line.Payload = string(context.Payload)
			}
		}
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// triggerRecords makes a ledger record of each write.
type triggerRecords struct {
	out    io.Writer
	size   int64
	record []byte
}

func (t *triggerRecords) Write(text []byte) (int, error) {
	t.size += int64(len(text))
	t.record = ledger.AppendBytes(t.record[:0], ledger.KindTriggers, text)
	_, err := t.out.Write(t.record)
	return len(text), err
}
