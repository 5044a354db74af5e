package batch

import (
	"bufio"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/model"
)

const (
	// maxLine leaves room for the quoting of the largest job.
	maxLine = 4 * model.MaxJobSize
	// A chunk is one request and one commit.
	maxChunkJobs  = 4096
	maxChunkBytes = 2 << 20
)

// chunk is the lines that could be read without waiting.
type chunk struct {
	lines []Line
	bytes int
	// barrier, if not nil, follows the lines.
	barrier *agentconf.JobLine
	err     error // of reading
}

// chunker cuts input into chunks, until emit returns false.
type chunker struct {
	options Options
	in      io.Reader
	emit    func(chunk) bool
	next    chunk
	stopped bool
}

// Read hands on what has been parsed before it waits for more.
func (c *chunker) Read(buffer []byte) (int, error) {
	if mayWait(c.in) {
		c.flush()
	}
	if c.stopped {
		return 0, io.EOF
	}
	return c.in.Read(buffer)
}

func mayWait(in io.Reader) bool {
	file, ok := in.(*os.File)
	if !ok {
		return true
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}, 0)
	return ready <= 0
}

func (c *chunker) flush() {
	if len(c.next.lines) > 0 || c.next.barrier != nil || c.next.err != nil {
		c.stopped = c.stopped || !c.emit(c.next)
		c.next = chunk{lines: make([]Line, 0, len(c.next.lines))}
	}
}

func (c *chunker) run() {
	defer c.flush()
	end := byte('\n')
	if c.options.Items {
		end = 0
	}
	in := bufio.NewReaderSize(c, 256<<10)
	for number := 1; !c.stopped; number++ {
		text, tooLong, err := readLine(in, end)
		if err != nil && !errors.Is(err, io.EOF) {
			c.next.err = err
			return
		}
		if tooLong {
			c.add(refused(number, model.Invalid.Errorf("the job is over the limit of 1 MiB; pass a file name instead")), 0)
		} else if err == nil || text != "" {
			c.parse(number, text)
		}
		if err != nil {
			return
		}
	}
}

// readLine returns a line without its end. It keeps nothing of one that is too long.
func readLine(in *bufio.Reader, end byte) (text string, tooLong bool, err error) {
	var start []byte
	for {
		piece, err := in.ReadSlice(end)
		if tooLong = tooLong || len(start)+len(piece) > maxLine; tooLong {
			start, piece = nil, []byte{end}
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			start = append(start, piece...)
			continue
		}
		if err == nil {
			piece = piece[:len(piece)-1]
		}
		return string(start) + string(piece), tooLong, err
	}
}

func refused(number int, err *model.Error) Line {
	return Line{Number: number, Admission: model.Admission{Error: err}}
}

func (c *chunker) parse(number int, text string) {
	spec := c.options.Template
	if c.options.Items {
		spec.Args = append(slices.Clip(spec.Args), text)
		c.add(Line{Number: number, Spec: spec}, spec.Size())
		return
	}
	switch job, err := agentconf.ParseJobLine(text); {
	case err != nil:
		c.add(refused(number, model.Invalid.Wrap(err)), 0)
	case job.Blank:
	case job.Barrier:
		c.next.barrier = &job
		c.flush()
	default:
		spec.Agent, spec.Args, spec.Attributes, spec.Urgent = job.Agent, job.Args, job.Attributes, spec.Urgent || job.Urgent
		if job.Host != "" && !c.options.IgnoreHosts {
			spec.Host = job.Host
		}
		c.add(Line{Number: number, Spec: spec}, spec.Size())
	}
}

func (c *chunker) add(line Line, size int) {
	c.next.lines = append(c.next.lines, line)
	if c.next.bytes += size; len(c.next.lines) >= maxChunkJobs || c.next.bytes >= maxChunkBytes {
		c.flush()
	}
}
