package fossfront_test

import (
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestStoppingSchedulerKeepsItsLock(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "agent=a protocol=exec grace=10m $ME | trap 'echo stopping >>ran' TERM; echo started >>ran; "+
		"while [ -e agent ] && [ ! -e gate ]; do sleep 0.02; done").start()
	t.Cleanup(func() { p.write("gate", "") })
	p.add(1, "a", "x")
	p.awaitText("ran", "started")
	s.signal(syscall.SIGTERM)
	p.awaitText("ran", "stopping")
	const holders = ` FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE locktype = 'advisory' AND granted`
	p.await(`SELECT count(*)`+holders+` AND query_start > '`+p.value(`SELECT now()`)+`'`, "1")
	first := p.value(`SELECT pid` + holders)
	p.exec(`SELECT pg_terminate_backend(` + first + `)`)
	p.await(`SELECT count(*)`+holders+` AND pid <> `+first, "1")
	p.write("gate", "")
	expect(t, "the status", s.wait(), 0)
	expect(t, "the row", p.column(1, "jq_endtext"), "Restart: its scheduler was stopped")
}

func TestResetWaitsForASchedulerThatMayBeReconnecting(t *testing.T) {
	p := newQueue(t)
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type, jq_starttime, jq_schedinfo) VALUES (1, 'other', now(), 'runner/1 away 0')`)
	p.scheduler("s", oneSlot).start("-R")
	p.await(`SELECT count(jq_schedinfo) FROM jobqueue`, "0")
	expect(t, "the row", p.column(1, "jq_endtext"), "Restart: its scheduler died")
}

func TestSlotsOfOtherJobsAreNoRoomForARow(t *testing.T) {
	p := newQueue(t)
	busy := p.scheduler("busy", "%Host one 1 0\n%Host two 1 0\nagent=a host=one |\nagent=b host=two |").start()
	busy.runner("submit", "a", "hold gate")
	p.holder("gate")
	p.add(1, "a", "x")
	p.add(2, "b", "x") // which shows that it has considered the first
	p.result(2)
	expect(t, "the row", p.column(1, "jq_endtext"), "NULL")

	// Behind other jobs no slot would ever be seen free, so there the row takes its turn.
	busy.runner("submit", "a", "hold backlog")
	p.exec(`INSERT INTO job (job_pk, job_priority) VALUES (1, 5); UPDATE jobqueue SET jq_job_fk = 1`)
	testenv.Eventually(t, "the row's job", func() bool { return strings.Count(busy.runner("list"), "waiting") == 2 })
	p.write("gate", "")
	expect(t, "the row", p.result(1), completed)
}

func TestQueryRowsThatCannotRunStarveNothingAndAreGivenBack(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", twoHosts).start("-q")
	s.runner("pause", "--host", "north")
	for pk := range 3 {
		p.addQuery(pk, `SELECT generate_series(1, 200) AS file, 'north' AS host`, "no")
	}
	p.addQuery(3, `SELECT 'south' AS host`, "no")
	expect(t, "the row for the idle host", p.result(3), completed)
	s.signal(syscall.SIGINT)
	p.await(`SELECT count(*) FROM jobqueue WHERE jq_endtext = 'Restart: its scheduler was shut down'`, "3")
	expect(t, "the status", s.wait(), 0)
}

func TestInterruptFinishesOnlyTheItemsThatHaveStarted(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", oneSlot).start("-q")
	p.addQuery(1, `SELECT 1 AS "hold item" FROM generate_series(1, 200)`, "no")
	p.holder(`item="1"`)
	s.signal(syscall.SIGINT)
	testenv.Eventually(t, "no waiting item", func() bool { return !strings.Contains(s.runner("list"), "waiting") })
	p.write(`item="1"`, "")
	expect(t, "the status", s.wait(), 0)
	expect(t, "the row", p.column(1, "jq_itemsprocessed || ' ' || jq_endtext"), "1 Restart: its scheduler was shut down")
}

func TestSlowPrerequisitesAreNotReadAfterEveryRow(t *testing.T) {
	p := newQueue(t)
	// The view makes the search for dependants slow, and counts it.
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type) SELECT generate_series(0, 12), 'a';
		INSERT INTO jobdepends SELECT 0, generate_series(1, 12);
		CREATE TABLE searches (at timestamptz);
		CREATE FUNCTION slow() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
			IF current_query() LIKE '%jdep_jq_depends_fk = ANY%' THEN
				INSERT INTO searches VALUES (now());
				PERFORM pg_sleep(0.15);
			END IF;
			RETURN true;
		END $$;
		ALTER TABLE jobdepends RENAME TO edges;
		CREATE VIEW jobdepends AS SELECT * FROM edges WHERE (SELECT slow())`)
	p.scheduler("s", "%Host localhost 1 0\nagent=a protocol=exec $ME | sleep 0.06").start("-q")
	expect(t, "the last row", p.result(0), completed)
	expect(t, "some searches, but not one a row", p.value(`SELECT count(DISTINCT at) BETWEEN 1 AND 10 FROM searches`), "true")
}

func TestRetryOfARowsJobOutlivesTheScheduler(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "agent=a protocol=exec $ME | test -e mended").start()
	p.add(1, "a", "x")
	failure := p.result(1)
	s.runner("pause")
	s.runner("retry", "1")
	s.stop(syscall.SIGTERM)
	p.write("mended", "")
	s.start()
	p.add(2, "command", "nothing") // which shows that it has compared its jobs with the rows
	p.result(2)
	s.runner("resume")
	s.runner("wait", "1")
	expect(t, "the row", p.result(1), failure)
}
