package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// preferAsOOMVictim steers the kernel away from the supervisor, which must
// live to tell. It is only a preference, so a failure does not matter.
func preferAsOOMVictim(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("500"), 0)
}

// oomKilled reports whether the kernel killed a process of this unit for lack
// of memory.
func oomKilled() bool {
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(cgroups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		// A cgroup that is not the unit's own counts the kills of others too.
		if len(fields) < 3 || !strings.HasSuffix(fields[2], ".service") || !strings.Contains(fields[2], "/runner-") {
			continue
		}
		var counters []byte
		if fields[1] == "" {
			counters, _ = os.ReadFile("/sys/fs/cgroup" + fields[2] + "/memory.events")
		} else if slices.Contains(strings.Split(fields[1], ","), "memory") {
			counters, _ = os.ReadFile("/sys/fs/cgroup/memory" + fields[2] + "/memory.oom_control")
		}
		if _, count, found := strings.Cut(string(counters), "\noom_kill "); found && !strings.HasPrefix(count, "0") {
			return true
		}
	}
	return false
}
