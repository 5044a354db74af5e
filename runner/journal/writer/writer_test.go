package writer

import (
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"example.org/unit-runner/runner/journal"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

// writeAndClose has a Writer send results to a socket, and returns how many it wrote.
func writeAndClose(t *testing.T, runs int, stopped bool) (written store.Seq) {
	t.Chdir(t.TempDir())
	defer func(usual string) { journal.SocketPath = usual }(journal.SocketPath)
	journal.SocketPath = "journald"
	journald, listenErr := net.ListenPacket("unixgram", journal.SocketPath)
	results, openErr := store.Open("state")
	if err := errors.Join(listenErr, openErr); err != nil {
		t.Fatal(err)
	}
	defer results.Close()
	defer journald.Close()
	if stopped {
		journald.Close() // its file stays
	}
	go func() {
		for err := error(nil); err == nil; {
			_, _, err = journald.ReadFrom(make([]byte, 1))
		}
	}()
	batch := &model.Batch{Runs: make([]model.Run, runs)}
	for i := range batch.Runs {
		batch.Runs[i].ID = model.RunID(i + 1)
	}
	if _, err := results.Commit([]*model.Batch{batch}, 0); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w, err := New(Options{Results: results, Log: hclog.NewNullLogger()})
		if err != nil {
			t.Fatal(err)
		}
		defer time.AfterFunc(time.Hour, func() { t.Error("Close does not return"); w.abort() }).Stop()
		w.Close(t.Context())
		written = w.Written()
	})
	return written
}

func TestCloseGivesUpOnAStoppedJournald(t *testing.T) {
	if written := writeAndClose(t, 1, true); written != 0 {
		t.Errorf("%d results count as written", written)
	}
}

func TestCloseWaitsOutTheRateLimit(t *testing.T) {
	if written := writeAndClose(t, vitalBurst+1, false); written != vitalBurst+1 {
		t.Errorf("only %d results were written", written)
	}
}
