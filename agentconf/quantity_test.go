package agentconf

import (
	"testing"
	"time"
)

func checkParser[T comparable](t *testing.T, parser func(string) (T, error), good map[string]T, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		if got, err := parser(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range bad {
		_, err := parser(text)
		wantError(t, text, err, want)
	}
}

func TestParseSize(t *testing.T) {
	checkParser(t, ParseSize,
		map[string]int64{"0": 0, "010": 10, "12B": 12, "512M": 512 << 20, "1.5G": 3 << 29, "64MiB": 64 << 20, " 2 kb ": 2048, "1Ti": 1 << 40},
		map[string]string{"": "not a size", "M": "not a size", "-1": "not a size", "1.5": "not a size", "1,5G": "not a size",
			"1e3": "not a size", "5MX": "not a size", "50%": "not a size", "8E": "too large"})
}

func TestParseDuration(t *testing.T) {
	checkParser(t, ParseDuration,
		map[string]time.Duration{"0": 0, "90s": 90 * time.Second, "7d": 7 * day, "1h 30m": 90 * time.Minute, "1h30m": 90 * time.Minute,
			"0.3S": 300 * time.Millisecond, "250ms": 250 * time.Millisecond, "2 Weeks": 14 * day},
		map[string]string{"": "not a duration", "30": "30s", "1h 30": "not a duration", "-1s": "not a duration", "1:30": "not a duration",
			"1,5s": "not a duration", "3M": "minutes or months", "36500d 1s": "too long", "99999999999999999999h": "too long"})
}

func TestParseCPU(t *testing.T) {
	checkParser(t, parseCPU,
		map[string]int{"50%": 50, "250 %": 250, "1.5": 150, "0.29": 29, "0.01": 1, "2": 200, "0": 0},
		map[string]string{"500m": "not a CPU", "-1": "not a CPU", "1,5": "not a CPU", "0.001": "not a CPU"})
}

func TestNearest(t *testing.T) {
	candidates := []string{"scan", "scanner", "reindex", "a"}
	for word, want := range map[string]string{
		"sacn": "scan", "SCAN": "scan", "scaner": "scanner", "re-indx": "reindex", "unpack": "", "b": "", "": "",
	} {
		equal(t, word, Nearest(word, candidates), want)
	}
}
