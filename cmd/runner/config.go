package main

import (
	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/places"
	"example.org/unit-runner/unitgen"
)

// configFlag adds -c to a command that reads the configuration.
func configFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().StringP("config", "c", "", "the configuration `FILE`, or $RUNNER_CONFIG\n(default: "+places.Config()+")")
	*path = places.Config() // pflag would print it on the first line, past 80 columns
	return path
}

// loadConfig reads a configuration as the daemon would, and refuses what is
// wrong on any machine.
func loadConfig(path string) (*agentconf.Config, error) {
	config, err := agentconf.Load(path, agentconf.Options{DefaultUser: places.DefaultUser()})
	if err != nil {
		return nil, err
	}
	if problems := unitgen.Validate(config); problems != nil {
		return nil, problems
	}
	return config, nil
}
