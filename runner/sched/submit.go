package sched

import (
	"container/heap"
	"slices"
	"strings"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

// Linux takes no longer argument, and with the usual stack limit no more than
// 2 MiB of arguments, environment and pointers; some of that is left for the agent.
const (
	maxArgument = 128<<10 - 1
	maxArgv     = 2<<20 - 256<<10
)

// History holds saved, finished jobs that an event refers to. The caller looks
// them up, since the core cannot.
type History map[model.JobID]*model.Job

// Submit accepts or refuses one job. past must hold those of spec.After that
// the core does not Know.
func (c *Core) Submit(spec model.Spec, uid uint32, past History) model.Admission {
	if err := c.validate(&spec); err != nil {
		return model.Admission{Error: err}
	}
	awaits, failed, err := c.dependencies(spec.After, past)
	if err != nil {
		return model.Admission{Error: err}
	}
	if c.unfinished >= c.config.MaxQueue {
		return model.Admission{Error: model.QueueFull.Errorf("the queue is full (max_queue is %d jobs)", c.config.MaxQueue)}
	}
	j := c.create(&model.Job{Spec: spec, UID: uid, Awaits: awaits})
	joined := false
	if failed != 0 {
		c.finishUnrun([]*job{j}, dependencyFailed(failed))
	} else {
		joined = c.enqueue(j)
	}
	return model.Admission{ID: j.ID, Run: j.Run, Joined: joined}
}

// Remember saves the answer to a submit, for as long as its last job is kept.
func (c *Core) Remember(receipt model.Receipt) {
	for _, admission := range slices.Backward(receipt.Admissions) {
		if j := c.jobs[admission.ID]; j != nil {
			j.Token = receipt.Token
			c.touchJob(j)
			c.changes.batch.Receipts = append(c.changes.batch.Receipts, receipt)
			return
		}
	}
}

// validate checks a job against the configuration, and puts it in normal form.
func (c *Core) validate(spec *model.Spec) *model.Error {
	if size := spec.Size(); size > model.MaxJobSize {
		return model.Invalid.Errorf("the job has %d bytes, and the limit is 1 MiB; pass a file name instead", size)
	}
	if len(spec.Attributes) > 0 {
		spec.Attributes = slices.Compact(slices.Sorted(slices.Values(spec.Attributes)))
	}
	a, err := c.agentFor(spec)
	if err != nil {
		return err
	}
	spec.Agent = a.Name // shares one string among all its jobs
	if spec.Key != "" && (a.Coalesce == coalesce.Never || spec.Alone) {
		return model.Invalid.Errorf("agent %s has coalesce: none, so its jobs cannot have a key", a.Name)
	}
	fits := false
	for _, p := range a.placements {
		if p.Fits(spec.Host, spec.Attributes) {
			fits = true
			if err := checkArgs(spec, a, p.Program); err != nil {
				return err
			}
		}
	}
	if !fits {
		return model.Invalid.Errorf("agent %s does not run %s", a.Name, describeSelector(spec))
	}
	return nil
}

func (c *Core) agentFor(spec *model.Spec) (*agent, *model.Error) {
	if err := c.checkScope(model.Scope{Agent: spec.Agent, Host: spec.Host}); err != nil {
		return nil, err
	}
	if spec.Agent != "" {
		return c.agents[spec.Agent], nil
	}
	if spec.Host == "" && len(spec.Attributes) == 0 && len(c.config.Agents) != 1 {
		return nil, model.Invalid.Errorf("the job names no agent")
	}
	for _, definition := range c.config.Agents {
		if slices.ContainsFunc(definition.Placements, func(p *agentconf.Placement) bool { return p.Fits(spec.Host, spec.Attributes) }) {
			return c.agents[definition.Name], nil
		}
	}
	return nil, model.NotFound.Errorf("no agent runs %s", describeSelector(spec))
}

// checkScope refuses an agent or host that the configuration does not have.
func (c *Core) checkScope(scope model.Scope) *model.Error {
	var names []string
	if scope.Agent != "" && c.agents[scope.Agent] == nil {
		for _, a := range c.config.Agents {
			names = append(names, a.Name)
		}
		return Unknown("agent", scope.Agent, names)
	}
	if _, known := c.config.Host(scope.Host); scope.Host != "" && !known {
		for _, h := range c.hosts {
			names = append(names, h.Name)
		}
		return Unknown("host", scope.Host, names)
	}
	return nil
}

// Unknown is the error for a name that is not among the known ones.
func Unknown(what, name string, known []string) *model.Error {
	if near := agentconf.Nearest(name, known); near != "" {
		return model.NotFound.Errorf("unknown %s %.80q (did you mean %s?)", what, name, near)
	}
	if len(known) == 0 || len(known) > 8 {
		return model.NotFound.Errorf("unknown %s %.80q", what, name)
	}
	return model.NotFound.Errorf("unknown %s %.80q (known: %s)", what, name, strings.Join(known, ", "))
}

func describeSelector(spec *model.Spec) string {
	var parts []string
	if spec.Host != "" {
		parts = append(parts, "on host "+spec.Host)
	}
	if len(spec.Attributes) > 0 {
		parts = append(parts, "with the attributes "+agentconf.QuoteWords(spec.Attributes))
	}
	return strings.Join(parts, " ")
}

// checkRemote covers the jobs that pass arguments although their agent's rule does not.
func checkRemote(spec *model.Spec, program *agentconf.Program) *model.Error {
	if program.RemoteShell && spec.Alone && len(spec.Args) > 0 {
		return model.Invalid.Errorf("agent %s runs ssh, whose remote shell would interpret the arguments; set its input to stdin", spec.Agent)
	}
	return nil
}

func checkArgs(spec *model.Spec, a *agent, program *agentconf.Program) *model.Error {
	if err := checkRemote(spec, program); err != nil {
		return err
	}
	input, passed, argv := program.Input, a.Coalesce != coalesce.ByAgent || spec.Alone, 0
	for i, arg := range spec.Args {
		argv += len(arg) + 9
		switch {
		case strings.IndexByte(arg, 0) >= 0:
			return model.Invalid.Errorf("argument %d holds a NUL byte", i+1)
		case !passed:
		case input == agentconf.InputStdin && strings.IndexByte(arg, '\n') >= 0:
			return model.Invalid.Errorf("argument %d holds a newline, and agent %s reads a job as one line", i+1, a.Name)
		case input == agentconf.InputArgs && len(arg) > maxArgument:
			return model.Invalid.Errorf("argument %d has %d bytes, and the kernel's limit is %d", i+1, len(arg), maxArgument)
		case input == agentconf.InputArgs && argv > maxArgv:
			return model.Invalid.Errorf("%d arguments are more than the kernel takes", len(spec.Args))
		}
	}
	return nil
}

// dependencies returns which of after are unfinished, and the first that failed.
func (c *Core) dependencies(after []model.JobID, past History) (awaits []model.JobID, failed model.JobID, err *model.Error) {
	if len(after) == 0 {
		return nil, 0, nil
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(after))) {
		switch record := c.lookUp(id, past); {
		case record == nil:
			return nil, 0, model.NoSuchJob(id)
		case record.Outcome == nil:
			awaits = append(awaits, id)
		case failed == 0 && !record.Outcome.Result.Success():
			failed = id
		}
	}
	return awaits, failed, nil
}

func (c *Core) lookUp(id model.JobID, past History) *model.Job {
	if j := c.jobs[id]; j != nil {
		return j.Job
	}
	return past[id]
}

func (c *Core) create(record *model.Job) *job {
	c.meta.LastJob++
	record.ID, record.Submitted = c.meta.LastJob, c.now
	j := &job{Job: record}
	c.open(j)
	c.touchJob(j)
	c.tally(j.Agent).Submitted++
	return j
}

// open enters an unfinished job in the indexes.
func (c *Core) open(j *job) {
	c.jobs[j.ID] = j
	c.unfinished++
	c.peak = max(c.peak, c.unfinished)
	heap.Push(&c.account(j.Agent).waiting, j)
	for _, id := range j.Awaits {
		c.dependants[id] = append(c.dependants[id], j)
	}
}

// close takes a job out of the counts of unfinished jobs.
func (c *Core) close(j *job) {
	c.unfinished--
	if a := c.account(j.Agent); j.place >= 0 {
		heap.Remove(&a.waiting, int(j.place))
	} else {
		a.running--
	}
}

// enqueue lets a new job join a cohort, unless it awaits other jobs.
func (c *Core) enqueue(j *job) (joined bool) {
	event := model.EventQueued
	if len(j.Awaits) == 0 {
		j.Joined = c.now
		if joined = c.join(j, 0); joined {
			event = model.EventJoined
		}
	}
	// A burst of duplicates makes one notice.
	if notices := c.changes.batch.Notices; joined && len(notices) > 0 {
		if last := &notices[len(notices)-1]; last.Event == event && last.Run == j.Run {
			last.Jobs = append(last.Jobs, j.ID)
			return joined
		}
	}
	c.notice(model.Notice{Event: event, Agent: j.Agent, Host: j.Host, Run: j.Run, Jobs: []model.JobID{j.ID}})
	return joined
}
