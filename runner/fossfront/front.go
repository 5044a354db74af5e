// Package fossfront is foss-scheduler: a daemon that is fed from a PostgreSQL
// queue and from standard input, and prints what its runs write.
package fossfront

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/agenttest"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/launch"
	"example.org/unit-runner/runner/pgqueue"
	"example.org/unit-runner/runner/places"
)

// account runs the agents of a scheduler that root has started.
const account = "fossy"

// Options are the command line. An empty string means the default.
type Options struct {
	Config, Database, StateDir, Socket, LogFile string
	Launcher                                    launch.Kind

	Detach, Stdin, IgnoreHosts, Reset, TestOnly, TestFirst, Quiet bool
	Verbose                                                       int
}

// ExitStatus is an error that ends the program with that status. Its cause has been printed.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Complain writes a message to standard error, and also to the terminal while a
// scheduler with a log file is starting.
func Complain(message string) {
	for line := range strings.Lines(message) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(complaints(), "foss-scheduler:", display.Escape(line))
		}
	}
}

// Init creates the queue's tables.
func Init(ctx context.Context, database string) error {
	db, err := pgqueue.Parse(database)
	if err != nil {
		return err
	}
	created, err := db.Init(ctx)
	if len(created) > 0 {
		fmt.Println("created", strings.Join(created, ", "))
	} else if err == nil {
		fmt.Println("the tables exist, and are unchanged")
	}
	return err
}

// Run is a scheduler's whole life.
func Run(o Options) error {
	if o.Detach && !o.TestOnly && os.Getenv(detachedVariable) == "" {
		return detach(o.Stdin)
	}
	if err := redirect(o.LogFile); err != nil {
		return err
	}
	// Caught from the start, so that a signal never leaves a unit or a directory behind.
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	log := hclog.New(&hclog.LoggerOptions{Name: "foss-scheduler", DisableTime: o.LogFile == "" && os.Getenv("JOURNAL_STREAM") != ""})
	options := runner.Options{Launcher: o.Launcher, Log: log, Load: func() (*agentconf.Config, error) {
		config, err := load(o.Config)
		if err == nil {
			log.SetLevel(logLevel(max(o.Verbose, config.Verbose), o.Quiet))
		}
		return config, err
	}}
	starting, started := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	defer started()
	if o.TestOnly || o.TestFirst {
		if err := test(starting, options, o.TestOnly); err != nil || o.TestOnly {
			return err
		}
	}
	queue, err := queueOptions(starting, o, log)
	if err != nil {
		return err
	}
	state, err := claimState(cmp.Or(o.StateDir, defaultStateDir(o.Stdin)), o.Stdin)
	if err != nil {
		return err
	}
	defer state.release()
	options.StateDir, options.Socket, options.Stale, options.Saved = state.dir, o.Socket, pgqueue.FromRow, eventLog{log, o.Quiet}.saved
	if o.Socket == "" {
		options.Socket, options.SpareSocket = places.Socket(), state.dir+"/socket"
	}
	daemon, err := runner.Start(options)
	if err != nil {
		return err
	}
	announceReady()
	return newScheduler(daemon, log, queue, o).run(signals)
}

func load(path string) (*agentconf.Config, error) {
	options := agentconf.Options{DefaultProtocol: agentconf.ProtocolLine}
	if os.Geteuid() == 0 {
		options.DefaultUser = account
	}
	config, err := agentconf.Load(path, options)
	if err != nil {
		return nil, err
	}
	self, _ := user.Current()
	dir, _ := os.Getwd()
	_, noAccount := user.Lookup(account)
	for p := range config.Programs() {
		// A warning would not do: the agent would fail every row of the queue.
		if p.User == account && noAccount != nil {
			return nil, agentconf.Problem{At: p.At, Message: "the agent would run as " + account + ", and there is no such account",
				Hint: "create it with useradd --system " + account + ", or give the agent a user="}
		}
		if p.User == "" || self != nil && p.User == self.Username {
			p.Dir = cmp.Or(p.Dir, dir)
		}
	}
	return config, nil
}

// test prints every verdict, or else only speaks up for a failure.
func test(ctx context.Context, options runner.Options, printAll bool) error {
	options.Log = hclog.NewNullLogger() // the verdicts say more than the warnings
	verdicts, err := agenttest.Run(ctx, options)
	if err != nil {
		return err
	}
	failures := agenttest.Failures(verdicts)
	if printAll {
		fmt.Print(agenttest.Describe(verdicts))
	} else if failures > 0 {
		fmt.Fprint(complaints(), agenttest.Describe(verdicts))
	}
	if failures > 0 {
		Complain(fmt.Sprintf("%d of %s failed", failures, display.Count(len(verdicts), "test")))
		return ExitStatus(1)
	}
	return nil
}

// queueOptions returns nil for a scheduler that serves no queue.
func queueOptions(ctx context.Context, o Options, log hclog.Logger) (*pgqueue.Options, error) {
	if o.Stdin && o.Database == "" && !pgqueue.NamedByEnvironment() {
		if o.Reset {
			return nil, errors.New("-R needs a database; name one with --db")
		}
		return nil, nil
	}
	db, err := pgqueue.Parse(o.Database)
	if err != nil {
		return nil, err
	}
	return &pgqueue.Options{Database: db, IgnoreHosts: o.IgnoreHosts, Reset: o.Reset, Log: log}, db.Probe(ctx)
}
