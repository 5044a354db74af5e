package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/coalesce/watershed"
	"example.org/unit-runner/runner/engineshell"
)

func init() { register("engine-shell", wrapperGroup, engineShellCommand) }

func engineShellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "engine-shell [-v] NAME TEMPLATE",
		Short: "Make a warm agent of a shell command",
		Long: `Speaks the line protocol, and runs TEMPLATE for each job line on standard
input. If the command fails, engine-shell ends as it did, without an OK.

  %{*}  the job line      %{A}  NAME              %{P}   this process's id
  %{N}  its Nth word      %{U}  $THREAD_UNIQUE    %{PP}  its parent's
  %{%}  a percent sign

Each field=value in the line sets $ARG_field. Job data stays data, with or
without quotes around its macro.`,
		Example: `  echo notes.txt | runner engine-shell pack 'gzip -k -- %{1}'`,
	}
	engine := engineshell.Engine{In: os.Stdin, Out: os.Stdout, Errors: os.Stderr}
	cmd.Flags().BoolVarP(&engine.Verbose, "verbose", "v", false, "print each command to standard error")
	initialise := cmd.Flags().BoolP("init", "i", false, "exit at once: there is nothing to initialise")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if *initialise {
			return nil
		}
		if len(args) != 2 {
			return usageError(cmd, errors.New("expected NAME and TEMPLATE, with the template in quotes"))
		}
		if engine.Template, err = engineshell.Compile(args[0], args[1]); err != nil {
			return err
		}
		result, err := engine.Serve()
		if err != nil {
			return err
		}
		return endAs(result)
	}
	return cmd
}

// endAs makes a command's exit code or signal this process's own.
func endAs(result coalesce.Result) error {
	if signal, ok := result.Signal(); ok {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // the command's core is the useful one
		watershed.Die(signal)
	}
	return exitStatus(result.ExitStatus())
}
