// Package nomad is a task driver for Nomad. Each task is one job of the node's
// daemon, which keeps the queue, the output and the result.
package nomad

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/vmihailenco/msgpack/v5"

	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/nomad/wire"
	"example.org/unit-runner/runner/places"
	"example.org/unit-runner/runner/version"
)

// Name is what a job gives as its driver.
const Name = "runner"

// Driver is a wire.Driver.
type Driver struct {
	settings atomic.Pointer[settings]
	events   chan *wire.TaskEvent
	tasks    sync.Map // *task by Nomad's id
}

// settings come from the agent's configuration.
type settings struct {
	socket  string
	daemon  *client.Client
	coreMHz float64
}

// New returns a driver that has yet to be configured.
func New() *Driver {
	d := &Driver{events: make(chan *wire.TaskEvent, eventBacklog)}
	d.configure("", nil)
	return d
}

func (d *Driver) configure(socket string, topology *wire.Topology) {
	socket = cmp.Or(socket, places.ClientSocket())
	d.settings.Store(&settings{socket: socket, daemon: client.New(socket).Expect(), coreMHz: coreSpeed(topology)})
}

// PluginInfo names the driver.
func (*Driver) PluginInfo(context.Context, *wire.Empty) (*wire.PluginInfo, error) {
	return &wire.PluginInfo{Type: wire.PluginType_PLUGIN_DRIVER, ApiVersions: []string{wire.APIVersion}, Version: version.Number, Name: Name}, nil
}

// ConfigSchema describes the config block in the agent's plugin block.
func (*Driver) ConfigSchema(context.Context, *wire.Empty) (*wire.Schema, error) {
	return schema(&wire.SpecAttribute{Name: "socket", Type: "string"}), nil
}

// SetConfig starts nothing, because Nomad also calls it in short-lived processes.
func (d *Driver) SetConfig(_ context.Context, request *wire.PluginConfig) (*wire.Empty, error) {
	var config struct {
		Socket string `msgpack:"socket"`
	}
	if len(request.Msgpack) > 0 {
		if err := msgpack.Unmarshal(request.Msgpack, &config); err != nil {
			return nil, fmt.Errorf("plugin config: %w", err)
		}
	}
	if config.Socket != "" && !filepath.IsAbs(config.Socket) {
		return nil, fmt.Errorf("socket must be an absolute path, not %q", config.Socket)
	}
	d.configure(config.Socket, request.GetNomad().GetDriver().GetTopology())
	return &wire.Empty{}, nil
}

// Capabilities leaves out exec, which would let a job choose a command.
func (*Driver) Capabilities(context.Context, *wire.Empty) (*wire.CapabilitiesReply, error) {
	return &wire.CapabilitiesReply{Capabilities: &wire.Capabilities{
		SendSignals:  true,
		NetworkModes: []wire.NetworkMode{wire.NetworkMode_NETWORK_HOST},
		Mounts:       wire.MountSupport_MOUNTS_NONE,
		// Nomad's collector stops reading for good when its writer dies, and cannot
		// say how much it has read. So the driver writes the log files.
		DisableLogCollection: true,
	}}, nil
}

func schema(attributes ...*wire.SpecAttribute) *wire.Schema {
	object := &wire.SpecObject{Attributes: map[string]*wire.Spec{}}
	for _, attribute := range attributes {
		object.Attributes[attribute.Name] = &wire.Spec{Attribute: attribute}
	}
	return &wire.Schema{Spec: &wire.Spec{Object: object}}
}
