package ledger_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

func assign(file []byte, run model.RunID) []byte {
	return ledger.Append(file, ledger.KindAssigned, &ledger.Assigned{Run: run, Args: []string{"caf\xe9"}})
}

func begin(file []byte) []byte { return ledger.Append(file, ledger.KindBegun, &ledger.Begun{At: 1}) }

func end(file []byte, code model.RunID) []byte {
	return ledger.Append(file, ledger.KindEnded, &ledger.Ended{At: 2, Result: coalesce.FromWaitStatus(syscall.WaitStatus(code << 8))})
}

// twoRuns is a warm unit's ledger. Each run exits with its own id.
func twoRuns() []byte {
	file := ledger.Append(ledger.Header(), ledger.KindSetup, &ledger.Setup{Command: []string{"x"}})
	file = ledger.AppendBytes(file, ledger.KindTriggers, []byte("{}\n"))
	for _, run := range []model.RunID{7, 8} {
		file = ledger.AppendBytes(begin(assign(file, run)), ledger.KindStdout, []byte{'o', byte(run)})
		file = end(ledger.AppendBytes(file, ledger.KindStderr, []byte("\x00\xff")), run)
	}
	return file
}

func reader(file []byte) *ledger.Reader {
	return ledger.NewReader(bytes.NewReader(file), ledger.FirstRecord)
}

func entries(t *testing.T, file []byte) (all []ledger.Entry) {
	t.Helper()
	for r := reader(file); ; {
		entry, err := r.NextEntry()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, entry)
	}
}

func TestEntries(t *testing.T) {
	file := twoRuns()
	all := entries(t, file)
	if len(all) != 2 || all[1].End != int64(len(file)) {
		t.Fatalf("%+v", all)
	}
	second, err := ledger.NewReader(bytes.NewReader(file), all[0].End).NextEntry()
	if err != nil || !reflect.DeepEqual(second, all[1]) {
		t.Errorf("from a cursor: %+v, %v", second, err)
	}
	output := ledger.AppendBytes(ledger.AppendBytes(nil, ledger.KindStdout, []byte("o\x08")), ledger.KindStderr, []byte("\x00\xff"))
	if second.Assigned.Run != 8 || second.Assigned.Args[0] != "caf\xe9" || second.Ended.Result.ExitStatus() != 8 ||
		second.OutputSize != 4 || !bytes.Equal(file[second.OutputStart:second.OutputEnd], output) {
		t.Errorf("%+v", second)
	}
}

// results fails if a ledger tells of a result that twoRuns does not have.
func results(t *testing.T, file []byte) (n int) {
	t.Helper()
	whole := entries(t, twoRuns())
	for i, entry := range entries(t, file) {
		if entry.Ended != nil {
			if n++; !reflect.DeepEqual(entry, whole[i]) {
				t.Errorf("got %+v, want %+v", entry, whole[i])
			}
		}
	}
	return n
}

func TestATornOrDamagedLedgerNeverGivesAWrongResult(t *testing.T) {
	file := twoRuns()
	firstEnd := int(entries(t, file)[0].End)
	for at := int(ledger.FirstRecord); at < len(file); at++ {
		want := min(at/firstEnd, 1)
		flipped := bytes.Clone(file)
		flipped[at] ^= 0x10
		for name, damaged := range map[string][]byte{"cut": file[:at], "flipped": flipped, "zeroed": slices.Concat(file[:at], make([]byte, 100))} {
			if got := results(t, damaged); got != want && (name != "zeroed" || !bytes.HasPrefix(damaged, file[:[]int{firstEnd, len(file)}[want]])) {
				t.Errorf("%s at %d: %d results, not %d", name, at, got, want)
			}
		}
	}
}

func TestRecordsOutOfOrderGiveNoResult(t *testing.T) {
	for name, file := range map[string][]byte{
		"unassigned":  end(begin(ledger.Header()), 0),
		"unbegun":     end(assign(ledger.Header(), 1), 0),
		"begun twice": end(begin(begin(assign(ledger.Header(), 1))), 0),
		"not CBOR":    ledger.AppendBytes(begin(assign(ledger.Header(), 1)), ledger.KindEnded, []byte("\xff")),
	} {
		if slices.ContainsFunc(entries(t, file), func(e ledger.Entry) bool { return e.Ended != nil }) {
			t.Errorf("%s: has a result", name)
		}
	}
}

func TestOutputIsFollowedAsItIsWritten(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "ledger"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	r, begun, got := ledger.NewReader(file, ledger.FirstRecord), false, []byte(nil)
	for _, b := range twoRuns() {
		if _, err := file.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
		if !begun {
			r.Reset(ledger.FirstRecord)
			begun = r.SeekOutput(8)
		} else if stderr, data, err := r.NextOutput(); err == nil {
			got = append(append(got, map[bool]byte{false: '1', true: '2'}[stderr]), data...)
		}
	}
	if string(got) != "1o\x082\x00\xff" {
		t.Errorf("read %q", got)
	}
	if kind, _, err := r.Next(); kind != ledger.KindEnded {
		t.Errorf("the output is followed by kind %d (%v)", kind, err)
	}

	if clean, err := ledger.ReadHeader(file); clean || err != nil {
		t.Errorf("a new header: %t, %v", clean, err)
	}
	err = ledger.MarkLeftClean(file)
	if clean, readErr := ledger.ReadHeader(file); !clean {
		t.Errorf("the mark is missing: %v, %v", err, readErr)
	}
}

func TestForeignHeadersAreRefused(t *testing.T) {
	newer := ledger.Header()
	newer[len(newer)-2]++
	for _, file := range [][]byte{nil, newer, make([]byte, 100)} {
		if _, err := ledger.ReadHeader(bytes.NewReader(file)); err == nil || errors.Is(err, ledger.ErrVersion) != bytes.Equal(file, newer) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestExpect(t *testing.T) {
	r := reader(twoRuns())
	var setup ledger.Setup
	if err := ledger.Expect(r, ledger.KindSetup, &setup); err != nil || setup.Command[0] != "x" {
		t.Errorf("%+v, %v", setup, err)
	}
	if ledger.Expect(r, ledger.KindAssigned, new(ledger.Assigned)) == nil {
		t.Error("triggers were taken for an assignment")
	}
}

// The fuzzer cannot forge checksums, so its input is also cut into sound records.
func FuzzReader(f *testing.F) {
	f.Add(twoRuns())
	f.Add([]byte("\x03\xa1\x01\x07|\x04\xff"))
	f.Add([]byte("\x03\xa2\x01\x07\x03\x01"))
	f.Add([]byte("\x03\xa1\x01\x07|\x04\xa1\x01\x01|\x05out|\x07\xa1\x01\x02|\x03\xa1\x01\x08"))
	f.Fuzz(func(t *testing.T, data []byte) {
		framed := ledger.Header()
		for piece := range bytes.SplitSeq(data, []byte("|")) {
			if len(piece) > 0 {
				framed = ledger.AppendBytes(framed, ledger.Kind(piece[0]), piece[1:])
			}
		}
		for _, file := range [][]byte{data, framed} {
			cursor := ledger.FirstRecord
			for _, e := range entries(t, file) {
				if e.End <= cursor || e.End > int64(len(file)) || e.Ended != nil && e.Begun == nil ||
					e.OutputEnd > e.End || e.OutputSize > e.OutputEnd-e.OutputStart {
					t.Fatalf("after %d: %+v", cursor, e)
				}
				cursor = e.End
			}
		}
	})
}

func FuzzControl(f *testing.F) {
	stop := ledger.Control{Op: ledger.OpStop, Signal: syscall.SIGINT, Grace: time.Hour}
	if got := ledger.DecodeControl(stop.Encode()); got != stop {
		f.Errorf("%+v", got)
	}
	f.Add(bytes.Repeat([]byte{0xff}, ledger.ControlSize))
	f.Add([]byte{byte(ledger.OpStop)})
	f.Fuzz(func(t *testing.T, packet []byte) {
		c := ledger.DecodeControl(packet)
		if c.Grace < 0 || len(packet) < ledger.ControlSize && c.Op != 0 || ledger.DecodeControl(c.Encode()) != c {
			t.Errorf("% x is %+v", packet, c)
		}
	})
}
