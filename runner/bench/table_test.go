package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// Row is one line of the table: the same work, done by us and by a peer.
type Row struct {
	Work string
	Ours Figure
	// Peer names what Theirs is of: another program, or runner on other input.
	Peer   string
	Theirs Figure
}

// scenarios are the table's parts, in order. Each is a sub-benchmark.
var scenarios = []struct {
	name string
	run  func(*testing.B) []Row
}{
	{"units", units},
	{"latency", latency},
	{"warm", warm},
	{"submit", oneSubmit},
	{"backlog", backlog},
	{"duplicates", duplicates},
	{"pipeline", pipeline},
	{"history", history},
	{"growth", growth},
	{"idle", idle},
	{"watershed", watershed},
	{"nomad", nomad},
}

func BenchmarkTable(b *testing.B) {
	if !testenv.UnderSystemd(b) {
		return
	}
	var table strings.Builder
	for _, scenario := range scenarios {
		b.Run(scenario.name, func(b *testing.B) {
			for _, row := range scenario.run(b) {
				table.WriteString(row.String())
			}
		})
	}
	fmt.Fprint(os.Stdout, "\n| Work | runner | Compared with | Theirs | Ratio |\n| --- | --- | --- | --- | --- |\n", table.String(), "\n")
}

// String gives a ratio that is over 1 where we do better.
func (r Row) String() string {
	theirs, ratio := r.Theirs.String(), ""
	switch {
	case r.Peer == "":
		theirs = ""
	case r.Theirs.Value == 0:
		theirs = "missing"
	case r.Ours.Unit == JobsPerSecond:
		ratio = fmt.Sprintf("%.2f", r.Ours.Value/r.Theirs.Value)
	default:
		ratio = fmt.Sprintf("%.2f", r.Theirs.Value/r.Ours.Value)
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s |\n", r.Work, r.Ours, r.Peer, theirs, ratio)
}
