package display

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

const progressInterval = 250 * time.Millisecond

// Progress keeps one line up to date on a terminal. Elsewhere it shows nothing.
type Progress struct {
	terminal *os.File
	stop     context.CancelFunc

	mutex sync.Mutex
	shown bool
	// midLine is set while other text has its line unfinished, and would be erased along with ours.
	midLine bool
}

// ShowProgress calls describe from time to time, on another goroutine.
func ShowProgress(terminal *os.File, describe func(context.Context) string) *Progress {
	ctx, stop := context.WithCancel(context.Background())
	p := &Progress{terminal: terminal, stop: stop}
	if ScreenOf(terminal).Columns == 0 || os.Getenv("TERM") == "dumb" {
		return p
	}
	go func() {
		for ticks := time.Tick(progressInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			text := Fit(Escape(describe(ctx)), ScreenOf(terminal).Columns-1)
			p.Aside(func() {
				if p.shown = ctx.Err() == nil && !p.midLine; p.shown {
					fmt.Fprint(terminal, text)
				}
			})
		}
	}()
	return p
}

// Aside takes the line away while write puts something else on the terminal.
// Calls do not overlap.
func (p *Progress) Aside(write func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.shown {
		p.shown = false
		fmt.Fprint(p.terminal, "\r\x1b[K")
	}
	write()
}

// Beside returns a writer to file, for use within Aside, whose text need not end in a newline.
func (p *Progress) Beside(file *os.File) io.Writer {
	if ScreenOf(file).Columns == 0 {
		return file
	}
	return beside{p, file}
}

type beside struct {
	progress *Progress
	file     *os.File
}

func (b beside) Write(data []byte) (int, error) {
	if len(data) > 0 {
		b.progress.midLine = data[len(data)-1] != '\n'
	}
	return b.file.Write(data)
}

// Stop takes the line away for good.
func (p *Progress) Stop() { p.Aside(p.stop) }
