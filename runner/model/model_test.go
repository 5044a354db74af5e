package model_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

func TestDescribeJobs(t *testing.T) {
	for want, ids := range map[string][]model.JobID{
		"no job":                            nil,
		"job 7":                             {7},
		"jobs 7, 9-12":                      {7, 9, 10, 11, 12},
		"jobs 1, 3, 5, 7, 9, 11 and 2 more": {1, 3, 5, 7, 9, 11, 13, 14},
	} {
		if got := model.DescribeJobs(ids); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAKnownSuccessSucceeds(t *testing.T) {
	for result, want := range map[coalesce.Result]model.State{
		{}:                                       model.Failed,
		coalesce.FromWaitStatus(0):               model.Succeeded,
		coalesce.FromWaitStatus(1 << 8):          model.Failed,
		{Kind: coalesce.Cancelled, Waited: true}: model.Cancelled,
		{Kind: coalesce.Timeout, Waited: true}:   model.Failed,
		{Kind: coalesce.Exited, Waited: true, Unanswered: true}: model.Failed,
	} {
		if got := (&model.Outcome{Result: result}).State(); got != want {
			t.Errorf("a job that %s is %s", result, got)
		}
	}
}

func TestHistogramBoundsAreInclusive(t *testing.T) {
	var h model.Histogram
	for _, d := range []time.Duration{-time.Second, time.Second, 2 * time.Second, 2 * time.Hour} {
		h.Observe(d)
	}
	if want := (model.Histogram{Buckets: [...]uint64{1, 0, 1, 1, 0, 0, 0, 1}, Seconds: 7203}); h != want {
		t.Errorf("%+v", h)
	}
}

func TestSizeCountsEveryPart(t *testing.T) {
	spec := model.Spec{
		Agent: "a", Key: "k", Host: "h", Args: []string{"", "xy"}, Attributes: []string{"z"}, After: []model.JobID{1},
		Context: &model.Context{Payload: []byte("123"), Meta: map[string]string{"n": "v"}},
	}
	if got := spec.Size(); got != 3+4+2+8+3+4 {
		t.Errorf("size %d", got)
	}
}

func TestWrapKeepsACode(t *testing.T) {
	wrapped := model.Invalid.Wrap(fmt.Errorf("line 3: %w", model.QueueFull.Errorf("full")))
	if *wrapped != (model.Error{Code: model.QueueFull, Message: "line 3: full"}) || model.Invalid.Wrap(errors.New("x")).Code != model.Invalid {
		t.Errorf("%#v", wrapped)
	}
}

func TestJSONKeepsArgumentsApart(t *testing.T) {
	for want, args := range map[string][]string{
		`{"args":[]}`:       nil,
		`{"args":["café"]}`: {"café"},
		`{"args":["a","caf\ufffd"],"args_base64":["YQ==","Y2Fm6Q=="]}`: {"a", "caf\xe9"},
	} {
		if got, err := json.Marshal(model.JSONArgs(args)); string(got) != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}
