package sched

import (
	"container/heap"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

type job struct {
	*model.Job
	cohort *cohort // nil while it awaits other jobs, and once it has finished
	index  int32   // in cohort.members
	place  int32   // in its agent's backlog; -1 unless it waits
	epoch  uint64  // of its last change
}

// cohort is a set of jobs that one run answers. A waiting cohort is not saved:
// it follows from its members.
type cohort struct {
	id      model.RunID
	lane    coalesce.Lane
	members []*job
	epoch   uint64 // of its last change
	summary

	readyAt  model.Time
	queue    *queue // nil behind its lane's live run, without an agent, or started
	position int32
	foreseen bool // it has been in a Forecast

	live *liveRun // nil until it starts
}

// summary is what follows from a cohort's members.
type summary struct {
	oldest              model.JobID // its place in the queue
	newest              *job
	firstJoin, lastJoin model.Time
	notBefore           model.Time
	priority            int32
	urgent              bool
	retrying            bool // a member has failed an attempt
}

type liveRun struct {
	unit    *unit
	args    []string
	started model.Time
	pending bool // its Launch or Assign has not left the core yet
}

func (s *summary) include(j *job) {
	if s.newest == nil {
		*s = summary{oldest: j.ID, newest: j, firstJoin: j.Joined, priority: j.Priority}
	}
	if j.ID > s.newest.ID {
		s.newest = j
	}
	s.oldest = min(s.oldest, j.ID)
	s.firstJoin, s.lastJoin = min(s.firstJoin, j.Joined), max(s.lastJoin, j.Joined)
	s.notBefore = max(s.notBefore, j.NotBefore)
	s.priority = max(s.priority, j.Priority)
	s.urgent = s.urgent || j.Urgent
	s.retrying = s.retrying || j.Failures > 0
}

func (co *cohort) add(j *job) {
	j.cohort, j.index = co, int32(len(co.members))
	co.members = append(co.members, j)
	co.include(j)
}

func (co *cohort) summarise() {
	co.summary = summary{}
	for _, j := range co.members {
		co.include(j)
	}
}

// sortedMembers returns the members by id.
func (co *cohort) sortedMembers() []*job {
	slices.SortFunc(co.members, func(a, b *job) int { return int(a.ID - b.ID) })
	for i, j := range co.members {
		j.index = int32(i)
	}
	return co.members
}

// argsFor returns the arguments that the cohort's command gets.
func (co *cohort) argsFor(mode coalesce.Mode) []string {
	if co.newest == nil || mode == coalesce.ByAgent && !co.newest.Alone {
		return nil
	}
	return co.newest.Args
}

func idsOf(jobs []*job) []model.JobID {
	ids := make([]model.JobID, len(jobs))
	for i, j := range jobs {
		ids[i] = j.ID
	}
	return ids
}

func laneOf(mode coalesce.Mode, spec *model.Spec) coalesce.Lane {
	lane := coalesce.Lane{Selector: spec.Host}
	if len(spec.Attributes) > 0 {
		lane.Selector += " " + strings.Join(spec.Attributes, " ")
	}
	if spec.Alone {
		return lane
	}
	words := spec.Args
	if context := spec.Context; context != nil {
		// No argument holds a NUL, so this word cannot be taken for one.
		words = append(slices.Clip(words), "\x00", string(context.Payload))
		for _, name := range slices.Sorted(maps.Keys(context.Meta)) {
			words = append(words, name, context.Meta[name])
		}
	}
	lane.Key = coalesce.KeyOf(mode, spec.Agent, words, spec.Key)
	return lane
}

// join puts a job in its lane's waiting cohort, and reports whether there was
// one. A new cohort takes id, or a fresh one if that is 0.
func (c *Core) join(j *job, id model.RunID) (joined bool) {
	mode := coalesce.Never // an agent that is gone has no rule to collapse by
	if a := c.agents[j.Agent]; a != nil {
		mode = a.Coalesce
	}
	lane := laneOf(mode, &j.Spec)
	co := c.table.Accumulating(lane)
	if joined = co != nil; !joined {
		if id == 0 {
			id = c.nextRun()
		}
		co = &cohort{id: id, lane: lane}
		c.table.Open(lane, co)
	}
	if j.Run != co.id {
		j.Run = co.id
		c.touchJob(j)
	}
	co.epoch = max(co.epoch, j.epoch)
	before := co.summary
	co.add(j)
	if !joined || co.readyAt != 0 || co.notBefore != 0 ||
		before.oldest != co.oldest || before.priority != co.priority || before.urgent != co.urgent {
		c.place(co)
	}
	return joined
}

func (c *Core) nextRun() model.RunID {
	c.meta.LastRun++
	return c.meta.LastRun
}

// leave takes a job out of its cohort. The cohort's summary is brought up to
// date once, at the next Dispatch, however many members leave.
func (c *Core) leave(j *job) {
	co := j.cohort
	if co == nil {
		return
	}
	last := len(co.members) - 1
	co.members[j.index] = co.members[last]
	co.members[j.index].index = j.index
	co.members[last], co.members = nil, co.members[:last]
	j.cohort, co.epoch = nil, c.changes.epoch
	if co.live == nil && last == 0 {
		co.dequeue()
		c.table.Abandon(co.lane)
	}
	c.stale = append(c.stale, co)
}

func (c *Core) refreshStale() {
	slices.SortFunc(c.stale, func(a, b *cohort) int { return int(a.id - b.id) })
	for _, co := range slices.Compact(c.stale) {
		if len(co.members) == 0 {
			continue
		}
		co.dequeue()
		co.summarise()
		if co.live == nil {
			c.place(co)
		}
	}
	c.stale = nil
}

// place puts a waiting cohort in the queue that its state calls for.
func (c *Core) place(co *cohort) {
	co.dequeue()
	a := c.agents[co.newest.Agent]
	if a == nil {
		return
	}
	co.readyAt = co.notBefore
	if a.Debounce > 0 {
		co.readyAt = max(co.readyAt, min(co.lastJoin.Add(a.Debounce), co.firstJoin.Add(a.MaxDelay)))
	}
	switch {
	case co.readyAt > c.now:
		heap.Push(&c.delayed, co)
	case c.table.Blocker(co.lane, "") == nil:
		cl := a.classOf(co)
		heap.Push(&cl.ready, co)
		cl.activate()
	}
}

// shiftWaits moves every deadline along with a step of the clock.
func (c *Core) shiftWaits(step time.Duration) {
	shift := func(t *model.Time) {
		if *t != 0 {
			*t = t.Add(step)
		}
	}
	for _, j := range c.sortedJobs() {
		if j.Outcome == nil {
			shift(&j.Joined)
			shift(&j.NotBefore)
			c.touchJob(j)
		}
	}
	c.Reload(c.config)
}
