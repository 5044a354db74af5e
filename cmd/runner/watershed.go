package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.org/unit-runner/cmd/runner/dropin"
	"example.org/unit-runner/coalesce/watershed"
)

func init() { register("watershed", wrapperGroup, watershedCommand) }

func watershedCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "watershed [-d DIR] [-i ID] COMMAND...",
		Short: "Run an idempotent command once for all who ask at the same time",
		Long: `Runs COMMAND, unless a run that starts later can answer this call too. However
many calls arrive during a run, they cause one more. It replaces the watershed
of chiark-utils, shares runs with it, and answers to a link of that name.

It exits with the code of the run that answered it, and dies of SIGPIPE if that
did. Any other signal, and every error of its own, gives 127.`,
		Example: `  runner watershed /usr/local/bin/reindex
  runner watershed -i mail-aliases newaliases
  runner watershed --cleanup`,
		// The flags below are for help and completion. dropin.Parse reads them.
		DisableFlagParsing: true,
		RunE:               runWatershed,
	}
	flags := command.Flags()
	flags.StringP("state-dir", "d", "", "keep state in `DIR` (default: $WATERSHED_STATEDIR,\n/var/run/watershed for root, or ~/.watershed)")
	flags.StringP("command-id", "i", "", "share runs with the calls that give this `ID`\n(default: those with the same COMMAND)")
	flags.Bool("cleanup", false, "remove the files that killed callers left")
	return command
}

// runWatershed gets the calls that dropin has not served before main: those
// for help or JSON, and the faulty ones.
func runWatershed(command *cobra.Command, args []string) error {
	options, err := dropin.Parse(args)
	jsonOutput = options.JSON
	switch {
	case err != nil && !jsonOutput:
		dropin.PrintUsageError(err)
		return exitStatus(watershed.ExitTrouble)
	case options.Help && dropin.Linked():
		fmt.Print(dropin.Usage)
		return nil
	case options.Help:
		return command.Help()
	case err == nil:
		var status int
		if status, err = dropin.Run(options); err == nil {
			return exitStatus(status)
		}
	}
	report(err)
	return exitStatus(watershed.ExitTrouble)
}
