// Command foss-scheduler runs the jobs of a PostgreSQL queue, or of its standard
// input, on warm agents.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/fossfront"
	"example.org/unit-runner/runner/version"
)

const defaultConfig = "/usr/local/share/fossology/agents/foss-scheduler.conf"

func main() {
	err := command().Execute()
	if status, ok := errors.AsType[fossfront.ExitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		fossfront.Complain(err.Error())
		os.Exit(coalesce.ExitRunnerError)
	}
}

func command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "foss-scheduler [flags] [setup.conf]",
		Short: "Run the jobs of a PostgreSQL queue, or of stdin, on warm agents",
		Long: `Runs the rows of the table jobqueue on the agents of setup.conf, and writes
their results back. Agents speak the line protocol unless they say otherwise.
Started as root, it runs them as fossy unless they name a user. Each job's
output is printed whole when it ends. The runner commands work against it.

setup.conf defaults to $RUNNER_CONFIG, or else to
` + defaultConfig + `.

SIGINT lets the rows in hand finish. SIGTERM stops them, and returns them to the
queue. SIGHUP reloads the configuration, and SIGUSR1 logs the state.

Exits 1 if an agent fails its test or, with -I, a job fails or a line is
refused; and 125 for an error of its own.`,
		Example: `  foss-scheduler -i --db fossology
  foss-scheduler -T -d -L scheduler.log --db fossology setup.conf
  echo 'agent=wget | some data' | foss-scheduler -I setup.conf`,
		Args:                  cobra.MaximumNArgs(1),
		Version:               version.Number,
		SilenceErrors:         true,
		SilenceUsage:          true,
		DisableFlagsInUseLine: true,
		CompletionOptions:     cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	cmd.SetVersionTemplate("foss-scheduler {{.Version}}\n")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w (see foss-scheduler --help)", err) })

	var o fossfront.Options
	flags := cmd.Flags()
	flags.SortFlags = false
	initialise := flags.BoolP("init", "i", false, "create the tables that are missing, and exit")
	kill := flags.BoolP("kill", "k", false, "stop all schedulers on this machine, or those of\n--state-dir, and exit")
	flags.BoolVarP(&o.Detach, "daemon", "d", false, "go into the background, once started")
	flags.BoolVarP(&o.IgnoreHosts, "ignore-hosts", "H", false, "ignore the host that a job asks for")
	flags.BoolVarP(&o.Stdin, "stdin", "I", false, "run the job lines on stdin, and exit at its end;\nserve the queue too if a database is named")
	flags.CountVarP(&o.Verbose, "verbose", "v", "log more; twice for still more")
	flags.StringVarP(&o.LogFile, "log", "L", "", "append stdout and stderr to `FILE`")
	flags.BoolVarP(&o.Quiet, "quiet", "q", false, "do not log the start and end of each run")
	flags.BoolVarP(&o.Reset, "reset", "R", false, "first return unfinished rows to the queue, but for\nthose of other live schedulers")
	flags.BoolVarP(&o.TestOnly, "test", "t", false, "test every agent, and exit")
	flags.BoolVarP(&o.TestFirst, "test-first", "T", false, "test every agent, and go on if all pass")
	flags.StringVar(&o.Database, "db", "", "the database's `NAME`, URL or KEY=VALUE words\n(default: the PG variables)")
	flags.StringVar(&o.StateDir, "state-dir", "", "keep the state under `DIR` ($RUNNER_STATE_DIR)")
	flags.StringVar(&o.Socket, "socket", "", "the socket `PATH` to serve ($RUNNER_SOCKET)")
	flags.Var(&o.Launcher, "launcher", "how to start runs: `auto`, systemd or process")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range [...]string{"log", "db", "state-dir", "socket"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		switch {
		case *kill:
			return fossfront.Kill(cmp.Or(o.StateDir, os.Getenv("RUNNER_STATE_DIR")))
		case *initialise:
			return fossfront.Init(cmd.Context(), o.Database)
		}
		if o.Config = cmp.Or(os.Getenv("RUNNER_CONFIG"), defaultConfig); len(args) > 0 {
			o.Config = args[0]
		}
		return fossfront.Run(o)
	}
	return cmd
}
