package e2e

import (
	"reflect"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// gate is shell that notes its start in $DIR/started, and waits for $DIR/go.
const gate = `echo "$RUNNER_RUN" >>$DIR/started; until [ -e $DIR/go ]; do sleep 0.02; done`

// basic has an agent that runs its argument, and one that waits at the gate.
const basic = `
hosts: {localhost: {slots: 4}}
agents:
  sh: {command: [sh, -c]}
  gated: {command: [sh, -c, '` + gate + `; echo "ran $*"', gated]}
`

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// refused checks that a command failed as runner's own errors do.
func refused(t *testing.T, result testenv.Result, wanted ...string) {
	t.Helper()
	equal(t, "status of "+result.Stderr, result.Status, 125)
	contains(t, result.Stderr, wanted...)
}

type status struct {
	Waiting, Running int
	Paused           bool
	Launcher         string
	Saved            int `json:"runs_saved"`
}

func statusOf(t *testing.T, d *testenv.Daemon) status {
	t.Helper()
	return testenv.Decode[status](t, d.Run("status", "--json"))
}

func list(t *testing.T, d *testenv.Daemon, filter ...string) (ids []uint64) {
	t.Helper()
	for _, job := range testenv.Decode[[]testenv.Job](t, d.Run(append([]string{"list", "--json"}, filter...)...)) {
		ids = append(ids, job.ID)
	}
	return ids
}

// awaitJournal returns journalctl's output, once that holds some text.
func awaitJournal(t *testing.T, text string, args ...string) (out string) {
	t.Helper()
	testenv.Eventually(t, text+" in the journal", func() bool {
		out = testenv.Output(t, "journalctl", append([]string{"--no-pager", "--all"}, args...)...)
		return strings.Contains(out, text)
	})
	return out
}
