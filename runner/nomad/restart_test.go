package nomad_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"example.org/unit-runner/runner/nomad/nomadtest"
	"example.org/unit-runner/runner/testenv"
)

// killPlugin ends the process that the client started for the driver.
func (s scene) killPlugin() {
	s.Helper()
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		if fields := strings.Fields(string(stat)); len(fields) > 3 && fields[1] == "("+nomadtest.Plugin[:15]+")" && fields[3] == strconv.Itoa(s.node.PID()) {
			pid, _ := strconv.Atoi(fields[0])
			if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
				s.Fatal(err)
			}
			return
		}
	}
	s.Fatal("the client has no plugin process")
}

func killsChangeNoResult(s scene) {
	kills := []func(){
		s.killPlugin,
		s.daemon.Restart,
		func() { s.node.Stop(syscall.SIGKILL); s.node.Start() },
	}
	// One run prints all the time, so that the kills land among its writes.
	chatty := s.launch("chatty", shellTask("sh", `i=0; until [ -e chatty ]; do i=$((i+1)); echo $i; echo $i >&2; sleep 0.002; done; echo $i >chatty.count`))
	first, rest := s.cohort("kills", shellTask("sh", `echo $RUNNER_RUN >>kills.runs; for i in 0 1 2; do echo "out $i"; echo "err $i" >&2; gate kill$i; done; echo end; exit 3`), 2)
	alloc, printed := s.AwaitEvent(first, "started, for"), ""
	for i, kill := range kills {
		printed += fmt.Sprintf("out %d\n", i)
		s.awaitLogs(alloc, printed)
		kill()
		s.daemon.Write(fmt.Sprint("kill", i), "")
	}
	for _, job := range append(rest, first) {
		s.expect(job, ending{status: "failed", code: 3, stdout: printed + "end\n", stderr: "err 0\nerr 1\nerr 2\n"})
	}
	s.expectRuns("kills", 2)
	s.daemon.Write("chatty", "")
	numbers := testenv.Output(s.T, "seq", s.daemon.AwaitLines("chatty.count", 1)[0])
	s.expect(chatty, ending{status: "complete", stdout: numbers, stderr: numbers})
}

func endWhileNomadIsDown(s scene) {
	first, rest := s.cohort("down", shellTask("sh", "echo before; gate down; echo after; exit 5"), 1)
	s.awaitLogs(s.AwaitEvent(first, "started, for"), "before\n")
	s.node.Stop(syscall.SIGTERM) // which ends the plugin too
	s.daemon.Write("down", "")
	s.daemon.Try("wait", "--all")
	// The new plugin finds no daemon at first.
	_ = s.daemon.Stop(syscall.SIGKILL)
	s.node.Start()
	testenv.Eventually(s.T, "an unhealthy driver", func() bool {
		driver := s.Node(s.node.Name).Drivers["runner"]
		return !driver.Healthy && strings.Contains(driver.HealthDescription, "no daemon answers at "+s.daemon.Socket)
	})
	s.daemon.Start()
	for _, job := range append(rest, first) {
		s.expect(job, ending{status: "failed", code: 5, stdout: "before\nafter\n"})
	}
	s.expectRuns("down", 2)
}

func fingerprintFollowsTheDaemon(s scene) {
	s.daemon.Configure("agents: {b: {command: [id]}, a: {command: [id]}}")
	s.daemon.Run("reload")
	testenv.Eventually(s.T, "the new agents", func() bool {
		node := s.Node(s.node.Name)
		return node.Drivers["runner"].Healthy && node.Attributes["driver.runner.agents"] == "a,b" && node.Attributes["driver.runner.launcher"] == "systemd"
	})
}
