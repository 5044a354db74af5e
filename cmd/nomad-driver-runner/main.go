// Command nomad-driver-runner is a task driver plugin, which a Nomad agent starts.
package main

import (
	"fmt"
	"os"

	"example.org/unit-runner/runner/nomad"
	"example.org/unit-runner/runner/nomad/wire"
	"example.org/unit-runner/runner/version"
)

const help = `nomad-driver-runner is a Nomad task driver that hands each task to the node's
runner daemon. Nomad starts it: put it in the agent's plugin_dir, and add this
to the agent's configuration.

  plugin "nomad-driver-runner" {
    config {
      socket = "/run/runner/runner.sock"
    }
  }

A task then says driver = "runner", and names an agent in its config.
`

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 0 && wire.StartedByNomad():
		wire.Serve(nomad.New())
	case len(args) == 1 && args[0] == "--version":
		fmt.Println("nomad-driver-runner", version.Number)
	case len(args) == 1 && (args[0] == "--help" || args[0] == "-h"):
		fmt.Print(help)
	default:
		fmt.Fprint(os.Stderr, help)
		os.Exit(125)
	}
}
