package supervisor

import (
	"bytes"
	"reflect"
	"regexp"
	"slices"
	"testing"
)

// FuzzLineProtocol checks that an agent's output means the same however the pipe
// cuts it, that only an OK ends a job, and that no text forges a journal level.
func FuzzLineProtocol(f *testing.F) {
	f.Add([]byte("OK\nOKAY\nOK: no\nOK 3\r\nECHO OK\nSuccess\nHeartbeat 1\nOK"), uint16(3))
	f.Add([]byte("ItemsProcessed 99999999999999999999\nItemsProcessed -1\nDB: x\nFATAL\n\n<0>a\x00<1>b\n"), uint16(0))
	f.Add(append(bytes.Repeat([]byte("x"), maxLine), "OK\nOK\n"...), uint16(4095))
	answer, prefixed := regexp.MustCompile(`^OK([ \t\r\n]|$)`), regexp.MustCompile(`^(<[2346]>[^\n\x00]+\n)*$`)

	f.Fuzz(func(t *testing.T, output []byte, cut uint16) {
		read := func(size int) (parsed []agentLine) {
			var cutter lines
			var all []byte
			emit := func(text []byte, whole bool) {
				startsLine := len(all) == 0 || all[len(all)-1] == '\n'
				all = append(all, text...)
				line := agentLine{text: slices.Clone(text), level: info}
				if whole {
					line = parseLine(line.text)
				}
				if len(text) > maxLine || (line.kind == lineOK) != (startsLine && whole && answer.Match(text)) {
					t.Fatalf("%.80q (%d bytes) is taken for %+v", text, len(text), line.kind)
				}
				parsed = append(parsed, line)
			}
			for piece := range slices.Chunk(output, size) {
				cutter.feed(piece, emit)
			}
			if cutter.finish(emit); !bytes.Equal(all, output) {
				t.Fatal("the lines do not add up to the output")
			}
			return parsed
		}
		parsed := read(int(cut) + 1)
		if !reflect.DeepEqual(parsed, read(len(output)+1)) {
			t.Fatal("the meaning depends on the size of reads")
		}
		var journal journalCopy
		for _, line := range parsed {
			journal.line(line.level, line.text)
		}
		if !prefixed.Match(journal.pending) {
			t.Fatalf("the journal gets %q", journal.pending)
		}
	})
}
