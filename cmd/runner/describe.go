package main

import (
	"cmp"
	"syscall"
	"time"
	"unicode/utf8"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/model"
)

// resultJSON is a result. Its code and signal are null where it has none.
type resultJSON struct {
	Kind       string              `json:"kind"`
	Code       *int                `json:"code"`
	Signal     *syscall.Signal     `json:"signal"`
	WaitStatus *syscall.WaitStatus `json:"wait_status"`
	ExitStatus int                 `json:"exit_status"`
	Text       string              `json:"text"`
}

func jsonResult(result coalesce.Result) *resultJSON {
	shown := &resultJSON{Kind: result.Kind.String(), ExitStatus: result.ExitStatus(), Text: result.String()}
	if code, ok := result.Code(); ok {
		shown.Code = &code
	}
	if signal, ok := result.Signal(); ok {
		shown.Signal = &signal
	}
	if result.Waited {
		shown.WaitStatus = &result.Status
	}
	return shown
}

type jobJSON struct {
	ID    model.JobID `json:"id"`
	Agent string      `json:"agent"`
	model.ArgsJSON
	State  string      `json:"state"`
	Reason string      `json:"reason"`
	Run    model.RunID `json:"run"`
	Unit   string      `json:"unit"`
	Result *resultJSON `json:"result"`

	Key        string        `json:"key,omitempty"`
	Host       string        `json:"host,omitempty"`
	Priority   int32         `json:"priority"`
	Urgent     bool          `json:"urgent"`
	UID        uint32        `json:"uid"`
	After      []model.JobID `json:"after,omitempty"`
	ParentRun  model.RunID   `json:"parent_run,omitempty"`
	Triggered  []model.JobID `json:"triggered,omitempty"`
	CohortSize int           `json:"cohort_size"`
	Failures   uint32        `json:"failures"`
	Submitted  time.Time     `json:"submitted"`
	Started    time.Time     `json:"started,omitzero"`
	Finished   time.Time     `json:"finished,omitzero"`
	CPUSeconds float64       `json:"cpu_seconds,omitempty"`
	PeakMemory int64         `json:"peak_memory,omitempty"`
	Items      int64         `json:"items,omitempty"`
	OutputSize int64         `json:"output_size"`
	Truncated  bool          `json:"truncated"`
}

func jsonJob(view *model.JobView) jobJSON {
	job := &view.Job
	shown := jobJSON{
		ID: job.ID, Agent: job.Agent, ArgsJSON: model.JSONArgs(job.Args), State: view.State.String(), Reason: view.Reason,
		Run: job.Run, Unit: view.Unit, Key: job.Key, Host: cmp.Or(view.RunsOn, job.Host), Priority: job.Priority, Urgent: job.Urgent,
		UID: job.UID, After: job.After, ParentRun: job.Parent, CohortSize: view.CohortSize, Failures: job.Failures,
		Submitted: job.Submitted.Std(), CPUSeconds: view.Usage.CPU.Seconds(), PeakMemory: view.Usage.PeakMemory,
		Items: view.Usage.Items, OutputSize: view.OutputSize, Truncated: view.Truncated,
	}
	if view.Started != 0 {
		shown.Started = view.Started.Std()
	}
	if outcome := job.Outcome; outcome != nil {
		shown.Result, shown.Triggered, shown.Finished = jsonResult(outcome.Result), outcome.Triggered, outcome.At.Std()
	}
	return shown
}

// outputJSON is output. Bytes that are not UTF-8 also come in base64.
type outputJSON struct {
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	StdoutBase64 []byte `json:"stdout_base64,omitempty"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
}

func jsonOutputOf(stdout, stderr string) outputJSON {
	exact := func(text string) []byte {
		if utf8.ValidString(text) {
			return nil
		}
		return []byte(text)
	}
	return outputJSON{stdout, stderr, exact(stdout), exact(stderr)}
}

func stateCell(state model.State) display.Cell {
	styles := [model.StateCount]display.Style{model.Running: display.Yellow, model.Succeeded: display.Green, model.Failed: display.Red}
	return display.Cell{Text: state.String(), Style: styles[state]}
}
