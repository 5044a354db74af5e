package nomad

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// Nomad's defaults for a logs block, which it does not pass to a driver.
const (
	logFileSize = 10 << 20
	logFiles    = 10
)

// logFile is one stream of a task, in the numbered files that nomad alloc logs
// reads. Every file but the last is full, so the last gives the stream's length.
type logFile struct {
	dir    *os.Root
	prefix string
	file   *os.File
	index  int64
	length int64 // counting the files that have been deleted
}

func openLogFile(dir *os.Root, prefix string) (*logFile, error) {
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return nil, err
	}
	var last int64
	for _, entry := range entries {
		if suffix, found := strings.CutPrefix(entry.Name(), prefix); found {
			if index, err := strconv.ParseInt(suffix, 10, 32); err == nil {
				last = max(last, index)
			}
		}
	}
	l := &logFile{dir: dir, prefix: prefix}
	return l, l.turnTo(last)
}

func (l *logFile) name(index int64) string { return l.prefix + strconv.FormatInt(index, 10) }

func (l *logFile) turnTo(index int64) error {
	file, err := openRegular(l.dir, l.name(index), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	l.close()
	l.file, l.index, l.length = file, index, index*logFileSize+min(info.Size(), logFileSize)
	if index >= logFiles {
		_ = l.dir.Remove(l.name(index - logFiles)) // it may be gone already
	}
	return nil
}

func (l *logFile) write(data []byte) error {
	for len(data) > 0 {
		if l.length == (l.index+1)*logFileSize {
			if err := l.turnTo(l.index + 1); err != nil {
				return err
			}
		}
		n, err := l.file.Write(data[:min(int64(len(data)), (l.index+1)*logFileSize-l.length)])
		if data, l.length = data[n:], l.length+int64(n); err != nil {
			return err
		}
	}
	return nil
}

func (l *logFile) close() {
	if l != nil {
		l.file.Close()
	}
}
