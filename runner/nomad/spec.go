package nomad

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/vmihailenco/msgpack/v5"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/wire"
)

// taskConfig is a task's config block.
type taskConfig struct {
	Agent    string   `msgpack:"agent"`
	Args     []string `msgpack:"args"`
	Key      string   `msgpack:"key"`
	Host     string   `msgpack:"host"`
	Priority float64  `msgpack:"priority"`
	Urgent   bool     `msgpack:"urgent"`
	// Payload names a file under local/. If it is nil, the file is looked for.
	Payload *string `msgpack:"payload"`
}

// TaskConfigSchema describes taskConfig.
func (*Driver) TaskConfigSchema(context.Context, *wire.Empty) (*wire.Schema, error) {
	return schema(
		&wire.SpecAttribute{Name: "agent", Type: "string", Required: true},
		&wire.SpecAttribute{Name: "args", Type: "list(string)"},
		&wire.SpecAttribute{Name: "key", Type: "string"},
		&wire.SpecAttribute{Name: "host", Type: "string"},
		&wire.SpecAttribute{Name: "priority", Type: "number"},
		&wire.SpecAttribute{Name: "urgent", Type: "bool"},
		&wire.SpecAttribute{Name: "payload", Type: "string"},
	), nil
}

// specOf returns the job that a task asks for.
func specOf(task *wire.TaskConfig) (spec model.Spec, err error) {
	var config taskConfig
	switch err := msgpack.Unmarshal(task.Msgpack, &config); {
	case err != nil:
		return spec, fmt.Errorf("task config: %w", err)
	case task.User != "":
		return spec, fmt.Errorf("a task cannot choose its user (%.80q): the node's definition of the agent does", task.User)
	case config.Agent == "":
		return spec, errors.New("agent is empty")
	case config.Priority != math.Trunc(config.Priority) || math.Abs(config.Priority) > math.MaxInt32:
		return spec, fmt.Errorf("priority must be a whole number between -%d and %[1]d, not %v", math.MaxInt32, config.Priority)
	}
	spec = model.Spec{
		Agent: config.Agent, Args: config.Args, Key: config.Key, Host: config.Host,
		Priority: int32(config.Priority), Urgent: config.Urgent, Hold: true,
	}
	payload, err := payloadOf(task, config.Payload)
	if err != nil {
		return spec, fmt.Errorf("dispatch payload: %w", err)
	}
	if meta := metadata(task.Env); len(payload)+len(meta) > 0 {
		spec.Context = &model.Context{Payload: payload, Meta: meta}
	}
	return spec, nil
}

// metadata recovers a task's meta from its environment, where each name
// appears as it was written and again in capitals.
func metadata(env map[string]string) map[string]string {
	meta := map[string]string{}
	for variable, value := range env {
		if name, found := strings.CutPrefix(variable, "NOMAD_META_"); found {
			meta[name] = value
		}
	}
	for name, value := range meta {
		if capitals := strings.ToUpper(name); capitals != name && meta[capitals] == value {
			delete(meta, capitals)
		}
	}
	return meta
}

// payloadOf reads the file of a task's dispatch_payload block. Nomad does not
// tell a driver its name, so it is the named file, or else the only one.
func payloadOf(task *wire.TaskConfig, name *string) ([]byte, error) {
	dispatched := strings.HasPrefix(task.Env["NOMAD_JOB_ID"], task.Env["NOMAD_JOB_PARENT_ID"]+"/dispatch-")
	if name == nil && !dispatched || name != nil && *name == "" {
		return nil, nil
	}
	local, err := openWithin(task.AllocDir, filepath.Join(task.Name, "local"))
	if err != nil {
		return nil, err
	}
	defer local.Close()
	if name == nil {
		if name, err = onlyFile(local.FS()); name == nil || err != nil {
			return nil, err
		}
	}
	file, err := openRegular(local, *name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	payload, err := io.ReadAll(io.LimitReader(file, model.MaxJobSize+1))
	if len(payload) > model.MaxJobSize {
		return nil, fmt.Errorf(`local/%s is larger than a job may be (1 MiB); if it is not the payload, set payload = ""`, *name)
	}
	return payload, err
}

// onlyFile returns nil if there is no file.
func onlyFile(local fs.FS) (name *string, err error) {
	err = fs.WalkDir(local, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.Type().IsRegular():
			return err
		case name != nil:
			return fmt.Errorf(`it could be local/%s or local/%s; set payload in the task's config to its file, or to "" for none`, *name, path)
		}
		name = &path
		return nil
	})
	return name, err
}

// openWithin opens a directory of an allocation. Its tasks can write there, and
// the driver is often root, so the directory must be what its name says.
func openWithin(allocDir, name string) (*os.Root, error) {
	alloc, err := os.OpenRoot(allocDir)
	if err != nil {
		return nil, err
	}
	defer alloc.Close()
	dir, err := alloc.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	opened, _ := dir.Stat(".")
	if named, _ := alloc.Lstat(name); !os.SameFile(opened, named) {
		dir.Close()
		return nil, fmt.Errorf("%s is a link, not a directory", name)
	}
	return dir, nil
}

// openRegular opens a file, and neither waits for nor accepts anything else.
func openRegular(dir *os.Root, name string, flags int) (*os.File, error) {
	file, err := dir.OpenFile(name, flags|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return file, nil
}
