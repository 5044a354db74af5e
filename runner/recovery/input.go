package recovery

import (
	"io"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// rememberInput returns a function that puts input back as it is now, and
// reports whether it could. A command that ran again on the rest of its input
// would give a wrong result in silence.
func rememberInput(input *os.File) (rewind func() bool) {
	info, err := input.Stat()
	switch {
	case err != nil || info.Mode()&fs.ModeSocket != 0:
		return func() bool { return false }
	case info.Mode()&fs.ModeNamedPipe != 0:
		return watchPipe(input)
	case info.Mode()&fs.ModeCharDevice != 0: // a terminal, or /dev/null
		return func() bool { return true }
	}
	offset, err := input.Seek(0, io.SeekCurrent)
	return func() bool {
		if err == nil {
			_, err = input.Seek(offset, io.SeekStart)
		}
		return err == nil
	}
}

// watchPipe tells whether nothing has been read from a pipe, which many
// commands inherit and never touch. The watch lasts as long as this process.
func watchPipe(pipe *os.File) (untouched func() bool) {
	watch, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err == nil {
		_, err = unix.InotifyAddWatch(watch, "/proc/self/fd/"+strconv.Itoa(int(pipe.Fd())), unix.IN_ACCESS|unix.IN_ONESHOT)
	}
	return func() bool {
		if err != nil {
			return false
		}
		pending, err := unix.IoctlGetInt(watch, unix.TIOCINQ)
		return err == nil && pending == 0
	}
}
