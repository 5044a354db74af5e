package sched_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/model"
)

// The simulation drives the real core as the daemon does, against a fake
// machine, store and clock, and injects a fault at any step. It keeps its own
// record of what really happened, and holds the core's effects and commits
// against that. A seed decides everything.

var (
	seedCount = flag.Uint64("seeds", 4000, "how many seeds TestSimulation tries")
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestSimulation")
)

func TestSimulation(t *testing.T) {
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		if simulate(seed, seen, nil) != nil {
			var trace strings.Builder
			failure := simulate(seed, seen, &trace)
			t.Fatalf("%s\nseed %d: %v\nrepeat it with: go test ./runner/sched -run Simulation -seeds 1 -seed %[2]d", &trace, seed, failure)
		}
	}
	t.Log(seen)
	if *seedCount < 1000 {
		return
	}
	for _, event := range []string{
		"eager assign", "offer taken", "offer given back", "unsaved run", "forgotten run", "reused id", "retracted", "recovery", "triggered", "urgent slot", "shared run",
		"exited", "signaled", "lost", "cancelled", "dependency-failed", "exec-failed", "settled",
	} {
		if seen[event] == 0 {
			t.Errorf("the simulation never came to: %s", event)
		}
	}
}

type sim struct {
	*rand.Rand
	trace *strings.Builder
	seen  map[string]int

	now    model.Time
	boot   int
	faults bool
	// warmth is for the seeds that feed one warm agent, whose runs start ahead of the saves.
	warmth  bool
	config  *config
	disk    disk
	daemon  *daemon
	machine []*process // every unit that is alive, or that the store may name
	truth
}

type step struct {
	weight int
	do     func()
}

func simulate(seed uint64, seen map[string]int, trace *strings.Builder) (failure error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case brokenPromise:
			failure = cause
		default:
			failure = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	s := &sim{Rand: rand.New(rand.NewPCG(seed, 0)), trace: trace, seen: seen, now: epoch, faults: true, disk: newDisk(), truth: newTruth()}
	s.warmth = s.oneIn(2)
	s.reconfigure()
	s.startDaemon()

	// Each seed has its own mix, since some bugs need one fault often and another never.
	steps := []step{{40, s.stepProcess}, {40, s.collect}, {30, s.stepCommitter}, {15, s.submit}}
	if s.warmth {
		steps = append(steps, step{100, s.stepProcess}, step{40, s.collect}, step{8, s.cancel}, step{s.IntN(10), s.crash})
	}
	for _, optional := range []step{
		{8, s.tick}, {15, s.submit}, {60, s.stepProcess}, {60, s.collect}, {4, s.cancel}, {3, s.retry}, {2, s.pause}, {2, s.reload},
		{1, s.retireWarm}, {1, s.stepClock}, {3, s.failCommit}, {3, s.crash}, {1, s.cutPower}, {3, s.harmProcess}, {2, s.settle},
	} {
		steps = append(steps, step{optional.weight * s.IntN(3), optional.do})
	}
	var deck []func()
	for _, st := range steps {
		deck = append(deck, slices.Repeat([]func(){st.do}, st.weight)...)
	}
	for range 100 + s.IntN(500) {
		pick(s, deck...)()
	}
	s.drain()
	return nil
}

// drain stops the faults, and requires the queue to empty on the core's own timers.
func (s *sim) drain() {
	s.logf("faults stop")
	s.faults = false
	s.reload()
	s.resume(model.Scope{})
	for range 10_000 {
		s.settle()
		switch core := s.daemon.core; {
		case slices.ContainsFunc(s.machine, (*process).busy):
			s.stepProcess()
		case core.Wake() != 0:
			s.now = max(s.now, core.Wake())
			s.event(func() {})
		default:
			s.checkDrained()
			return
		}
	}
	s.failf("the queue does not drain")
}

// settle lets the daemon catch up with the machine and the store.
func (s *sim) settle() {
	for d := s.daemon; d.saving || d.core.Epoch() > d.saved || slices.ContainsFunc(d.followers, s.hasNews); {
		s.collect()
		s.stepCommitter()
	}
	s.checkNothingCanStart()
}

func (s *sim) tick() {
	s.now = s.now.Add(pick(s, time.Millisecond, 100*time.Millisecond, time.Second, 5*time.Second))
	s.logf("tick")
	s.event(func() {})
}

func (s *sim) stepClock() {
	by := pick(s, -time.Hour, -2*time.Second, -500*time.Millisecond, time.Hour)
	s.logf("the clock steps by %s", by)
	s.now = s.now.Add(by)
}

func (s *sim) oneIn(n int) bool { return s.IntN(n) == 0 }

// mishap reports whether a process goes wrong by itself.
func (s *sim) mishap(odds int) bool { return s.faults && s.oneIn(odds) && (!s.warmth || s.oneIn(5)) }

func pick[T any](s *sim, among ...T) T { return among[s.IntN(len(among))] }

func (s *sim) logf(format string, args ...any) {
	if s.trace != nil {
		fmt.Fprintf(s.trace, "%10s  %s\n", s.now.Sub(epoch), fmt.Sprintf(format, args...))
	}
}

type brokenPromise struct{ error }

func (s *sim) failf(format string, args ...any) { panic(brokenPromise{fmt.Errorf(format, args...)}) }
