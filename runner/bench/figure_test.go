package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Unit is what a Figure counts.
type Unit string

// The units. Only of JobsPerSecond is more better.
const (
	JobsPerSecond Unit = "jobs/s"
	Milliseconds  Unit = "ms"
	MiB           Unit = "MiB"
	Runs          Unit = "runs"
	WakeUps       Unit = "wake-ups"
)

// Figure is a measurement. A peer that is not installed has the zero Figure.
type Figure struct {
	Value float64
	Unit  Unit
}

func (f Figure) String() string {
	if f == (Figure{1, Runs}) {
		return "1 run"
	}
	if f.Value < 100 && f.Unit != Runs && f.Unit != WakeUps {
		return fmt.Sprintf("%.1f %s", f.Value, f.Unit)
	}
	digits := fmt.Sprintf("%.0f", f.Value)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits + " " + string(f.Unit)
}

func elapsed(d time.Duration) Figure { return Figure{d.Seconds() * 1000, Milliseconds} }

func rate(jobs int, d time.Duration) Figure {
	if d == 0 {
		return Figure{}
	}
	return Figure{float64(jobs) / d.Seconds(), JobsPerSecond}
}

// medians times each piece of work in turn, so many times over, so that a slow
// moment of the machine falls on all of them. The order changes, since each leaves
// something behind for the next. Work that is nil takes 0.
func medians(rounds int, work ...func()) []time.Duration {
	return preparedMedians(rounds, func() {}, work...)
}

func preparedMedians(rounds int, prepare func(), work ...func()) []time.Duration {
	times := make([][]time.Duration, len(work))
	for range rounds {
		for _, i := range rand.Perm(len(work)) {
			var took time.Duration
			if work[i] != nil {
				prepare()
				start := time.Now()
				work[i]()
				took = time.Since(start)
			}
			times[i] = append(times[i], took)
		}
	}
	middle := make([]time.Duration, len(work))
	for i := range times {
		slices.Sort(times[i])
		middle[i] = times[i][rounds/2]
	}
	return middle
}

// procNumber reads a field of a file such as /proc/PID/status; 0 if it is gone.
func procNumber(path, field string) float64 {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	number, _ := strconv.ParseFloat(append(strings.Fields(rest), "")[0], 64)
	return number
}

// memory returns a field of a process's status, such as VmRSS.
func memory(b *testing.B, pid int, field string) Figure {
	kib := procNumber(fmt.Sprintf("/proc/%d/status", pid), field)
	if kib == 0 {
		b.Fatalf("process %d has no %s", pid, field)
	}
	return Figure{kib / 1024, MiB}
}
