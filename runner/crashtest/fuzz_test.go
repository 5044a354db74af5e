package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner"
	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/launch"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/places"
	"example.org/unit-runner/runner/testenv"
)

func frame[Request, Reply any](method api.Method[Request, Reply], request Request) []byte {
	var out bytes.Buffer
	_ = api.Write(&out, api.Tag(method), &request) // a Buffer takes all
	return out.Bytes()
}

// FuzzSocket sends any bytes to a daemon in this process, where the fuzzer sees
// its branches. It must answer in whole frames or not at all, and go on serving.
func FuzzSocket(f *testing.F) {
	jobs := []model.JobID{1, 2, 0, math.MaxUint64}
	submit := frame(api.Submit, []api.Order{{Token: "t", Specs: []model.Spec{{Agent: "a", Args: []string{"\xff"}}, {After: jobs[:1]}}}, {}})
	for _, seed := range [][]byte{
		submit, submit[:len(submit)/2], nil, []byte("GET / HTTP/1.1\r\n\r\n"),
		{api.Version, 1, 0xff, 0xff, 0xff, 0xff}, {api.Version, 99, 0, 0, 0, 0}, {api.Version, 1, 0, 0, 0, 5, 0x9a, 0x7f, 0xff, 0xff, 0xff},
		frame(api.Wait, api.WaitRequest{Jobs: jobs, Chain: true}),
		frame(api.Watch, api.WatchRequest{After: new(api.Cursor(math.MaxUint64)), Output: true}),
		frame(api.Cancel, api.CancelRequest{Jobs: jobs, Signal: -1, Grace: -1}),
		frame(api.Logs, api.LogsRequest{Job: 1, From: api.Position{Run: 1, Offset: -1}}),
		frame(api.List, model.Filter{States: []model.State{200}, Limit: -1}),
		frame(api.Show, jobs), frame(api.Retry, jobs), frame(api.Release, jobs), frame(api.Run, 1),
		frame(api.Signal, api.SignalRequest{Job: 1}), frame(api.Status, api.StatusRequest{Ages: true}),
		frame(api.Drain, model.Scope{Agent: "a"}), frame(api.Resume, model.Scope{}), frame(api.Reload, api.None{}), frame(api.Attend, 1),
	} {
		f.Add(seed)
	}
	socket := serveInProcess(f)
	f.Fuzz(func(t *testing.T, request []byte) {
		conn, err := net.Dial("unix", socket)
		must(t, err)
		defer conn.Close()
		_, _ = conn.Write(request) // a refusal may come first
		// Some calls wait, rightly, for ever.
		must(t, conn.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
		for tag := api.Partial; tag == api.Partial && err == nil; {
			tag, _, err = api.Read(conn, math.MaxUint32)
			if errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*model.Error)) || tag > api.Confirm {
				t.Fatalf("a reply with tag %d: %v", tag, err)
			}
		}
		_, err = client.New(socket).Status(t.Context(), true)
		must(t, err)
	})
}

// serveInProcess starts a daemon whose job 1 has output, and whose agent a never becomes due.
func serveInProcess(f *testing.F) (socket string) {
	dir := testenv.TempDir(f)
	config, socket := filepath.Join(dir, "agents.yaml"), filepath.Join(dir, "socket")
	if err := os.WriteFile(config, fmt.Appendf(nil, "user: %d\nagents: {a: {command: [echo], debounce: 52w}, first: {command: [echo, hello]}}", os.Geteuid()), 0o600); err != nil {
		f.Fatal(err)
	}
	d, err := runner.Start(runner.Options{
		Load: func() (*agentconf.Config, error) {
			return agentconf.Load(config, agentconf.Options{DefaultUser: places.DefaultUser()})
		},
		StateDir: dir, Socket: socket, Launcher: launch.Process, Log: hclog.NewNullLogger(),
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() {
		if err := d.Close(context.Background()); err != nil {
			f.Error(err)
		}
	})
	c := client.New(socket)
	_, err = c.Submit(f.Context(), model.Spec{Agent: "first"}, "")
	var output bytes.Buffer
	if err == nil {
		_, err = c.Logs(f.Context(), &api.LogsRequest{Job: 1, Follow: true}, &output, &output)
	}
	if err != nil || output.String() != "hello\n" {
		f.Fatalf("job 1 printed %q: %v", output.String(), err)
	}
	return socket
}
