package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// printUsage is cobra's own help, wrapped to 80 columns. A template would do, but
// it makes the linker keep every method, and every run starts this program.
func printUsage(command *cobra.Command) error {
	const columns = 80
	var out strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&out, "\n%s\n%s\n", title, strings.TrimRight(body, "\n"))
		}
	}
	use := command.UseLine()
	if command.HasAvailableSubCommands() {
		use = command.CommandPath() + " COMMAND [--help]"
	}
	section("Usage:", "  "+use)
	section("Examples:", command.Example)
	for _, group := range append(command.Groups(), &cobra.Group{Title: "Other commands:"}) {
		var list strings.Builder
		for _, sub := range command.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				fmt.Fprintf(&list, "  %-*s %s\n", sub.NamePadding(), sub.Name(), sub.Short)
			}
		}
		section(group.Title, list.String())
	}
	section("Flags:", command.Flags().FlagUsagesWrapped(columns))
	_, err := fmt.Fprint(command.OutOrStderr(), out.String()[1:])
	return err
}
