package supervisor

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"
)

// priority is a syslog level.
type priority uint8

const (
	critical priority = 2
	failure  priority = 3
	warning  priority = 4
	info     priority = 6
)

// maxLine is under journald's own limit, past which it would start a new line
// without our prefix.
const maxLine = 32 << 10

// lines cuts a stream into lines, and long lines into pieces.
type lines struct {
	partial   []byte
	continued bool // the last piece did not end its line
}

// feed calls emit for each complete line or piece. whole is false for the
// pieces of a long line.
func (l *lines) feed(data []byte, emit func(line []byte, whole bool)) {
	for len(data) > 0 {
		piece := data[:min(len(data), maxLine-len(l.partial))]
		newline := bytes.IndexByte(piece, '\n')
		if newline >= 0 {
			piece = piece[:newline+1]
		}
		l.partial, data = append(l.partial, piece...), data[len(piece):]
		if newline >= 0 || len(l.partial) == maxLine {
			line, whole := l.partial, newline >= 0 && !l.continued
			l.partial, l.continued = l.partial[:0], newline < 0
			emit(line, whole)
		}
	}
}

// finish emits an unfinished last line.
func (l *lines) finish(emit func(line []byte, whole bool)) {
	line, whole := l.partial, !l.continued
	l.partial, l.continued = l.partial[:0], false
	if len(line) > 0 {
		emit(line, whole)
	}
}

// journalCopy sends output to the journal stream on stdout. Every line gets a
// level prefix, so that none of the command's text is taken for one.
type journalCopy struct {
	streams [2]lines
	pending []byte
	opened  bool
	broken  bool
}

func (j *journalCopy) write(from stream, data []byte) {
	if !j.broken {
		j.streams[from].feed(data, j.infoLine)
	}
}

func (j *journalCopy) endLines() {
	for i := range j.streams {
		j.streams[i].finish(j.infoLine)
	}
}

func (j *journalCopy) infoLine(line []byte, _ bool) { j.line(info, line) }

func (j *journalCopy) line(level priority, line []byte) {
	// journald also ends a line at a NUL.
	for part := range bytes.SplitSeq(bytes.TrimSuffix(line, []byte("\n")), []byte{0}) {
		if len(part) > 0 {
			j.pending = append(append(append(j.pending, '<', '0'+byte(level), '>'), part...), '\n')
		}
	}
}

// flush gives up on a journal that is absent or stuck: the run must go on, and
// the ledger has the output.
func (j *journalCopy) flush() {
	if len(j.pending) > 0 && !j.opened {
		j.opened = true
		j.broken = unix.SetsockoptTimeval(1, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 5}) != nil
	}
	for rest := j.pending; len(rest) > 0 && !j.broken; {
		n, err := unix.Write(1, rest)
		rest, j.broken = rest[max(n, 0):], err != nil && !errors.Is(err, unix.EINTR)
	}
	j.pending = j.pending[:0]
}
