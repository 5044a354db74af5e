// Command runner queues jobs, collapses duplicates, and runs each in a
// transient systemd unit.
package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"example.org/unit-runner/cmd/runner/hook"
	"example.org/unit-runner/runner/version"
)

// group is a heading in the help.
type group string

const (
	jobGroup     group = "Jobs:"
	answerGroup  group = "Answers:"
	operateGroup group = "Operation:"
	setUpGroup   group = "Set-up:"
	wrapperGroup group = "Wrappers that need no daemon:"
)

var groups = [...]group{jobGroup, answerGroup, operateGroup, setUpGroup, wrapperGroup}

type subcommand struct {
	name  string
	group group
	build func() *cobra.Command
}

var subcommands []subcommand

// register adds a subcommand. Each file does so from its init.
func register(name string, in group, build func() *cobra.Command) {
	subcommands = append(subcommands, subcommand{name, in, build})
}

func main() {
	if hook.Failure != nil {
		os.Exit(report(hook.Failure))
	}
	args := os.Args[1:]
	if link := filepath.Base(os.Args[0]); link == "watershed" || link == "engine-shell" {
		args = append([]string{link}, args...)
	}
	// Every upload pays for this start-up, so build only the command that it needs.
	wanted := subcommands
	if at := slices.IndexFunc(wanted, func(s subcommand) bool { return len(args) > 0 && s.name == args[0] }); at >= 0 {
		wanted = wanted[at : at+1]
	}
	root := rootCommand(wanted)
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err != nil && command == root {
		err = usageError(root, err)
	}
	os.Exit(report(err))
}

func rootCommand(wanted []subcommand) *cobra.Command {
	root := &cobra.Command{
		Use:   "runner",
		Short: "Queue jobs, collapse duplicates, and run each in a systemd unit",
		Long: `runner queues jobs for the agents that its configuration defines. Duplicate
jobs collapse into one run that starts after all of them. Each run is a
transient systemd unit, and its result goes to the journal.

A command that waits for a job exits with the job's code; 128+N for signal N;
124 for a timeout; 126 or 127 if the agent cannot be executed or found; and 125
for a lost, cancelled or unknown job, and for every error of runner itself.`,
		Example: `  runner submit scan /srv/uploads/report.pdf
  runner show 7`,
		Version:       version.Number,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetUsageFunc(printUsage)
	root.PersistentFlags().BoolVar(&jsonOutput, "json", false, "print JSON, errors included")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if command == root { // main adds to every error of the root's
			return err
		}
		return usageError(command, err)
	})
	for _, g := range groups {
		root.AddGroup(&cobra.Group{ID: string(g), Title: string(g)})
	}
	for _, s := range slices.SortedFunc(slices.Values(wanted), func(a, b subcommand) int { return cmp.Compare(a.name, b.name) }) {
		command := s.build()
		command.GroupID, command.DisableFlagsInUseLine = string(s.group), true
		root.AddCommand(command)
	}
	return root
}
