package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/recovery"
)

func init() { register("guard", wrapperGroup, guardCommand) }

func guardCommand() *cobra.Command {
	guard := recovery.Guard{Say: complain}
	var recoverLine string
	command := &cobra.Command{
		Use:   "guard --dir DIR --recover CMD -- COMMAND...",
		Short: "Share a resource that needs recovery after a user of it dies",
		Long: `Runs COMMAND as one of the users of the resource that DIR stands for. When a
user dies of a signal, or vanishes with its guard or its machine, the others
are stopped, CMD runs once and alone, and they run again from the start. No
user gets in until CMD has succeeded.

It exits with COMMAND's code; 128+N for signal N; 126 or 127 if COMMAND cannot
be executed or found; and 125 if recovery fails, or for an error of its own.`,
		Example: `  runner guard --dir /var/lib/words/guard \
    --recover 'db_recover -h /var/lib/words' -- classify message.eml`,
		Args: needArgs("COMMAND"),
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case guard.Dir == "":
				return usageError(command, errors.New("missing --dir DIR"))
			case strings.TrimSpace(recoverLine) == "":
				return usageError(command, errors.New("missing --recover CMD"))
			case guard.Attempts < 1 || guard.Timeout <= 0:
				return usageError(command, errors.New("--recover-attempts and --recover-timeout must be more than 0"))
			case guard.Grace < 0:
				return usageError(command, errors.New("--grace cannot be negative"))
			}
			guard.Command, guard.Recover = args, []string{"/bin/sh", "-c", "--", recoverLine}
			result, err := guard.Run()
			if err != nil {
				return err
			}
			if result.Kind == coalesce.ExecFailed {
				report(errors.New("the command " + result.String()))
			}
			return exitStatus(result.ExitStatus())
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&guard.Dir, "dir", "", "keep the locks in `DIR`; it must outlast a reboot")
	flags.StringVar(&recoverLine, "recover", "", "repair the resource with `CMD`, a line for /bin/sh")
	flags.IntVar(&guard.Attempts, "recover-attempts", 3, "give up after `N` failures of CMD")
	flags.DurationVar(&guard.Timeout, "recover-timeout", 10*time.Minute, "stop CMD after this `TIME`")
	flags.DurationVar(&guard.Grace, "grace", 5*time.Second, "`TIME` from SIGTERM to SIGKILL")
	return command
}
