package watershed_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
)

// agree runs a case through both programs, each in a scene of its own.
func agree[T comparable](t *testing.T, name string, observe func(s scene, p program) T) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		s := newScene(t)
		if got, want := observe(s, s.link()), observe(newScene(t), theirs(t)); got != want {
			t.Errorf("\n  ours %+v\ntheirs %+v", got, want)
		}
	})
}

func TestAgreesOnALoneCall(t *testing.T) {
	type seen struct {
		proctest.Ending
		files string
		mode  os.FileMode
	}
	// Each case is a line of shell, in which W is the program.
	cases := []string{
		`W -d state true`,
		`W -d state sh -c 'echo out; echo err >&2; exit 3'`,
		`W -d state sh -c 'exit 127'`,
		`W -d state sh -c 'exit 255'`,
		`W -d state sh -c 'echo $0; cat' <script`,
		`W -d state sh -c 'cat <&3; cat <&19' 3<script 19<script`,
		`A='b c' W -d state printenv A`,
		`W -d state printf '[%s]' '' ' ' '$x' -d $'caf\xe9' $'a\nb'`,
		`W -d state missing`,
		`W -d state ./missing`,
		`W -d state ''`,
		`W -d state -`,
		`W -d state -- -i`,
		`W -d state ./plain`,
		`W -d state /`,
		`W -d state ./script a 'b c'`,
		`PATH=$PWD W -d state plain`,
		`PATH=. W -d state script a`,
		`PATH=/none: W -d state script a`,
		`unset PATH; W -d state echo found`,
		`trap '' HUP INT; W -d state sh -c 'kill -HUP $$; kill -INT $$; echo ignored'`,
		`W -dstate -ijob ls state`,
		`W -d other -d state -i a -i b ls state`,
		`W ----state-dir state ----command-id=x ls state`,
		`W ----s state ----c x ls state`,
		`W -d state -i '' ls -A state`,
		`W -d state -i .. ls -A state`,
		`W -d state -i /x ls state`,
		`W -d state -i $'caf\xe9' ls state`,
		`mkdir -p state/a; W -d state -i a/b ls state/a`,
		`W -d state -i x stat -c %a state/x.lock`,
		`W -d state -i ` + strings.Repeat("x", 248) + ` true`,
		`W -d state -i ` + strings.Repeat("x", 249) + ` true`,
		`WATERSHED_STATEDIR=state W true`,
		`WATERSHED_STATEDIR=other W -d state true`,
		`W -d state/deeper true`,
		`W -d plain true`,
		`W -d state ls state`,
		`W -d state /bin/sh -c 'ls state' '' 'b c'`,
		`ln -s /bin/ls $'café+_-\xe9 abcdefghijklmnopqrstuvwxyz'; W -d state ./caf* state`,
	}
	for _, signal := range []int{1, 2, 3, 6, 9, 10, 11, 13, 14, 15, 24, 25, 29, 30, 31, 34, 64} {
		cases = append(cases, `ulimit -c 0; W -d state sh -c 'kill -`+strconv.Itoa(signal)+` $$'`)
	}
	for _, line := range cases {
		agree(t, line[:min(len(line), 60)], func(s scene, p program) seen {
			s.Write("plain", "echo plain\n", 0o644)
			s.Write("script", "echo $# $1\n", 0o755)
			ending := s.Start([]string{"bash", "-c", strings.Replace(line, "W ", `exec "$0" `, 1)}, p).End()
			got := seen{Ending: ending, files: strings.Join(s.List("state"), " ")}
			if info, err := os.Stat(s.Path("state")); err == nil {
				got.mode = info.Mode()
			}
			return got
		})
	}
}

func TestAgreesOnBadUsage(t *testing.T) {
	for _, line := range []string{"", "-x true", "-d", "-d state -i", "--bogus true", "-d state --", "-h"} {
		agree(t, line, func(s scene, p program) proctest.Ending {
			caller := s.Command(p, strings.Fields(line))
			caller.Args[0] = "watershed"
			ending := caller.Begin().End()
			// Ours goes on to list one more option.
			ending.Stdout, _, _ = strings.Cut(ending.Stdout, "<id>")
			ending.Stderr, _, _ = strings.Cut(ending.Stderr, "<id>")
			return ending
		})
	}
}

func TestAgreesOnAnAccountsDirectory(t *testing.T) {
	testenv.NeedRoot(t)
	for _, line := range []string{`HOME=$PWD exec "$0" ls -A .watershed`, `unset HOME; exec "$0" true`, `mkdir -m 500 shut; exec "$0" -d shut/state true`} {
		agree(t, line, func(s scene, p program) proctest.Ending {
			s.Must(os.Chmod(s.Dir, 0o777))
			caller := s.Command([]string{"sh", "-c", line}, p)
			testenv.AsUser(s.T, caller.Cmd, "nobody")
			return caller.Begin().End()
		})
	}
}

// joined returns what a caller sees when it finds these bytes in its cohort.
func (s scene) joined(p program, status string) proctest.Ending {
	finish := s.occupy(p)
	joiner := s.queue(p, []string{"echo", "ran"})
	cohort, err := os.OpenFile(s.Path("state/job.cohort"), os.O_WRONLY, 0)
	s.Must(err)
	defer cohort.Close()
	s.Must(os.Remove(cohort.Name()))
	_, err = cohort.WriteString(status)
	s.Must(err)
	finish()
	return joiner.End()
}

func TestAgreesOnAJoinedCall(t *testing.T) {
	for name, status := range map[string]string{
		"success": "\x00\x00\x00\x00", "SIGPIPE": "\x0d\x00\x00\x00", "SIGTERM": "\x0f\x00\x00\x00", "core": "\x8b\x00\x00\x00",
		"stopped": "\x7f\x13\x00\x00", "short": "\x00", "long": "\x00\x00\x00\x00\x00", "nobody ran it": "",
	} {
		agree(t, name, func(s scene, p program) proctest.Ending { return s.joined(p, status) })
	}
}

func TestJoinerGetsTheRealExitCode(t *testing.T) {
	const exit3 = "\x00\x03\x00\x00"
	want := newScene(t).joined(theirs(t), exit3)
	if want.How != proctest.Exit(0).How {
		t.Errorf("the C program now ends with %s: correct the list of differences", want.How)
	}
	want.How = proctest.Exit(3).How
	if got := newScene(t).joined(ours(t), exit3); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// Each program reads the status that the other writes.
func TestStatusCrossesBetweenPrograms(t *testing.T) {
	for _, test := range []struct {
		command []string
		message string
	}{
		{proctest.Script("exit 3"), "`joiner' failed with error exit status 3 (in another invocation)"},
		{proctest.Script("kill $$"), "`joiner' died due to fatal signal Terminated"},
		{[]string{"missing"}, "`joiner' failed with error exit status 127 (in another invocation)"},
	} {
		for _, pair := range [][2]program{{ours(t), theirs(t)}, {theirs(t), ours(t)}} {
			s := newScene(t)
			finish := s.occupy(pair[0])
			runner, joiner := s.queue(pair[0], test.command), s.queue(pair[1], []string{"joiner"})
			resume := s.suspend(joiner)
			finish()
			runner.End()
			resume()
			if got := joiner.End().Stderr; got != "watershed: "+test.message+"\n" {
				t.Errorf("%s after %s said %q, want %q", pair[1], pair[0], got, test.message)
			}
			s.wantClean()
		}
	}
}

func TestMixedCallersCauseOneMoreRun(t *testing.T) {
	programs := []program{ours(t), theirs(t)}
	for _, first := range programs {
		s := newScene(t)
		release := s.Hold("run")
		// With the default id, so that the two must agree on it too.
		call := slices.Concat([]string{"-d", "state"}, proctest.Script("say start; hold run; say end"))
		callers := []*proctest.Process{s.Start(first, call)}
		s.Await(1)
		for i := range 60 {
			callers = append(callers, s.Start(programs[i%2], call))
		}
		for _, caller := range callers {
			s.awaitQueued(caller)
		}
		release()
		for _, caller := range callers {
			caller.Want(proctest.Exit(0))
		}
		s.WantLog("start end start end")
		s.wantClean()
	}
}

// Calls arrive at every point of the protocol, beside clean-ups. Each must be
// answered by a run that started after it, and runs must not overlap.
func TestMixedCallersGetFreshRuns(t *testing.T) {
	s := newScene(t)
	s.Write("run", "mkdir running || echo overlap >>log; cp requests new; mv new served; rmdir running", 0o755)
	loop := proctest.Script(`for i in $(seq 25); do
		echo $$-$i >>requests; "$@" -d state ./run && grep -qx $$-$i served || say stale
	done`)
	callers := []*proctest.Process{s.Start(proctest.Script(`for i in $(seq 25); do "$@" -d state --cleanup || exit; done`), []string{"sh"}, ours(t))}
	for range 4 {
		callers = append(callers, s.Start(loop, []string{"sh"}, ours(t)), s.Start(loop, []string{"sh"}, theirs(t)))
	}
	for _, caller := range callers {
		caller.Want(proctest.Exit(0))
	}
	s.WantLog("")
	s.wantClean()
}
