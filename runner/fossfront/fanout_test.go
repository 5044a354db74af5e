package fossfront_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

const twoHosts = "%Host north 1\n%Host south 1\nagent=a host=north |\nagent=a host=south |"

func (p *postgres) addQuery(pk int, sql, repeat string) {
	p.t.Helper()
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type, jq_args, jq_runonpfile, jq_repeat) VALUES ($1, 'a', $2, 'file', $3)`, pk, sql, repeat)
}

func TestQueryRowsFanOut(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", twoHosts).start("-q")
	p.addQuery(1, `SELECT E'a"b''c$d\\e\nf'||chr(96) AS file, NULL AS nothing, 'south' AS host;`, "no")
	expect(t, "the row", p.result(1), completed)
	expect(t, "the line", p.read("ran"), `a south file="a\"b\'c\$d\\e\nf\`+"`"+`" nothing="" host="south"`+"\n")

	p.write("ran", "")
	p.addQuery(2, `SELECT n / 2 AS file, CASE WHEN n % 2 = 0 THEN 'north' ELSE 'south' END AS host FROM generate_series(0, 599) n`, "no")
	expect(t, "the row", p.result(2)+" "+p.column(2, "jq_itemsprocessed"), completed+" 600")
	expect(t, "distinct lines", len(slices.Compact(slices.Sorted(slices.Values(p.ran())))), 600)
	for _, line := range p.ran() {
		expectText(t, line, `host="`+strings.Fields(line)[1]+`"`)
	}

	p.addQuery(3, `SELECT * FROM (VALUES ('fine', NULL), ('fail', ''), ('fine', 'west'), ('fine', NULL)) v (file, host)`, "yes")
	expectText(t, p.result(3), "2 Failed: 2 of 4 items failed", `unknown host "west"`)
	p.addQuery(4, `SELECT FROM nowhere`, "no")
	expectText(t, p.result(4), "2 Failed: its query: ", `"nowhere" does not exist`)
	p.addQuery(5, `SELECT 1; DROP TABLE job`, "no")
	expectText(t, p.result(5), "2 Failed: ", "multiple commands")

	p.exec(`CREATE TABLE files AS SELECT generate_series(1, 5) AS file`)
	p.addQuery(6, `DELETE FROM files WHERE file IN (SELECT file FROM files LIMIT 2) RETURNING file`, "yes")
	expect(t, "the repeated row", p.result(6)+" "+p.column(6, "jq_itemsprocessed"), completed+" 5")

	s.stop(syscall.SIGTERM)
	s.start("-H")
	p.addQuery(7, `SELECT 1 AS file, 'west' AS host`, "no")
	expect(t, "an unknown host under -H", p.result(7), completed)
}

func TestQueryRowOutlivesTheDatabaseAndWaitsForAPausedHost(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", twoHosts).start("-q")
	s.runner("pause", "--host", "north")
	p.addQuery(1, `SELECT n AS file, CASE WHEN n <= 300 THEN 'north' ELSE 'south' END AS host FROM generate_series(1, 301) n`, "no")
	p.awaitText("ran", `file="301"`)
	p.shutDown(syscall.SIGINT)
	s.awaitLog("waiting for the database")
	p.startUp()
	s.runner("resume")
	expect(t, "the row", p.result(1)+" "+p.column(1, "jq_itemsprocessed"), completed+" 301")
	expect(t, "runs", len(p.ran()), 301)
}

func TestSlowQueryHoldsUpNothingAndIsStopped(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host localhost 1\nagent=a |").start()
	p.addQuery(1, `SELECT pg_sleep(600) AS file`, "no")
	const sleepers = `SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'`
	p.await(sleepers, "1")
	p.add(2, "a", "x")
	expect(t, "the plain row", p.result(2), completed)
	expect(t, "the status", s.stop(syscall.SIGTERM), 0)
	expect(t, "the query's row", p.column(1, "jq_endtext"), "Restart: its scheduler was stopped")
	p.await(sleepers, "0")
}
