package crashtest

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
)

// execution is one job's work, as the agent recorded it.
type execution struct {
	agent, name string
	line        int // of its start
	ended       bool
	run         model.RunID // that claims it
}

// readRecord checks the limits, and returns the executions by mark and the lines of submits by tag.
func (l *load) readRecord() (executions map[string]*execution, submits map[string]int) {
	executions, submits = map[string]*execution{}, map[string]int{}
	live, most := map[string]int{}, 0
	count := func(line, step int, what string, limit int) {
		if live[what] += step; live[what] > limit {
			l.t.Errorf("limit exceeded: line %d of the record has %d at once of %s", line, live[what], what)
		}
	}
	for at, line := range l.AwaitLines("record", 1) {
		var event, agent, slot, mark, name string
		_, err := fmt.Sscan(line, &event, &agent, &slot, &mark, &name)
		must(l.t, err)
		step := map[string]int{"up": 1, "down": -1, "start": 1, "end": -1}[event]
		switch event {
		case "submit":
			submits[mark] = at
		case "up", "down":
			count(at, step, "host", loadSlots)
			count(at, step, "agent "+agent, loadMax[agent])
			count(at, step, "slot "+slot, 1)
			most = max(most, live["host"])
		case "start":
			executions[mark] = &execution{agent: agent, name: name, line: at}
		case "end":
			executions[mark].ended = true
		}
		if (event == "start" || event == "end") && !strings.HasSuffix(agent, "once") {
			count(at, step, "key "+agent+" "+name, 1)
		}
	}
	equal(l.t, "processes left", live["host"], 0)
	l.t.Logf("at most %d of %d slots were in use", most, loadSlots)
	return executions, submits
}

// audit compares the agents' record with all that the daemon says and has said.
func (l *load) audit() {
	t := l.t
	executions, submits := l.readRecord()
	views, err := l.client.List(t.Context(), model.Filter{})
	must(t, err)
	slices.Reverse(views)

	runs := map[model.RunID]*execution{}
	results := map[model.RunID]finishedEntry{}
	for _, view := range views {
		job := view.Job
		submitted, known := l.accepted[job.ID]
		delete(l.accepted, job.ID)
		if !known || job.Outcome == nil || job.Agent != submitted.spec.Agent || !slices.Equal(job.Args, submitted.spec.Args) {
			t.Fatalf("job %+v is unfinished, or is not what was submitted: %+v", job, submitted)
		}
		result := job.Outcome.Result
		if strconv.Itoa(result.ExitStatus()) != job.Args[1] || !reflect.DeepEqual(l.told[job.ID], job.Outcome) {
			t.Errorf("wrong status: job %d %q %s, and its waiter was told %+v", job.ID, job.Args, result, l.told[job.ID])
		}
		results[job.Run] = finishedEntry{job.Run, result.Kind.String(), int(result.Status)}

		var output strings.Builder
		_, err := l.client.Logs(t.Context(), &api.LogsRequest{Job: job.ID}, &output, &output)
		must(t, err)
		mark, _, _ := strings.Cut(output.String(), " ")
		e := executions[mark]
		if e == nil || !e.ended || e.agent != job.Agent || e.name != job.Args[0] || output.String() != mark+" begins\n"+mark+" ends\n" {
			t.Fatalf("wrong output: job %d %q has %q, from %+v", job.ID, job.Args, output.String(), e)
		}
		if followed, was := l.followed[job.ID]; was && followed != output.String() {
			t.Errorf("wrong output: the follower of job %d got %q, not %q", job.ID, followed, output.String())
		}
		if e.line < submits[submitted.tag] {
			t.Errorf("job %d was answered by a run that started before it", job.ID)
		}
		if e.run != 0 && (e.run != job.Run || strings.HasSuffix(job.Agent, "once")) {
			t.Errorf("job %d of run %d has the output of run %d", job.ID, job.Run, e.run)
		}
		if runs[job.Run] == nil {
			submits[mark] = e.line
			l.expectTriggered(job, mark)
		}
		e.run, runs[job.Run] = job.Run, e
	}
	for id := range l.accepted {
		t.Errorf("job %d was lost", id)
	}
	for _, e := range executions {
		if e.run == 0 {
			t.Errorf("run twice: no job has the output of %+v", e)
		}
	}
	journal := awaitFinished(t, len(results))
	for run, want := range results {
		equal(t, "the journal's result", journal[run], want)
	}
	t.Logf("%d kills, %d jobs, %d runs, %d executions, %d results in the journal, %d jobs followed",
		*kills, len(views), len(runs), len(executions), len(journal), len(l.followed))
}

// expectTriggered adds the job that a run's then must have submitted.
func (l *load) expectTriggered(job model.Job, tag string) {
	next := map[string]string{"keyed": "next-once", "next-once": "warm"}[job.Agent]
	triggered := job.Outcome.Triggered
	switch due := next != "" && job.Outcome.Result.Success(); {
	case due && len(triggered) == 1:
		l.accepted[triggered[0]] = submission{model.Spec{Agent: next, Args: job.Args}, tag}
	case due || len(triggered) > 0:
		l.t.Errorf("job %d of %s triggered %v", job.ID, job.Agent, triggered)
	}
}
