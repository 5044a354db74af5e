package fossfront_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/proctree/proctest"
	"example.org/unit-runner/runner/testenv"
	"example.org/unit-runner/runner/version"
)

func parallelSite(t *testing.T) *site {
	t.Parallel()
	return newSite(t)
}

// leftovers returns the temporary state directories in a site.
func (s *site) leftovers() int {
	dirs, _ := filepath.Glob(s.path("foss-scheduler-*"))
	return len(dirs)
}

func TestOutputIsWholeAndEachProcessHasItsNumber(t *testing.T) {
	s := parallelSite(t).scheduler("s", "%Host localhost 2 1\nagent=a max=2 $ME | ./chatter")
	// The two jobs print by turns, so both processes live at once.
	s.write("chatter", `#!/bin/sh
echo OK
while read -r me other; do
	for turn in 1 2; do
		echo "$me$turn"; touch "$me$turn"
		until [ -e "$other$turn" ]; do sleep 0.01; done
	done
	echo "$THREAD_UNIQUE" >>ran; echo OK
done`)
	result := s.try("\ufeffagent=a | x y\r\n\r\n!agent=a host=localhost | y x", "-I", "-q")
	if result.Status != 0 || result.Stderr != "" || result.Stdout != "x1\nx2\ny1\ny2\n" && result.Stdout != "y1\ny2\nx1\nx2\n" {
		t.Fatalf("%+v", result)
	}
	expect(t, "THREAD_UNIQUE", fmt.Sprint(slices.Sorted(slices.Values(s.ran()))), "[0 1]")
	expect(t, "directories left", s.leftovers(), 0)
}

func TestBarrierFailuresAndHosts(t *testing.T) {
	s := parallelSite(t).scheduler("s", "%Host h 2\nagent=slow $ME | sleep 0.2; ./agent\nagent=a |")
	result := s.try("agent=slow | say one\nscheduler=wait |\nagent=a | fail\nagent=a host=far | say far\nagent=a | say two\n", "-I")
	expect(t, "the result", testenv.Result{Stdout: result.Stdout, Status: result.Status}, testenv.Result{Stdout: "one\ntwo\n", Status: 1})
	expectText(t, result.Stderr, `line 4: unknown host "far"`, "a fail (job 2) exited with code 3 before it answered OK")
	expect(t, "a failure alone", s.try("a fail\n", "-I").Status, 1)
	expect(t, "-H", s.try("agent=a host=far | say far\n", "-IHq"), testenv.Result{Stdout: "far\n"})
}

func TestVerbosity(t *testing.T) {
	s := parallelSite(t).scheduler("s", "")
	for _, c := range []struct{ setting, flags, want string }{
		{"", "-Iq", ""}, {"", "-I", "started"}, {"", "-Iv", "started queued"}, {"", "-Ivq", "queued"},
		{"%Verbose 1", "-I", "started queued"}, {"%Verbose 1", "-Ivv", "started queued THREAD_UNIQUE"},
	} {
		s.configure(c.setting + "\nagent=a |")
		log := s.try("a x\n", c.flags).Stderr
		got := slices.DeleteFunc([]string{"started", "queued", "THREAD_UNIQUE"}, func(word string) bool { return !strings.Contains(log, word) })
		expect(t, c.setting+" "+c.flags, strings.Join(got, " "), c.want)
	}
}

func TestBadCommandLines(t *testing.T) {
	s := parallelSite(t).scheduler("s", "agent=a |")
	expect(t, "--version", s.try("", "--version").Stdout, "foss-scheduler "+version.Number+"\n")
	for flags, message := range map[string]string{
		"-x": "see foss-scheduler --help", "--db=": "--db is empty", "-IR": "-R needs a database", "-I second.conf": "at most 1",
		"-I -L missing/log": "missing/log", "-i --db=host=" + s.dir: "failed to connect", "--db=port=x": "invalid port",
	} {
		result := s.try("", strings.Fields(flags)...)
		expect(t, flags, result.Status, 125)
		expectText(t, result.Stderr, message)
	}
	s.configure("agent=a |\nno bar")
	result := s.try("", "-d", "-L", "s.log")
	expect(t, "-d with a bad file", result.Status, 125)
	expectText(t, result.Stderr, "s.conf:2")
	expectText(t, s.read("s.log"), "s.conf:2")
}

func TestInterruptAndTerminate(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			s := parallelSite(t).scheduler("s", oneSlot)
			cmd := s.command("-I", "-L", "s.log")
			stdin, err := cmd.StdinPipe()
			s.check(err)
			s.startCommand(cmd)
			fmt.Fprint(stdin, "a hold gate\na never\n")
			agent := s.holder("gate")
			s.signal(syscall.SIGUSR1)
			s.awaitLog("agent a: 1 running, 1 waiting")
			if s.signal(signal); signal == syscall.SIGINT {
				s.awaitLog("a never (job 2) was cancelled")
				s.write("gate", "")
				s.awaitLog("job 1 succeeded")
			}
			expect(t, "the status", s.wait(), 1)
			expect(t, "runs, a live agent, directories", fmt.Sprint(len(s.ran()), exists(agent), s.leftovers()), "1 false 0")
		})
	}
}

func TestClosedStdoutStopsTheRuns(t *testing.T) {
	s := parallelSite(t).scheduler("s", oneSlot)
	read, write, err := os.Pipe()
	s.check(err)
	read.Close()
	defer write.Close()
	cmd := s.command("-Iq")
	cmd.Stdin, cmd.Stdout = strings.NewReader("a say x\na hold gate\n"), write
	_ = cmd.Run()
	expect(t, "the status and the directories left", fmt.Sprint(cmd.ProcessState.ExitCode(), s.leftovers()), "125 0")
}

func TestLivesBesideARunnerDaemon(t *testing.T) {
	s := parallelSite(t).scheduler("s", "agent=a |")
	d := testenv.StartDaemon(t, "agents: {a: {command: [echo]}}")
	d.Run("pause")
	theirs := d.Run("submit", "a", "theirs")
	beside := func(flags ...string) testenv.Result {
		cmd := s.command(flags...)
		cmd.Env, cmd.Stdin = append(cmd.Env, "RUNNER_STATE_DIR="+d.StateDir, "RUNNER_SOCKET="+d.Socket), strings.NewReader("a say ours\n")
		return testenv.Capture(t, cmd)
	}
	result := beside("-I")
	expect(t, "the output", fmt.Sprint(result.Stdout, result.Status), "ours\n0")
	expectText(t, result.Stderr, "serving another socket")
	expectText(t, beside("-I", "--socket", d.Socket).Stderr, "another daemon is using it")

	// No server listens in the site, so this one waits for its database.
	background := []string{"-d", "-L", "s.log", "--db", "host=" + s.dir}
	t.Cleanup(func() { s.try("", "-k", "--state-dir", d.StateDir) })
	expect(t, "-d", beside(background...), testenv.Result{})
	s.runner("submit", "--socket", d.StateDir+"/foss-scheduler/socket", "--wait", "a", "say submitted")
	s.awaitLog("\nsubmitted\n")
	expectText(t, beside(background...).Stderr, "another scheduler is using")
	expect(t, "-k elsewhere", s.try("", "-k", "--state-dir", s.dir).Stdout, "found no scheduler that this account can stop\n")
	expect(t, "-k", s.try("", "-k", "--state-dir", d.StateDir).Stdout, "stopped 1 scheduler\n")
	expect(t, "the daemon's job", d.Show(theirs).State, "waiting")
	expect(t, "runs", len(s.ran()), 2)
}

// A scheduler that is killed while it forks leaves its lock with the child.
func TestLingeringLockIsWaitedOut(t *testing.T) {
	s := parallelSite(t).scheduler("s", "agent=a |")
	s.check(os.MkdirAll(s.path("s/foss-scheduler"), 0o700))
	lock, err := os.Create(s.path("s/foss-scheduler/foss-scheduler.lock"))
	s.check(err)
	defer lock.Close()
	s.check(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	s.process = s.command("-L", "s.log", "--db", "host="+s.dir)
	s.check(s.process.Start())
	testenv.Eventually(t, "a try at the lock", func() bool { return proctest.HasOpen(s.process.Process.Pid, lock.Name()) })
	s.check(syscall.Flock(int(lock.Fd()), syscall.LOCK_UN))
	s.awaitLog("serving")
}

func TestAgentTests(t *testing.T) {
	const good = "%Host localhost 2\nagent=warm protocol=line then=cold |\n" +
		"agent=eager protocol=line $ME | echo noise; echo OK; read -r line; echo read >>$DIR/ran\n" +
		"agent=cold protocol=exec $ME | touch $DIR/ran\n"
	s := parallelSite(t).scheduler("s", good)
	result := s.try("", "-t")
	expect(t, "-t", fmt.Sprint(result.Status, strings.Count(result.Stdout, "ok    ")), "0 3")
	expect(t, "an agent did work", exists(s.path("ran")), false)
	expect(t, "-T", s.try("eager x\n", "-TIq").Status, 1) // it leaves without a second OK
	expect(t, "runs after -T", len(s.ran()), 1)

	s.configure(good + "agent=warm protocol=line then=cold $ME | echo OKAY; echo no licence >&2; exit 0\n" +
		"agent=mute protocol=line start_timeout=100ms $ME | sleep 600\nagent=gone protocol=exec $ME | $DIR/missing\n")
	for _, result := range []testenv.Result{
		s.try("", "-t"), s.try("warm x\n", "-TI"), testenv.Capture(t, s.program("runner", "check", "--test", "--launcher=process", "-c", "s.conf")),
	} {
		expect(t, "the status", result.Status, 1)
		expectText(t, result.Stdout+result.Stderr, "FAIL  warm on localhost (s.conf:5) exited with code 0 before it printed OK", "| no licence",
			"did not print OK within 100ms", `missing" is missing or not executable`)
	}
	expect(t, "runs after a failed -T", len(s.ran()), 1)
	report := testenv.Capture(t, s.program("runner", "check", "--json", "--test", "--launcher=process", "-c", "s.conf"))
	expect(t, "the JSON", fmt.Sprint(testenv.Decode[struct{ Tests []struct{ OK bool } }](t, report.Stdout)), "{[{true} {false} {true} {true} {false} {false}]}")
}
