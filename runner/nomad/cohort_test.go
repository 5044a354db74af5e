package nomad_test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/nomadtest"
	"example.org/unit-runner/runner/testenv"
)

func duplicatesCauseOneMoreRun(s scene) {
	first, rest := s.cohort("dup", shellTask("sh", `gate dup; echo "run $RUNNER_RUN for $(wc -l <$RUNNER_TRIGGERS)"; echo warning >&2`), 10)
	s.daemon.Write("dup", "")
	runs := s.daemon.AwaitLines("dup.runs", 2)
	alloc := s.expect(first, ending{status: "complete", stdout: "run " + runs[0] + " for 1\n", stderr: "warning\n"})
	s.expectEvent(alloc, "The agent's limits and environment apply, not the task's")
	joined := 0
	for _, job := range rest {
		if s.expect(job, ending{status: "complete", stdout: "run " + runs[1] + " for 10\n", stderr: "warning\n"}).Says("joined run " + runs[1] + " ") {
			joined++
		}
	}
	if s.expectRuns("dup", 2); joined != 9 {
		s.Errorf("%d tasks say that they joined, want all but the one that opened the cohort", joined)
	}
}

func failureReachesEveryMember(s scene) {
	first, rest := s.cohort("fail", shellTask("sh", "gate fail; echo no >&2; exit 42"), 3)
	s.daemon.Write("fail", "")
	for _, job := range append(rest, first) {
		s.expect(job, ending{status: "failed", code: 42, stderr: "no\n"})
	}
	s.expectRuns("fail", 2)
}

func limitHoldsOnEachNode(s scene) {
	task := shellTask("pair", "echo + >>pair.log; gate pair; sleep 0.05; echo - >>pair.log")
	s.Register(nomadtest.Job{Name: "pair", Task: task + "affinity {\nattribute = \"${node.unique.name}\"\nvalue = \"node0\"\n}"})
	s.Register(nomadtest.Job{Name: "pair1", Task: task + "affinity {\nattribute = \"${node.unique.name}\"\nvalue = \"node1\"\n}"})
	var jobs []string
	for i := range 40 {
		jobs = append(jobs, s.Dispatch([]string{"pair", "pair1"}[i%2], fmt.Sprint(i), ""))
	}
	waiting := 0
	for _, job := range jobs {
		const reason = "agent pair is at its max of 2"
		if s.Await(job, "a run or a reason", func(a nomadtest.Alloc) bool { return a.Says("started, for 1 job") || a.Says(reason) }).Says(reason) {
			waiting++
		}
	}
	if waiting != 36 {
		s.Errorf("%d tasks wait, want 36", waiting)
	}
	for _, node := range s.cluster.Clients {
		node.Daemon.AwaitLines("pair.runs", 2)
		node.Daemon.Write("pair", "")
	}
	placed := map[string]int{}
	for _, job := range jobs {
		placed[s.expect(job, ending{status: "complete"}).NodeName]++
	}
	for _, node := range s.cluster.Clients {
		live, most, runs := 0, 0, 0
		for step := range strings.FieldsSeq(node.Daemon.Read("pair.log")) {
			if step == "+" {
				live, runs = live+1, runs+1
			} else {
				live--
			}
			most = max(most, live)
		}
		if most != 2 || runs != placed[node.Name] {
			s.Errorf("%s had %d runs for %d tasks, and %d at once", node.Name, runs, placed[node.Name], most)
		}
	}
}

// nomad runs a command that must succeed.
func (s scene) nomad(stdin string, args ...string) string {
	s.Helper()
	cmd := nomadtest.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	result := testenv.Capture(s.T, cmd)
	if result.Status != 0 {
		s.Fatalf("nomad %q: %+v", args, result)
	}
	return result.Stdout
}

func exampleWorks(s scene) {
	s.nomad("", "job", "run", filepath.Join(testenv.Root(), "testdata/nomad/publish.nomad.hcl"))
	dispatched := regexp.MustCompile(`\S+/dispatch-\S+`)
	job := dispatched.FindString(s.nomad("fixed a typo\n", "job", "dispatch", "-detach", "-meta", "site=docs", "publish", "-"))
	alloc := s.AwaitEnd(job)
	logs := s.nomad("", "alloc", "logs", alloc.ID)
	want := regexp.MustCompile(`^publishing docs for:\n{"id":\d+,"args":\["docs"\],"payload":"fixed a typo\\n",.*"meta":{"site":"docs"}}\n$`)
	if alloc.NodeName != "node1" || alloc.ClientStatus != "complete" || !want.MatchString(logs) {
		s.Errorf("only node1 has the agent; got %+v with the logs %q", alloc, logs)
	}

	s.nomad("", "job", "run", "-var", "node=node1", filepath.Join(testenv.Root(), "testdata/nomad/pinned.nomad.hcl"))
	job = dispatched.FindString(s.nomad("", "job", "dispatch", "-detach", "-meta", "site=docs", "publish-on-node1"))
	if alloc := s.AwaitEnd(job); alloc.NodeName != "node1" || alloc.ClientStatus != "complete" {
		s.Errorf("the pinned job: %+v", alloc)
	}
}

type trigger struct {
	Payload []byte `json:"payload_base64"`
	Meta    map[string]string
}

func payloadAndMetadata(s scene) {
	const block = `dispatch_payload { file = "some/where" }`
	s.define("apart", shellTask("sh", "cat $RUNNER_TRIGGERS")+block)
	s.define("keyed", shellTask("sh", "cat $RUNNER_TRIGGERS", `key = "one"`, `payload = "some/where"`)+block)
	largest := strings.Repeat("\xe9\x00", 8<<10) // Nomad takes 16 KiB
	dispatches := [][2]string{{"1", largest}, {"1", largest}, {"2", largest}, {"1", "other"}}
	s.daemon.Run("pause")
	var apart, keyed []string
	for _, d := range dispatches {
		apart, keyed = append(apart, s.Dispatch("apart", d[0], d[1])), append(keyed, s.Dispatch("keyed", d[0], d[1]))
	}
	for _, job := range slices.Concat(apart, keyed) {
		s.AwaitEvent(job, "everything is paused")
	}
	s.daemon.Run("resume")

	check := func(job string, want ...[2]string) {
		s.Helper()
		var got [][2]string
		for line := range strings.Lines(s.Logs(s.AwaitEnd(job), "stdout")) {
			member := testenv.Decode[trigger](s.T, line)
			if got = append(got, [2]string{member.Meta["n"], string(member.Payload)}); len(member.Meta) != 1 {
				s.Errorf("the metadata is %q", member.Meta)
			}
		}
		order := func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }
		if !slices.Equal(slices.SortedFunc(slices.Values(got), order), slices.SortedFunc(slices.Values(want), order)) {
			s.Errorf("%s ran for %.10q, want %.10q", job, got, want)
		}
	}
	check(apart[0], dispatches[:2]...)
	check(apart[2], dispatches[2])
	check(apart[3], dispatches[3])
	check(keyed[0], dispatches...)
}

// jobOf returns the daemon's record of a task's job.
func (s scene) jobOf(alloc nomadtest.Alloc) model.Job {
	s.Helper()
	id, _ := strconv.Atoi(strings.Fields(alloc.Events("Driver")[0].DisplayMessage)[1])
	view, err := client.New(s.daemon.Socket).Show(context.Background(), model.JobID(id))
	if err != nil {
		s.Fatal(err)
	}
	return view.Job
}

func optionsReachTheDaemon(s scene) {
	job := s.launch("options", shellTask("small", `gate options; echo "$RUNNER_HOST [$SECRET]"`, `host = "other"`, "priority = -7", "urgent = true", `key = "k"`)+`env { SECRET = "x" }`)
	alloc := s.AwaitEvent(job, "started, for 1 job, in runner-small-")
	if got := s.jobOf(alloc); got.Priority != -7 || !got.Urgent || got.Key != "k" || !got.Hold {
		s.Errorf("the job is %+v", got)
	}
	s.daemon.Write("options", "")
	s.expect(job, ending{status: "complete", stdout: "other []\n"})
	testenv.Eventually(s.T, "the job's release", func() bool { return !s.jobOf(alloc).Hold })
}
