package runner

import (
	"os"
	"time"

	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

// startPatience is how long a stopping daemon waits for runs to begin.
const startPatience = 5 * time.Second

// finishStarts starts nothing more, and waits until each run that the core has
// started has begun, or is back in the queue. After a reboot, a run that is in
// between counts as vanished, and a job with coalesce: none would be lost unrun.
func (d *Daemon) finishStarts() {
	d.change(d.core.Halt)
	for deadline := time.Now().Add(startPatience); d.isStarting() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (d *Daemon) isStarting() (starting bool) {
	type inHand struct {
		path   string
		run    model.RunID
		cursor int64
	}
	var runs []inHand
	d.inspect(func() {
		starting = d.core.Blocked()
		for id, u := range d.units {
			if run := d.core.InHand(id); run != 0 {
				runs = append(runs, inHand{u.path, run, u.cursor})
			}
		}
	})
	for i := 0; i < len(runs) && !starting; i++ {
		file, err := os.Open(runs[i].path)
		starting = err != nil || !ledger.NewReader(file, runs[i].cursor).SeekOutput(runs[i].run)
		file.Close()
	}
	return starting
}
