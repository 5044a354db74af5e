package fossfront_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

func TestRowsRunAndAreWrittenBack(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host localhost 1 0\nagent=a coalesce=agent |").start()
	const awkward = `'); DROP TABLE jobqueue; -- $1 $(id) "\ é`
	for pk, args := range []string{"same", "same", awkward, "count 7", "fail", "two\nlines", strings.Repeat("x", 2<<20), "say hello"} {
		p.add(pk, "a", args)
	}
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type) VALUES (8, 'a')`)
	p.await(unfinished, "0")
	for _, pk := range []int{0, 1, 2, 3, 7, 8} {
		expect(t, fmt.Sprint("row ", pk), p.result(pk), completed)
	}
	expectText(t, p.result(4), "2 Failed: job ", "exited with code 3 before it answered OK")
	expectText(t, p.result(5), "2 Failed: ", "newline")
	expectText(t, p.result(6), "2 Failed: ", "1 MiB")
	expect(t, "the lines", strings.ReplaceAll(p.read("ran"), "a localhost ", ""), "same\nsame\n"+awkward+"\ncount 7\nfail\nsay hello\n\n")
	expect(t, "items", p.column(0, "jq_itemsprocessed")+" "+p.column(3, "jq_itemsprocessed"), "1 7")
	expect(t, "rows with an owner", p.value(`SELECT count(jq_schedinfo) FROM jobqueue`), "0")
	s.awaitLog("\nhello\n")
	expectText(t, s.runner("list"), "say hello")
}

func TestPrioritiesAndPrerequisites(t *testing.T) {
	p := newQueue(t)
	p.exec(`INSERT INTO job (job_pk, job_priority) VALUES (1, -1), (2, 5), (3, 9);
		INSERT INTO jobqueue (jq_pk, jq_job_fk, jq_type, jq_args) VALUES
			(1, 1, 'a', 'last'), (2, NULL, 'b', 'plain'), (3, 2, 'a', 'second'), (4, 2, 'a', 'third'), (5, 3, 'b', 'first'),
			(6, 3, 'a', 'after-both'), (7, 2, 'b', 'fail'), (8, 3, 'a', 'behind-7'), (9, 3, 'a', 'cycle');
		INSERT INTO jobdepends VALUES (6, 5), (6, 2), (8, 7), (8, 5), (9, 9)`)
	p.scheduler("s", "%Host localhost 1 0\nagent=a protocol=exec $ME | sleep 0.06; $DIR/agent\nagent=b protocol=exec $ME | sleep 0.06; $DIR/agent").start()
	p.result(1)
	order := strings.NewReplacer("a localhost ", "", "b localhost ", "", "\n", " ").Replace(p.read("ran"))
	expect(t, "the order", order, "first second third fail plain after-both last ")

	p.exec(`UPDATE jobqueue SET jq_args = 'mended', jq_starttime = NULL, jq_endtime = NULL, jq_end_bits = 0 WHERE jq_pk = 7`)
	expect(t, "the row behind the mended one", p.result(8), completed)
	expect(t, "the cycle", p.column(9, "jq_starttime"), "NULL")
}

func TestRowsThatCannotRunStarveNothing(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host one 1 1\n%Host two 1 0\nagent=busy host=one max=2 |\nagent=paused host=two |\nagent=free host=two |").start()
	s.runner("pause", "--agent", "paused")
	p.exec(`INSERT INTO job (job_pk, job_priority) VALUES (1, 50), (2, 100);
		INSERT INTO jobqueue (jq_pk, jq_job_fk, jq_type, jq_args)
		SELECT n, 1, (ARRAY['busy', 'elsewhere', 'paused'])[n % 3 + 1], 'hold gate' FROM generate_series(101, 33000) n`)
	p.holder("gate")
	p.add(1, "free", "x")
	expect(t, "the row of the free agent", p.result(1), completed)
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_job_fk, jq_type, jq_args) VALUES (2, 2, 'busy', 'urgent')`)
	expect(t, "the urgent row", p.result(2), completed)
	p.await(`SELECT count(jq_schedinfo) FROM jobqueue`, "1")

	p.add(3, "new", "x")
	s.configure("%Host one 1 1\n%Host two 1 0\nagent=new host=two |")
	s.signal(syscall.SIGHUP)
	expect(t, "the row of the new agent", p.result(3), completed)
}

const legacyTables = `
CREATE TABLE job (job_pk serial, job_queued timestamptz, job_priority int DEFAULT 0, job_submitter text NOT NULL);
CREATE TABLE jobqueue (jq_pk serial, jq_job_fk int, jq_type text, jq_args text, jq_starttime timestamptz, jq_endtime timestamptz,
	jq_endtext text, jq_end_bits smallint DEFAULT 0, jq_schedinfo text, jq_repeat char(3) DEFAULT 'no', jq_runonpfile char(50) DEFAULT '',
	jq_itemsprocessed int DEFAULT 0, jq_elapsedtime int DEFAULT 0, jq_processedtime int DEFAULT 0, jq_progress int)`

func TestExistingTablesAreLeftAloneAndPolled(t *testing.T) {
	p := newDatabase(t)
	s := p.scheduler("s", "agent=a |")
	for flags, message := range map[string]string{"-q": "create it with foss-scheduler -i", "--db=nowhere": `database "nowhere" does not exist`} {
		refusal := s.try("", flags)
		expect(t, "the status", refusal.Status, 125)
		expectText(t, refusal.Stderr, message)
	}
	p.exec(legacyTables)
	const shape = `SELECT string_agg(concat(xmin, relname, relhastriggers, relhasindex), ' ' ORDER BY oid) FROM pg_class WHERE relname IN ('job', 'jobqueue')`
	before := p.value(shape)
	expect(t, "-i", s.try("", "-i").Stdout, "created jobdepends\n")
	expect(t, "-i again", s.try("", "-i"), testenv.Result{Stdout: "the tables exist, and are unchanged\n"})
	expect(t, "the old tables", p.value(shape), before)

	p.exec(`ALTER TABLE jobqueue RENAME jq_elapsedtime TO other`)
	expectText(t, s.try("").Stderr, "jq_elapsedtime does not exist")
	p.exec(`ALTER TABLE jobqueue RENAME other TO jq_elapsedtime`)

	s.start()
	for pk := range 2 {
		p.add(pk, "a", "x")
		expect(t, "the row", p.result(pk), completed)
	}
}

func TestChangesThatMakeARowReadyNotify(t *testing.T) {
	p := newQueue(t)
	p.exec(`LISTEN foss_scheduler`)
	for _, change := range []string{
		`INSERT INTO jobqueue (jq_pk, jq_type) VALUES (1, 'a')`, `UPDATE jobqueue SET jq_starttime = now(), jq_endtime = now()`,
		`UPDATE jobqueue SET jq_starttime = NULL, jq_endtime = NULL`, `DELETE FROM jobdepends`, `UPDATE job SET job_priority = 1`,
	} {
		p.exec(change)
		// The notification came with the answer, so there is nothing to wait for.
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := p.conn.WaitForNotification(ended); err != nil {
			t.Fatalf("no notification of %s: %v", change, err)
		}
	}
}

func TestTroublesomeRowsHoldUpNoOthers(t *testing.T) {
	p := newQueue(t)
	p.exec(`ALTER TABLE jobqueue ADD CONSTRAINT objection CHECK (jq_pk <> 1 OR jq_endtime IS NULL)`)
	s := p.scheduler("s", "%Host localhost 2\nagent=a max=2 |").start()
	p.add(1, "a", "refused")
	p.add(2, "a", "hold gate")
	p.holder("gate")
	s.awaitLog("cannot write a result")
	other, err := p.connect()
	p.check(err)
	_, err = other.Exec(t.Context(), `BEGIN; SELECT FROM jobqueue WHERE jq_pk = 2 FOR UPDATE`)
	p.check(err)
	p.write("gate", "")
	s.awaitLog("job 2 succeeded")
	p.add(3, "a", "x")
	expect(t, "the third row", p.result(3), completed)

	p.check(other.Close(t.Context()))
	p.exec(`ALTER TABLE jobqueue DROP CONSTRAINT objection`)
	expect(t, "the refused and the locked row", p.result(1)+p.result(2), completed+completed)
	expect(t, "runs", len(p.ran()), 3)
}

func TestCancelAndCommandRows(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host localhost 1\nagent=a |").start()
	p.add(1, "a", "hold one")
	p.holder("one")
	s.runner("cancel", "1")
	expect(t, "the cancelled row", p.result(1), "2 Failed: job 1 was cancelled")

	p.add(2, "a", "hold two")
	agent := p.holder("two")
	p.add(3, "command", "killjob 2")
	p.add(4, "command", "killjob 2; DROP TABLE job")
	expect(t, "the killed row", p.result(2)+", "+p.result(3), "2 Failed: killed by a killjob command, "+completed)
	expectText(t, p.result(4), "2 Failed: unknown command")
	testenv.Eventually(t, "the agent's end", func() bool { return !exists(agent) })

	p.add(5, "a", "hold three")
	p.holder("three")
	p.add(6, "a", "never")
	p.add(7, "command", "shutdown")
	p.result(7)
	p.write("three", "")
	expect(t, "the status", s.wait(), 0)
	expect(t, "the row in hand, and the next", p.result(5)+", "+p.column(6, "jq_starttime"), completed+", NULL")
}

func TestStdinAndQueueTogether(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host localhost 2\nagent=a max=2 |")
	cmd := s.command("-I", "-L", "s.log")
	stdin, err := cmd.StdinPipe()
	p.check(err)
	s.startCommand(cmd)
	p.add(1, "a", "fail")
	p.add(2, "a", "hold gate")
	p.result(1)
	p.holder("gate")
	fmt.Fprintln(stdin, "agent=a | say from stdin")
	stdin.Close()
	s.awaitLog("\nfrom stdin\n")
	p.write("gate", "")
	expect(t, "the status, which rows do not affect", s.wait(), 0)
	expect(t, "the row in hand", p.column(2, "jq_endtext"), "Completed")
}
