// Package nomadtest runs a real Nomad cluster for tests and benchmarks, inside
// testenv.UnderSystemd, whose network is loopback alone.
package nomadtest

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// Plugin is the name of the driver's executable.
const Plugin = "nomad-driver-runner"

// commonConfig makes an agent look for no update, cloud, Consul, Vault or Docker.
const commonConfig = `
name                 = %q
data_dir             = %q
bind_addr            = "127.0.0.1"
disable_update_check = true
log_level            = "warn"
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
`

const serverConfig = `
server {
  enabled          = true
  bootstrap_expect = 1
}
`

const clientConfig = `
plugin_dir = %q
ports { http = %d }
client {
  enabled           = true
  servers           = ["127.0.0.1:4647"]
  network_interface = "lo"
  options = {
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"
    "fingerprint.denylist"  = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"      = "raw_exec,runner"
  }
  cpu_total_compute = 10000
  # Finished allocations stay, with their logs.
  gc_max_allocs            = 10000
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100
}
plugin "raw_exec" {
  config { enabled = true }
}
plugin "nomad-driver-runner" {
  config { socket = %q }
}
`

// Agent is one nomad agent process.
type Agent struct {
	Name, Dir string
	// Daemon is a client's own.
	Daemon *testenv.Daemon

	t       testing.TB
	process *exec.Cmd
}

// Cluster is a server, and a client for each daemon. The clients' names are
// node0, node1 and so on.
type Cluster struct {
	API
	Server  *Agent
	Clients []*Agent
}

// Start returns once every client is ready and has a healthy driver. The
// clients' configurations end with extra.
func Start(t testing.TB, extra string, daemons ...*testenv.Daemon) *Cluster {
	t.Helper()
	testenv.NeedProgram(t, "nomad")
	if _, err := os.Stat("/run/with-systemd"); err != nil {
		t.Fatal("Nomad may be started only inside UnderSystemd")
	}
	c := &Cluster{API: API{t}, Server: newAgent(t, "server", serverConfig)}
	plugins := testenv.TempDir(t)
	testenv.Output(t, "cp", testenv.Build(t, Plugin), plugins)
	// A client that finds no leader waits long before it asks again.
	testenv.Eventually(t, "a leader", func() bool {
		leader, _ := request(http.MethodGet, "/v1/status/leader", nil)
		return strings.Contains(string(leader), ":4647")
	})
	for i, daemon := range daemons {
		client := newAgent(t, fmt.Sprint("node", i), fmt.Sprintf(clientConfig, plugins, 5646+i, daemon.Socket)+extra)
		client.Daemon = daemon
		c.Clients = append(c.Clients, client)
	}
	for _, client := range c.Clients {
		testenv.Eventually(t, client.Name+" to be ready", func() bool {
			node := c.Node(client.Name)
			return node.Status == "ready" && node.Drivers["runner"].Healthy
		})
	}
	return c
}

func newAgent(t testing.TB, name, config string) *Agent {
	a := &Agent{Name: name, Dir: testenv.TempDir(t), t: t}
	config = fmt.Sprintf(commonConfig, name, filepath.Join(a.Dir, "data")) + config
	if err := os.WriteFile(filepath.Join(a.Dir, "agent.hcl"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.clearOut)
	a.Start()
	return a
}

// Start starts an agent that has been stopped.
func (a *Agent) Start() {
	log, err := os.OpenFile(filepath.Join(a.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		a.t.Fatal(err)
	}
	defer log.Close()
	a.process = Command("agent", "-config", filepath.Join(a.Dir, "agent.hcl"))
	a.process.Stdout, a.process.Stderr = log, log
	if err := a.process.Start(); err != nil {
		a.t.Fatal(err)
	}
}

// Command returns a nomad command, with nothing of the caller's Nomad settings.
func Command(args ...string) *exec.Cmd {
	cmd := exec.Command("nomad", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "CHECKPOINT_DISABLE=1", "NOMAD_ADDR=" + address}
	return cmd
}

// PID returns the id of a running agent.
func (a *Agent) PID() int { return a.process.Process.Pid }

// Stop signals the agent, and waits for it.
func (a *Agent) Stop(signal syscall.Signal) {
	if a.process != nil {
		_ = a.process.Process.Signal(signal) // it may have ended
		_ = a.process.Wait()
		a.process = nil
	}
}

func (a *Agent) clearOut() {
	a.Stop(syscall.SIGKILL)
	if a.t.Failed() {
		log, _ := os.ReadFile(filepath.Join(a.Dir, "log"))
		a.t.Logf("the end of %s's log:\n%s", a.Name, log[max(len(log)-4000, 0):])
	}
	// Each task has mounts, which would keep the directory from being removed.
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for word := range strings.FieldsSeq(string(mounts)) {
		if strings.HasPrefix(word, a.Dir+"/") {
			_ = syscall.Unmount(word, syscall.MNT_DETACH) // the removal will say
		}
	}
}
