package fossfront_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/testenv"
)

const twoWarmAgents = "%Host localhost 2\nagent=a max=2 $ME | echo OK; while read -r _; do echo OK; done"

// BenchmarkRows times whole queues, from the first claim to the last write-back.
func BenchmarkRows(b *testing.B) {
	for _, shape := range []struct{ name, depends string }{
		{"independent", `SELECT 0, 0 WHERE false`},
		{"tree", `SELECT jq_pk, jq_pk / 2 FROM jobqueue`},
		{"chain", `SELECT jq_pk, jq_pk - 1 FROM jobqueue`},
	} {
		b.Run(shape.name, func(b *testing.B) {
			p := newQueue(b)
			p.exec(`INSERT INTO jobqueue (jq_type, jq_args) SELECT 'a', n FROM generate_series(1, $1::int) n`, b.N)
			p.exec(`INSERT INTO jobdepends ` + shape.depends)
			p.scheduler("s", twoWarmAgents).start("-q")
			for p.value(`SELECT EXISTS (SELECT FROM jobqueue WHERE jq_endtime IS NULL)`) == "true" {
				time.Sleep(250 * time.Millisecond)
			}
			seconds, err := strconv.ParseFloat(p.value(`SELECT extract(epoch FROM max(jq_endtime) - min(jq_starttime)) FROM jobqueue`), 64)
			p.check(err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N)/seconds, "rows/s")
		})
	}
}

// BenchmarkInsertToStart times from just before an INSERT until a warm agent has its line.
func BenchmarkInsertToStart(b *testing.B) {
	for _, blocked := range []int{0, 10_000, 100_000} {
		b.Run(fmt.Sprint(blocked, "-blocked"), func(b *testing.B) { insertToStart(b, blocked) })
	}
}

func insertToStart(b *testing.B, blocked int) {
	p := newQueue(b)
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type) SELECT -n, 'a' FROM generate_series(1, $1::int) n`, blocked)
	p.exec(`INSERT INTO jobdepends SELECT jq_pk, -1 FROM jobqueue; ANALYZE`)
	p.scheduler("s", `agent=a $ME | echo OK; while read -r sent; do echo $(($(date +%s%N) - sent)) >>ran; echo OK; done`).start("-q")
	for pk := range b.N + 1 {
		p.add(pk, "a", fmt.Sprint(time.Now().UnixNano()))
		testenv.Eventually(b, "the run", func() bool { return strings.Count(p.read("ran"), "\n") > pk })
		time.Sleep(20 * time.Millisecond) // so that each row meets an idle scheduler
	}
	var delays []float64
	for _, line := range p.ran()[1:] {
		nanoseconds, err := strconv.ParseFloat(line, 64)
		p.check(err)
		delays = append(delays, nanoseconds/1e6)
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(delays[len(delays)/2], "median-ms")
	b.ReportMetric(delays[len(delays)*99/100], "p99-ms")
}
