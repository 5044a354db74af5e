package runner

import (
	"os"
	"sync"
	"time"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/proctree"
	"example.org/unit-runner/unitgen"
)

// censusLife is how long one reading of /proc answers every caller.
const censusLife = 500 * time.Millisecond

// loadMeter measures runs through /proc, which both launchers have.
type loadMeter struct {
	mutex  sync.Mutex
	census *proctree.Census
	taken  time.Time
}

func (m *loadMeter) recent() (*proctree.Census, time.Time) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if time.Since(m.taken) > censusLife {
		m.census, m.taken = proctree.TakeCensus(unitgen.SupervisorArgument), time.Now()
	}
	return m.census, m.taken
}

func (d *Daemon) load(_ *call, id model.JobID) (api.LoadReply, error) {
	var unit model.UnitID
	d.inspect(func() {
		if d.core.Running(id) {
			live, _ := d.core.LiveRun(d.core.Record(id))
			unit = live.Unit
		}
	})
	// A supervisor is known by its standard input, the ledger.
	if ledger, err := os.Stat(d.ledgerPath(unit)); unit != 0 && err == nil {
		census, taken := d.meter.recent()
		if load, found := census.Below(ledger); found {
			return api.LoadReply{Unit: unit, At: model.Time(taken.UnixNano()), User: load.User, System: load.System, Resident: load.Resident}, nil
		}
	}
	return api.LoadReply{}, nil
}
