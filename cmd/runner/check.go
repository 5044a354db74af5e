package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/agenttest"
	"example.org/unit-runner/runner/display"
)

func init() { register("check", setUpGroup, checkCommand) }

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [-c FILE] [--test]",
		Short: "Validate a configuration, and list its hosts and agents",
		Long: `Reads a configuration and its drop-ins as the daemon would, and reports every
error at once. A missing program, account or directory is only a warning, so a
file can be checked on another machine than the one it is for.

--test also tries every agent, under its own account and limits, and exits 1 if
any fails. A warm agent is started, must print OK, and is stopped without being
given a job. Any other would do its work if it were started, so it is only
looked for.`,
		Example: "  runner check -c /etc/runner/agents.yaml\n  sudo runner check --test",
		Args:    cobra.NoArgs,
	}
	path := configFlag(cmd)
	test := cmd.Flags().Bool("test", false, "try every agent on this machine")
	var options runner.Options
	launcherFlag(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := loadConfig(*path)
		if err != nil {
			return err
		}
		var tests []agenttest.Verdict
		if *test {
			ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals()...)
			defer stop()
			options.Load = func() (*agentconf.Config, error) { return loadConfig(*path) }
			options.Log = hclog.NewNullLogger() // the warnings are printed below
			if tests, err = agenttest.Run(ctx, options); err != nil {
				return err
			}
		}
		if err := printCheck(config, tests); err != nil || agenttest.Failures(tests) == 0 {
			return err
		}
		return exitStatus(1)
	}
	return cmd
}

type checkJSON struct {
	Hosts    []agentconf.Host    `json:"hosts"`
	Agents   []agentconf.Row     `json:"agents"`
	Warnings []string            `json:"warnings"`
	Tests    []agenttest.Verdict `json:"tests,omitzero"`
}

func printCheck(config *agentconf.Config, tests []agenttest.Verdict) error {
	summary := checkJSON{Hosts: config.Hosts, Agents: config.Rows(), Warnings: []string{}, Tests: tests}
	for _, warning := range config.Warnings() {
		summary.Warnings = append(summary.Warnings, warning.Error())
	}
	if jsonOutput {
		return printJSON(os.Stdout, summary)
	}
	out := bufio.NewWriter(os.Stdout)
	var hosts, agents [][]display.Cell
	for _, host := range summary.Hosts {
		hosts = append(hosts, display.Cells(host.Name, fmt.Sprint(host.Slots), fmt.Sprint(host.Urgent)))
	}
	for _, row := range summary.Agents {
		agents = append(agents, display.Cells(row.Name, row.Host, fmt.Sprint(row.Max), agentconf.QuoteWords(row.Command)))
	}
	screen := display.ScreenOf(os.Stdout)
	fmt.Fprint(out, screen.Table([]string{"HOST", "SLOTS", "URGENT"}, hosts), "\n", screen.Table([]string{"AGENT", "HOST", "MAX", "COMMAND"}, agents))
	if len(tests) > 0 {
		fmt.Fprint(out, "\n", agenttest.Describe(tests))
	}
	err := out.Flush()
	for _, warning := range summary.Warnings {
		complain("warning: " + warning)
	}
	return err
}
