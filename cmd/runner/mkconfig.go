package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/agentconf/mkconfig"
)

func init() { register("mkconfig", setUpGroup, mkconfigCommand) }

func mkconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mkconfig [OPTION...] [DIR]",
		Short: "Write a configuration from hosts and a directory of agents",
		Long: `Writes a configuration with an agent for each executable in DIR, and a slot
for each CPU of each host. Any host but localhost is reached by the remote
command, in which %h is the host and %s the agent's path.`,
		Example: `  runner mkconfig -o /etc/runner/agents.yaml /usr/local/lib/agents
  runner mkconfig --format scheduler -H localhost=2 -H big=16 /opt/agents`,
		Args: cobra.MaximumNArgs(1),
	}
	var request mkconfig.Request
	flags := cmd.Flags()
	flags.StringSliceVarP(&request.Hosts, "host", "H", nil, "a host, as `NAME[=CPUS]`; repeat for more\n(default: localhost)")
	flags.FuncP("cpus", "C", "the `CPUS` of a host that states none\n(default: this machine's)", func(text string) (err error) {
		if request.CPUs != 0 {
			return errors.New("it holds for all hosts; for one, write -H NAME=CPUS")
		}
		request.CPUs, err = agentconf.ParseSlots(text)
		return err
	})
	flags.FuncP("remote", "R", "the remote `COMMAND`\n(default: "+mkconfig.DefaultRemote+")", func(text string) error {
		if request.Remote != "" {
			return errors.New("it holds for all hosts; write %h for the host's name")
		}
		request.Remote = text
		return nil
	})
	flags.BoolVar(&request.Warm, "warm", false, "the agents speak the line protocol")
	format := flags.String("format", "", "the `SYNTAX`: yaml or scheduler\n(default: by the name of FILE, else yaml)")
	output := flags.StringP("output", "o", "-", "a new `FILE` to write")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if request.Scheduler, err = isSchedulerFormat(*format, *output); err != nil {
			return usageError(cmd, err)
		}
		request.Dir = strings.Join(args, "")
		text, skipped, err := mkconfig.Write(request)
		for _, note := range skipped {
			complain("warning: left out: " + note)
		}
		if err != nil {
			return err
		}
		return saveConfig(*output, text)
	}
	return cmd
}

func isSchedulerFormat(format, output string) (bool, error) {
	scheduler := output != "-" && !agentconf.IsYAML(output)
	switch {
	case format == "":
		return scheduler, nil
	case format != "yaml" && format != "scheduler":
		return false, fmt.Errorf("unknown format %q: write yaml or scheduler", format)
	case output != "-" && scheduler != (format == "scheduler"):
		return false, fmt.Errorf("%s would not be read as %s: YAML, and only YAML, is named *.yaml or *.yml", output, format)
	}
	return format == "scheduler", nil
}

func saveConfig(path, text string) error {
	if path != "-" {
		// Never over a file that someone has edited since.
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		_, err = file.WriteString(text)
		if err = errors.Join(err, file.Close()); err != nil {
			return errors.Join(err, os.Remove(path))
		}
	}
	if jsonOutput {
		return printJSON(os.Stdout, struct {
			Text string `json:"text"`
		}{text})
	}
	if path != "-" {
		return nil
	}
	_, err := fmt.Print(text)
	return err
}
