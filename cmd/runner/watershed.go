package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.org/unit-runner/coalesce/watershed"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/journal"
	"example.org/unit-runner/runner/model"
)

func init() { register("watershed", wrapperGroup, watershedCommand) }

const watershedUsage = `usage: watershed [<options>] <command>...
options:
   -d|--state-dir <directory>
   -i|--command-id <id>
   --cleanup
   -h|--help
see runner help watershed
`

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
		// The flags below are for help and completion. parseWatershed reads them.
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			options, err := parseWatershed(args)
			switch {
			case err != nil:
				return watershedUsageError(err)
			case options.help && filepath.Base(os.Args[0]) == "watershed":
				fmt.Print(watershedUsage)
				return nil
			case options.help:
				return command.Help()
			}
			return runWatershed(options)
		},
	}
	flags := command.Flags()
	flags.StringP("state-dir", "d", "", "keep state in `DIR` (default: $WATERSHED_STATEDIR,\n/var/run/watershed for root, or ~/.watershed)")
	flags.StringP("command-id", "i", "", "share runs with the calls that give this `ID`\n(default: those with the same COMMAND)")
	flags.Bool("cleanup", false, "remove the files that killed callers left")
	return command
}

type watershedOptions struct {
	dir, id       *string
	cleanup, help bool
	command       []string
}

var errNoWatershedCommand = errors.New("missing command")

// parseWatershed follows getopt_long, whose messages and abbreviations are part
// of what it replaces. The C program wants four dashes, so those work too.
func parseWatershed(args []string) (o watershedOptions, err error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		word := args[0]
		if args = args[1:]; word == "--" {
			break
		}
		name, value, glued := word[1:2], word[2:], len(word) > 2
		long := name == "-"
		if long {
			name, value, glued = strings.Cut(strings.TrimPrefix(value, "--"), "=")
		}
		is := func(short, full string) bool {
			return !long && name == short || long && name != "" && strings.HasPrefix(full, name)
		}
		var target **string
		switch {
		case is("d", "state-dir"):
			target = &o.dir
		case is("i", "command-id"):
			target = &o.id
		case is("h", "help"):
			return watershedOptions{help: true}, nil
		case word == "--cleanup":
			o.cleanup = true
			continue
		case word == "--json":
			jsonOutput = true
			continue
		case long:
			return o, fmt.Errorf("unrecognized option '%s'", word)
		default:
			return o, fmt.Errorf("invalid option -- '%s'", name)
		}
		switch {
		case glued:
		case len(args) > 0:
			value, args = args[0], args[1:]
		case long:
			return o, fmt.Errorf("option '%s' requires an argument", word)
		default:
			return o, fmt.Errorf("option requires an argument -- '%s'", name)
		}
		*target = &value
	}
	switch o.command = args; {
	case o.dir != nil && *o.dir == "":
		return o, errors.New("the state directory's name is empty")
	case o.cleanup && (len(args) > 0 || o.id != nil):
		return o, errors.New("--cleanup takes no command or id")
	case !o.cleanup && len(args) == 0:
		return o, errNoWatershedCommand
	}
	return o, nil
}

func runWatershed(options watershedOptions) error {
	if options.dir == nil {
		dir, err := watershed.DefaultDir()
		if err != nil {
			return watershedError(err)
		}
		options.dir = &dir
	}
	if options.cleanup {
		return watershedError(watershed.Cleanup(*options.dir))
	}
	name := options.command[0]
	call, agent := watershed.Call{Dir: *options.dir, Command: options.command}, name
	if options.id == nil {
		call.ID = watershed.DefaultID(call.Command)
	} else {
		call.ID, agent = *options.id, cmp.Or(*options.id, name)
	}

	outcome, err := call.Do()
	if outcome.Run != nil && journal.Present() {
		if err := journalWatershed(agent, outcome); err != nil {
			sayAsWatershed("warning: " + err.Error())
		}
	}
	if err != nil {
		return watershedError(err)
	}
	exit := outcome.Exit(name)
	if exit.Signal != 0 {
		watershed.Die(exit.Signal)
	}
	if exit.Message != "" {
		sayAsWatershed(exit.Message)
	}
	return exitStatus(exit.Status)
}

func journalWatershed(agent string, outcome watershed.Outcome) error {
	j, err := journal.Open()
	if err != nil {
		return err
	}
	defer j.Close()
	run := outcome.Run
	started := model.Time(run.Started.UnixNano())
	return j.Finished(&model.Run{
		Agent: agent, Host: "localhost", Result: outcome.Result, Callers: run.Callers,
		Waited: run.Started.Sub(run.Called), Started: started, Ended: started.Add(run.Ended.Sub(run.Started)),
		Usage: model.Usage{CPU: run.CPU, PeakMemory: run.PeakMemory},
	})
}

func sayAsWatershed(message string) { fmt.Fprintln(os.Stderr, "watershed:", display.Escape(message)) }

func watershedError(err error) error {
	switch {
	case err == nil:
		return nil
	case jsonOutput:
		report(err)
	default:
		sayAsWatershed("error: " + err.Error())
	}
	return exitStatus(watershed.ExitTrouble)
}

func watershedUsageError(err error) error {
	if jsonOutput {
		return watershedError(err)
	}
	if !errors.Is(err, errNoWatershedCommand) {
		fmt.Fprintln(os.Stderr, display.Escape(os.Args[0]+": "+err.Error()))
	}
	fmt.Fprint(os.Stderr, watershedUsage)
	return exitStatus(watershed.ExitTrouble)
}
