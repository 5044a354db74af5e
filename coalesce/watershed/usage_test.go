package watershed_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

func TestLongOptions(t *testing.T) {
	for _, options := range []string{"--state-dir state --command-id x", "--state-dir=state --command-id=x", "--state state --c=x --"} {
		newScene(t).Start(ours(t), strings.Fields(options+" ls state")).Want(proctest.Ending{How: "exit status 0", Stdout: "x.lock\n"})
	}
	if help := newScene(t).Start(ours(t), []string{"--help"}).End(); help.How != "exit status 0" || !strings.Contains(help.Stdout, "--state-dir") {
		t.Errorf("--help: %+v", help)
	}
}

func TestRefusals(t *testing.T) {
	s := newScene(t)
	s.Write("outside/precious", "text", 0o644)
	s.Must(os.Mkdir(s.Path("state"), 0o700))
	s.Must(os.Symlink("../outside", s.Path("state/link")))
	s.Must(os.Symlink("../outside/precious", s.Path("state/planted.cohort")))
	for options, message := range map[string]string{
		"-d state -i ../outside/x": "escapes",
		"-d state -i link/x":       "escapes",
		"-d state -i planted":      "escapes",
		"--state-dir=":             "empty",
		"-d state --cleanup":       "takes no command",
		"-d state -i \x1b[2J/x":    `state/\x1b[2J/x.cohort`,
	} {
		s.Start(ours(t), strings.Fields(options), again).WantExit(127, message)
	}
	s.WantLog("")
	if left := s.List("outside"); len(left) != 1 || s.Read("outside/precious") != "text" {
		t.Errorf("files outside the state directory changed: %q", left)
	}
}

func TestErrorAsJSON(t *testing.T) {
	got := newScene(t).Start(ours(t), []string{"--json", "-d", "a/b", "true"}).End()
	var reply struct{ Error struct{ Message string } }
	if err := json.Unmarshal([]byte(got.Stdout), &reply); err != nil || got.How != "exit status 127" || !strings.Contains(reply.Error.Message, "a/b") {
		t.Errorf("got %+v (%v)", got, err)
	}
}

func TestJournalHasOneEntryForEachRun(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	s := newScene(t)
	finish := s.occupy(ours(t))
	var callers []*proctest.Process
	for range 5 {
		callers = append(callers, s.queue(ours(t), proctest.Script("exit 3")))
	}
	finish()
	for _, caller := range callers {
		caller.WantExit(3, "")
	}
	testenv.Output(t, "journalctl", "--sync")
	var got []string
	for line := range strings.Lines(testenv.Output(t, "journalctl", "-o", "json", "RUNNER_EVENT=finished", "RUNNER_AGENT=job")) {
		var entry map[string]string
		s.Must(json.Unmarshal([]byte(line), &entry))
		if entry["RUNNER_PEAK_MEMORY"] == "0" || entry["RUNNER_RUN_USEC"] == "" || entry["MESSAGE_ID"] == "" {
			t.Errorf("incomplete entry %s", line)
		}
		got = append(got, strings.Join([]string{entry["RUNNER_COHORT_SIZE"], entry["RUNNER_RESULT"], entry["RUNNER_WAIT_STATUS"], entry["MESSAGE"]}, ","))
	}
	slices.Sort(got)
	if want := []string{"1,exited,0,job exited with code 0", "5,exited,768,job exited with code 3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
