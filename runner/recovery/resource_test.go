package recovery

import (
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
)

func TestNext(t *testing.T) {
	for resource, want := range map[Resource]Step{
		{}:                               Admit,
		{Users: 2}:                       Admit,
		{Marked: true, Users: 1}:         StopUsers,
		{Marked: true}:                   Recover,
		{Marked: true, Recovering: true}: Wait,
		{Recovering: true}:               Wait,
	} {
		if got := resource.Next(); got != want {
			t.Errorf("%+v gives step %d, want %d", resource, got, want)
		}
	}
}

func TestUnclean(t *testing.T) {
	for result, want := range map[coalesce.Result]bool{
		coalesce.FromWaitStatus(0):                         false,
		coalesce.FromWaitStatus(139 << 8):                  false,
		coalesce.FromWaitStatus(11):                        true,
		{Kind: coalesce.Timeout, Waited: true, Status: 15}: true,
		{Kind: coalesce.ExecFailed}:                        false,
		{Kind: coalesce.Lost}:                              true,
	} {
		if Unclean(result) != want {
			t.Errorf("%#v: want %v", result, want)
		}
	}
}

func TestBackoff(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 9: 256 * time.Second, 10: MaxBackoff, 1 << 30: MaxBackoff} {
		if got := Backoff(time.Second, MaxBackoff, failures); got != want {
			t.Errorf("after %d failures: %s, want %s", failures, got, want)
		}
	}
}
