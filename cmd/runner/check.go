package main

import (
	"bufio"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
)

func init() { register("check", setUpGroup, checkCommand) }

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [-c FILE]",
		Short: "Validate a configuration, and list its hosts and agents",
		Long: `Reads a configuration and its drop-ins as the daemon would, and reports every
error at once. A missing program, account or directory is only a warning, so a
file can be checked on another machine than the one it is for.`,
		Example: "  runner check -c /etc/runner/agents.yaml",
		Args:    cobra.NoArgs,
	}
	path := configFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		config, err := loadConfig(*path)
		if err != nil {
			return err
		}
		return printCheck(config)
	}
	return cmd
}

type checkJSON struct {
	Hosts    []agentconf.Host `json:"hosts"`
	Agents   []agentconf.Row  `json:"agents"`
	Warnings []string         `json:"warnings"`
}

func printCheck(config *agentconf.Config) error {
	summary := checkJSON{Hosts: config.Hosts, Agents: config.Rows(), Warnings: []string{}}
	for _, warning := range config.Warnings() {
		summary.Warnings = append(summary.Warnings, warning.Error())
	}
	if jsonOutput {
		return printJSON(os.Stdout, summary)
	}
	out := bufio.NewWriter(os.Stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tSLOTS\tURGENT")
	for _, host := range summary.Hosts {
		fmt.Fprintf(table, "%s\t%d\t%d\n", host.Name, host.Slots, host.Urgent)
	}
	fmt.Fprintln(table, "\nAGENT\tHOST\tMAX\tCOMMAND")
	for _, row := range summary.Agents {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", row.Name, row.Host, row.Max, agentconf.QuoteWords(row.Command))
	}
	table.Flush() // any error stays in out
	err := out.Flush()
	for _, warning := range summary.Warnings {
		complain("warning: " + warning)
	}
	return err
}
