package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.org/unit-runner/runner/client"
)

func init() { register("reload", operateGroup, reloadCommand) }

func reloadCommand() *cobra.Command {
	return withDaemon(&cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its configuration again",
		Long: `A configuration with any error changes nothing, and the errors are printed here.
Live runs keep their definition. Jobs of a removed agent wait for it to return.`,
		Example: "  runner check && runner reload",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		warnings, err := c.Reload(ctx)
		if err != nil {
			return err
		}
		if jsonOutput {
			return printJSON(os.Stdout, map[string][]string{"warnings": append([]string{}, warnings...)})
		}
		for _, warning := range warnings {
			complain("warning: " + warning)
		}
		_, err = fmt.Println("reloaded")
		return err
	})
}
