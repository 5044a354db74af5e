package crashtest

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

var (
	kills = flag.Int("kills", 60, "how often TestRandomKills kills each launcher's daemon")
	seed  = flag.Uint64("seed", 1, "the seed of TestRandomKills")
)

const loadSlots = 5

// loadMax is each agent's max. Those that end in "once" have coalesce: none.
var loadMax = map[string]int{"once": 2, "keyed": 3, "next-once": 2, "warm": 2, "warm-once": 1}

func loadConfig() string {
	config := fmt.Sprintf("hosts: {localhost: {slots: %d}}\nagents:\n", loadSlots)
	for agent, keys := range map[string]string{
		"once":      "coalesce: none",
		"keyed":     "then: [next-once]",
		"next-once": "coalesce: none, then: [warm]",
		"warm":      "protocol: line",
		"warm-once": "protocol: line, coalesce: none",
	} {
		config += fmt.Sprintf("  %s: {command: [sh, $DIR/work], max: %d, %s}\n", agent, loadMax[agent], keys)
	}
	return config
}

// workScript keeps the record that the daemon is judged by. A job is NAME STATUS
// SECONDS. Each execution draws a mark, which its output repeats.
const workScript = `
note() { echo "$1 $RUNNER_AGENT $THREAD_UNIQUE $2 $3" >>$DIR/record; }
work() {
	read -r mark </proc/sys/kernel/random/uuid
	note start $mark $1
	echo "$mark begins"
	[ $3 = 0 ] || sleep $3
	echo "$mark ends"
	note end $mark $1
	[ $2 = 0 ] || leave $2
}
leave() {
	note down - -
	[ $1 -lt 128 ] || kill -$(($1 - 128)) $$
	exit $1
}
note up - -
if [ $# != 0 ]; then
	work "$@"
else
	echo OK
	while read -r job; do work $job; echo OK; done
fi
leave 0
`

// load is the users of a daemon that keeps being killed.
type load struct {
	*scene
	record  *os.File
	stopped atomic.Bool

	mutex    sync.Mutex
	accepted map[model.JobID]submission
	told     map[model.JobID]*model.Outcome // by waiters
	followed map[model.JobID]string
}

type submission struct {
	spec model.Spec
	tag  string // in the record, before the submit
}

func TestRandomKills(t *testing.T) {
	t.Parallel()
	// Both are under systemd, for its journal.
	for _, launcher := range []string{"systemd", "process"} {
		t.Run(launcher, func(t *testing.T) {
			if underSystemd(t) {
				killUnderLoad(t, "--launcher="+launcher)
			}
		})
	}
}

func killUnderLoad(t *testing.T, launcher string) {
	l := &load{
		scene:    startScene(t, loadConfig(), launcher),
		accepted: map[model.JobID]submission{}, told: map[model.JobID]*model.Outcome{}, followed: map[model.JobID]string{},
	}
	l.script("work", workScript)
	var err error
	l.record, err = os.OpenFile(l.path("record"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer l.record.Close()
	l.answers()

	var users sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	defer users.Wait()
	defer cancel()
	for user := range uint64(8) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(*seed, user+1))
			for round := 0; !l.stopped.Load(); round++ {
				if err := l.use(ctx, random, fmt.Sprintf("u%d.%d", user, round)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	l.keepKilling(rand.New(rand.NewPCG(*seed, 0)))
	l.stopped.Store(true)
	users.Wait()
	l.Run("drain")
	l.audit()
}

func (l *load) answers() {
	_, err := l.client.Status(l.t.Context(), false)
	must(l.t, err)
}

// keepKilling makes one kill in five fall in the start-up of a daemon.
func (l *load) keepKilling(random *rand.Rand) {
	upTo := func(limit time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(limit)))) }
	killed := func(err error) {
		if err == nil || err.Error() != "signal: killed" {
			l.t.Fatalf("the daemon left by itself: %v", err)
		}
	}
	for left := *kills; left > 0; left-- {
		upTo(150 * time.Millisecond)
		killed(l.Stop(syscall.SIGKILL))
		for ; left > 1 && random.IntN(5) == 0; left-- {
			early := l.Command(append([]string{"daemon"}, l.Flags...)...)
			early.Stderr = l.t.Output()
			must(l.t, early.Start())
			upTo(20 * time.Millisecond)
			must(l.t, early.Process.Kill())
			killed(early.Wait())
		}
		l.Start()
		l.answers()
	}
}

// use submits some jobs, follows the output of one, and waits for them all.
func (l *load) use(ctx context.Context, random *rand.Rand, tag string) error {
	var order api.Order
	agent := []string{"once", "keyed", "warm", "warm-once"}[random.IntN(4)]
	count := 1 + random.IntN(3)
	if strings.HasPrefix(agent, "warm") {
		count *= 5
	}
	for i := range count {
		// Few keys, so that jobs meet. All else follows from n, so that a name is a key.
		n := random.IntN(24)
		name := fmt.Sprint("key", n)
		if strings.HasSuffix(agent, "once") {
			name = fmt.Sprint(tag, ".", i)
		}
		status := map[int]string{0: "3", 1: "137"}[n]
		if status == "" {
			status = "0"
		}
		order.Specs = append(order.Specs, model.Spec{Agent: agent, Args: []string{name, status, []string{"0", "0", "0", "0", "0.01", "0.06"}[n%6]}})
	}
	if _, err := fmt.Fprintln(l.record, "submit - -", tag, "-"); err != nil {
		return err
	}
	admissions, err := l.client.SubmitAll(ctx, order)
	if err != nil {
		return fmt.Errorf("submit: %w", err)
	}
	var ids []model.JobID
	for i, admission := range admissions {
		l.mutex.Lock()
		_, reused := l.accepted[admission.ID]
		l.accepted[admission.ID] = submission{order.Specs[i], tag}
		l.mutex.Unlock()
		if ids = append(ids, admission.ID); admission.Error != nil || reused {
			return fmt.Errorf("submit gave %+v; the id was given before: %t", admission, reused)
		}
	}
	var output strings.Builder
	if _, err := l.client.Logs(ctx, &api.LogsRequest{Job: ids[0], Follow: true}, &output, &output); err != nil {
		return fmt.Errorf("logs -f %d: %w", ids[0], err)
	}
	return l.client.Wait(ctx, ids, true, func(id model.JobID, outcome *model.Outcome) {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.told[id], l.followed[ids[0]] = outcome, output.String()
	})
}

func TestCommandsOutliveTheDaemon(t *testing.T) {
	eachLauncher(t, func(t *testing.T) {
		s := startScene(t, holdAgents)
		exec := testenv.Background(t, s.Command("exec", "once", "a", "7"))
		waiter := testenv.Background(t, s.Command("submit", "--wait", "warm-once", "b"))
		_, a := s.started("a", 1)
		_, b := s.started("b", 1)
		id := s.hold("keyed")
		follow := s.Command("logs", "-f", id)
		var err error
		follow.Stdout, err = os.Create(s.path("followed"))
		must(t, err)
		must(t, follow.Start())
		s.AwaitLines("followed", 1)

		// The runs outlive a kill and a stop, and end while there is no daemon.
		s.Restart()
		equal(t, "state", s.Show(id).State, "running")
		must(t, s.Stop(syscall.SIGTERM))
		s.open(s.gate)
		awaitExit(t, a)
		awaitExit(t, b)
		s.Start()

		equal(t, "exec", exec().Stdout, "a begins\na ends\n")
		equal(t, "submit --wait", waiter().Status, 0)
		must(t, follow.Wait())
		equal(t, "logs -f", s.Read("followed"), "keyed begins\nkeyed ends\n")
		equal(t, "starts", s.starts("a")+s.starts("b")+s.starts("keyed"), 3)
		equal(t, "wait", s.Try("wait", "1", "2").Status, 7)
	})
}
