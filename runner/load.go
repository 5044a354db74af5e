package runner

import (
	"os"
	"strings"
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
	var name string
	d.inspect(func() {
		if view, _ := d.core.Job(id); d.core.Running(id) {
			live, _ := d.core.LiveRun(&view.Job)
			unit, name = live.Unit, view.Unit
		}
	})
	if unit == 0 {
		return api.LoadReply{}, nil
	}
	// A system daemon may not trace its supervisors, so they are known by their units.
	inUnit := "/" + name + "\n"
	isSupervisor := func(root proctree.Root) bool { return strings.Contains(root.Cgroups, inUnit) }
	if name == "" {
		ledger, _ := os.Stat(d.ledgerPath(unit))
		isSupervisor = func(root proctree.Root) bool { return os.SameFile(root.Input, ledger) }
	}
	census, taken := d.meter.recent()
	load, found := census.Below(isSupervisor)
	if !found {
		return api.LoadReply{}, nil
	}
	return api.LoadReply{Unit: unit, At: model.Time(taken.UnixNano()), User: load.User, System: load.System, Resident: load.Resident}, nil
}
