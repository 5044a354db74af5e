package e2e

import (
	"io"
	"net"
	"runtime"
	"strings"
	"testing"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/batch"
	"example.org/unit-runner/runner/client"
	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/testenv"
)

// mockDaemon returns a socket on which answer replies to every call.
func mockDaemon(t *testing.T, answer func(out io.Writer, method api.Tag, request []byte) error) string {
	t.Helper()
	listener, err := net.Listen("unix", testenv.TempDir(t)+"/mock")
	equal(t, "listen", err, nil)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if method, request, err := api.Read(conn, api.MaxRequest); err == nil {
				_ = answer(conn, method, request) // the client reports it
			}
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestCancellingAnAgentWhoseJobsFinishMeanwhile(t *testing.T) {
	t.Parallel()
	socket := mockDaemon(t, func(out io.Writer, method api.Tag, _ []byte) error {
		if method == api.Tag(api.List) {
			return api.Write(out, api.Last, &[]model.JobView{{Job: model.Job{ID: 2}}, {Job: model.Job{ID: 1}}})
		}
		return api.Write(out, api.Last, &[]model.Admission{{ID: 1, Error: model.Invalid.Errorf("job 1 has finished")}, {ID: 2}})
	})
	equal(t, "result", testenv.NewDaemon(t, basic).Try("cancel", "--socket", socket, "--agent", "sh"), testenv.Result{Stdout: "1 job cancelled\n"})
}

// It measures the heap, and so runs alone.
func TestAStreamOfItemsTakesNoMemory(t *testing.T) {
	socket := mockDaemon(t, func(out io.Writer, _ api.Tag, request []byte) error {
		var orders []api.Order
		if err := codec.Decode(request, &orders); err != nil {
			return err
		}
		return api.Write(out, api.Last, new(make([]model.Admission, len(orders[0].Specs))))
	})
	// The lone items before and after are chunks of their own, at which nothing else is in flight.
	const items = 200_000
	in, feed := io.Pipe()
	var heaps []int64
	flood := strings.NewReader(strings.Repeat("\x00", items))
	defer runtime.KeepAlive(flood)
	send := func(from io.Reader) { go func() { _, _ = io.Copy(feed, struct{ io.Reader }{from}) }() }
	send(strings.NewReader("\x00"))
	err := batch.Feed(t.Context(), client.New(socket), in, batch.Options{Items: true}, func(lines []batch.Line) error {
		switch lines[len(lines)-1].Number {
		case 1:
			heaps = append(heaps, liveHeap())
			send(flood)
		case 1 + items:
			send(strings.NewReader("\x00"))
		case 2 + items:
			heaps = append(heaps, liveHeap())
			feed.Close()
		}
		return nil
	})
	equal(t, "error", err, nil)
	if grown := heaps[1] - heaps[0]; grown > 4*items {
		t.Errorf("%d items left %d bytes behind", items, grown)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
