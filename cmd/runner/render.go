package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.org/unit-runner/runner/launch"
)

func init() { register("render", setUpGroup, renderCommand) }

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render [-c FILE] [--host HOST] AGENT",
		Short: "Print the unit that an agent runs in",
		Long: `Prints, as a unit file, the transient unit that a daemon under this account
would start for the agent. It needs neither a daemon nor systemd.`,
		Example: `  runner render scan
  runner render -c scheduler.conf --host beta unpack`,
		Args: cobra.MatchAll(needArgs("AGENT"), cobra.MaximumNArgs(1)),
	}
	path := configFlag(cmd)
	host := cmd.Flags().String("host", "", "the `HOST` whose unit to print (default: the agent's first)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		config, err := loadConfig(*path)
		if err != nil {
			return err
		}
		preview, err := launch.PreviewUnit(config, args[0], *host)
		if err != nil {
			return err
		}
		if jsonOutput {
			return printJSON(os.Stdout, preview)
		}
		_, err = fmt.Print(preview.Text)
		return err
	}
	return cmd
}
