// Package hook serves the call that every upload makes: runner submit with no
// flags. It does so from its init, which comes before that of the libraries that
// are slow to start. So it must import none of those, not even net.
package hook

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/model"
	_ "example.org/unit-runner/runner/startup"
)

// Failure is for main to report, if the call was made and has failed.
var Failure error

func init() {
	args := os.Args
	if len(args) < 3 || args[1] != "submit" || args[2] == "" || args[2][0] == '-' || filepath.Base(args[0]) != "runner" {
		return
	}
	var admission model.Admission
	if admission, Failure = client.New("").Submit(context.Background(), model.Spec{Agent: args[2], Args: args[3:]}, ""); Failure == nil {
		if _, Failure = fmt.Println(admission.ID); Failure == nil {
			os.Exit(0)
		}
	}
}
