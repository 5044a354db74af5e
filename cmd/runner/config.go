package main

import (
	"github.com/spf13/cobra"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/places"
	"example.org/unit-runner/unitgen"
)

// configFlag adds -c to a command that reads the configuration.
func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("config", "c", places.Config(), "the configuration `FILE` ($RUNNER_CONFIG)")
}

// loadConfig reads a configuration as the daemon would, and refuses what is
// wrong on any machine.
func loadConfig(path string) (*agentconf.Config, error) {
	config, err := agentconf.Load(path, places.ConfigOptions())
	if err != nil {
		return nil, err
	}
	if problems := unitgen.Validate(config); problems != nil {
		return nil, problems
	}
	return config, nil
}
