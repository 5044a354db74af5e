// Package dropin is the command line of runner watershed.
//
// A thousand callers may wait at once, each with all that its start-up touched.
// So an ordinary call is served from this package's init, which comes before
// that of the libraries that only the other subcommands need.
package dropin

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"example.org/unit-runner/coalesce/watershed"
	"example.org/unit-runner/runner/display"
	"example.org/unit-runner/runner/journal"
	"example.org/unit-runner/runner/model"
)

func init() {
	args := os.Args[1:]
	if !Linked() {
		if len(args) == 0 || args[0] != "watershed" {
			return
		}
		args = args[1:]
	}
	options, err := Parse(args)
	if err != nil || options.Help || options.JSON {
		return
	}
	status, err := Run(options)
	if err != nil {
		say("error: " + err.Error())
		status = watershed.ExitTrouble
	}
	os.Exit(status)
}

// Linked reports whether the program was called by the name watershed.
func Linked() bool { return filepath.Base(os.Args[0]) == "watershed" }

// Run returns the status to exit with, unless it fails or dies of a signal.
func Run(options Options) (status int, err error) {
	if options.dir == nil {
		dir, err := watershed.DefaultDir()
		if err != nil {
			return 0, err
		}
		options.dir = &dir
	}
	if options.cleanup {
		return 0, watershed.Cleanup(*options.dir)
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
		if err := writeJournal(agent, outcome); err != nil {
			say("warning: " + err.Error())
		}
	}
	if err != nil {
		return 0, err
	}
	exit := outcome.Exit(name)
	if exit.Signal != 0 {
		watershed.Die(exit.Signal)
	}
	if exit.Message != "" {
		say(exit.Message)
	}
	return exit.Status, nil
}

func writeJournal(agent string, outcome watershed.Outcome) error {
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

func say(message string) { fmt.Fprintln(os.Stderr, "watershed:", display.Escape(message)) }
