package fossfront_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

const oneSlot = "%Host localhost 1 0\nagent=a |"

func TestTenThousandRowsThroughAKillAndADatabaseCrash(t *testing.T) {
	p := newQueue(t)
	// A row waits for up to two earlier ones. The trigger counts write-backs.
	p.exec(`SELECT setseed(0.5);
		INSERT INTO job (job_pk, job_priority) SELECT n, n % 7 FROM generate_series(1, 100) n;
		INSERT INTO jobqueue (jq_pk, jq_job_fk, jq_type, jq_args)
			SELECT n, n % 100 + 1, CASE WHEN n % 3 = 0 THEN 'a' ELSE 'b' END, n FROM generate_series(1, 10000) n;
		INSERT INTO jobdepends SELECT n, 1 + floor(random() * (n - 1)) FROM generate_series(200, 10000) n, generate_series(1, 2) WHERE random() < 0.7;
		CREATE TABLE history (pk int, owner text, what text);
		CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN INSERT INTO history VALUES (NEW.jq_pk, coalesce(NEW.jq_schedinfo, OLD.jq_schedinfo), NEW.jq_endtext); RETURN NULL; END';
		CREATE TRIGGER record AFTER UPDATE ON jobqueue FOR EACH ROW EXECUTE FUNCTION record()`)
	const config = "%Host localhost 3\nagent=a |\nagent=b |"
	doomed := p.scheduler("doomed", config+"\nagent=h |").start("-q")
	p.add(0, "h", "hold gate") // so that it dies with a claim
	p.holder("gate")
	p.scheduler("survivor", config+"\nagent=h |").start("-q")
	progress := func(rows int) {
		p.await(`SELECT count(*) >= `+strconv.Itoa(rows)+` AND count(DISTINCT owner) = 2 FROM history WHERE what = 'Completed'`, "true")
	}
	progress(2000)
	p.shutDown(syscall.SIGQUIT)
	p.startUp()
	progress(5000)
	owner := p.column(0, "jq_schedinfo")
	doomed.stop(syscall.SIGKILL)
	p.write("gate", "")
	progress(7000)
	p.shutDown(syscall.SIGINT)
	p.startUp()
	p.await(unfinished, "0")

	expect(t, "completed rows", p.value(`SELECT count(*) FROM jobqueue WHERE jq_end_bits = 1 AND jq_itemsprocessed = 1`), "10001")
	expect(t, "write-backs", p.value(`SELECT count(*) FROM history WHERE what = 'Completed'`), "10001")
	expect(t, "rows claimed while claimed", p.value(`SELECT count(*) FROM (SELECT FROM history GROUP BY pk
		HAVING count(*) FILTER (WHERE what = 'Started') <> count(*) FILTER (WHERE what <> 'Started')) twice`), "0")
	expect(t, "those taken for dead", p.value(`SELECT string_agg(DISTINCT owner, ',') FROM history WHERE what LIKE '%died'`), owner)

	// The order and the repeats are judged by what the agents saw.
	var ran []int32
	for _, line := range p.ran() {
		if pk, err := strconv.Atoi(strings.Fields(line)[2]); err == nil {
			ran = append(ran, int32(pk))
		}
	}
	p.exec(`CREATE TABLE ran AS SELECT pk, min(at) AS first, count(*) AS times FROM unnest($1::int[]) WITH ORDINALITY r (pk, at) GROUP BY pk`, ran)
	expect(t, "rows that ran", p.value(`SELECT count(*) FROM ran`), "10000")
	expect(t, "rows that ran too soon", p.value(`SELECT count(*) FROM jobdepends
		JOIN ran later ON later.pk = jdep_jq_fk JOIN ran earlier ON earlier.pk = jdep_jq_depends_fk WHERE later.first < earlier.first`), "0")
	expect(t, "rows claimed too soon", p.value(`SELECT count(*) FROM jobdepends
		JOIN jobqueue later ON later.jq_pk = jdep_jq_fk JOIN jobqueue earlier ON earlier.jq_pk = jdep_jq_depends_fk
		WHERE later.jq_starttime < earlier.jq_endtime`), "0")
	expect(t, "repeats, but of the dead scheduler's rows", p.value(`SELECT count(*) FROM ran
		WHERE times > 1 AND pk NOT IN (SELECT pk FROM history WHERE what LIKE '%died')`), "0")
}

func TestRestartedSchedulerKeepsItsRuns(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host localhost 2\nagent=a max=2 |").start()
	p.add(1, "a", "hold ends")
	p.add(2, "a", "hold lasts")
	ends, lasts := p.holder("ends"), p.holder("lasts")
	s.stop(syscall.SIGKILL)
	p.write("ends", "")
	testenv.Eventually(t, "the first agent's end", func() bool { return !exists(ends) })
	s.start()
	expect(t, "the row that ended meanwhile", p.result(1), completed)
	expect(t, "the other's agent lives", exists(lasts), true)
	p.write("lasts", "")
	expect(t, "the row that was adopted", p.result(2), completed)
	expect(t, "runs", len(p.ran()), 2)
}

func TestRestartedSchedulerRunsNothingThatItHasLost(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host one 1 0\n%Host two 1 0\nagent=a host=one |\nagent=b host=two |").start()
	p.add(1, "a", "hold row")
	agent := p.holder("row")
	s.runner("submit", "b", "hold other")
	other := p.holder("other")
	s.runner("submit", "b", "backlog") // or the row would stay in the queue
	p.add(2, "b", "waits")
	testenv.Eventually(t, "the waiting job", func() bool { return strings.Contains(s.runner("list"), "waits") })
	s.stop(syscall.SIGKILL)
	p.write("other", "")
	testenv.Eventually(t, "a free slot", func() bool { return !exists(other) })
	p.exec(`UPDATE jobqueue SET jq_schedinfo = 'rival.1', jq_starttime = now()`)

	p.shutDown(syscall.SIGINT)
	s.start()
	s.runner("submit", "--wait", "b", "later")
	p.startUp()
	testenv.Eventually(t, "the end of the lost row's run", func() bool { return !exists(agent) })
	p.add(3, "a", "last")
	p.result(3)
	expect(t, "what ran", p.read("ran"), "a one hold row\nb two hold other\nb two backlog\nb two later\na one last\n")
	expect(t, "the rival's rows", p.value(`SELECT count(*) FROM jobqueue WHERE jq_schedinfo = 'rival.1' AND jq_endtime IS NULL`), "2")
}

func TestDatabaseOutageCostsNoRun(t *testing.T) {
	p := newQueue(t)
	p.shutDown(syscall.SIGINT)
	s := p.scheduler("s", "%Host localhost 2\nagent=a max=2 |").start()
	s.awaitLog("waiting for the database")
	p.startUp()
	p.add(1, "a", "hold ends")
	p.add(2, "a", "hold lasts")
	p.holder("ends")
	p.holder("lasts")
	rival := p.scheduler("rival", oneSlot).start()
	rival.awaitLog("connected")
	p.shutDown(syscall.SIGQUIT)
	p.write("ends", "")
	s.awaitLog("job 1 succeeded")
	s.signal(syscall.SIGSTOP)
	p.startUp()
	p.add(4, "a", "x") // which shows that the rival has been back, and has seen the absence
	p.result(4)
	s.signal(syscall.SIGCONT)
	expect(t, "the row that ended meanwhile", p.result(1), completed)
	// By the time that this row is released, any other would have been.
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type, jq_starttime, jq_schedinfo) VALUES (3, 'a', now(), 'runner/1 gone 0')`)
	p.result(3)
	p.write("lasts", "")
	expect(t, "the row that ran throughout", p.result(2), completed)
	expect(t, "runs", len(p.ran()), 4)
}

func TestFrozenSchedulerLosesItsRowAndCannotWriteIt(t *testing.T) {
	p := newQueue(t)
	frozen := p.scheduler("frozen", oneSlot).start()
	p.add(1, "a", "hold first")
	p.holder("first")
	frozen.signal(syscall.SIGSTOP)
	p.exec(`UPDATE jobqueue SET jq_args = 'hold second'`)
	p.scheduler("rival", oneSlot).start()
	p.holder("second")
	claim := p.column(1, "jobqueue")
	p.write("first", "")
	frozen.signal(syscall.SIGCONT)
	p.add(2, "a", "x")
	p.result(2)
	expect(t, "the rival's claim", p.column(1, "jobqueue"), claim)
}

func TestResultOfAClaimThatIsGoneIsDropped(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", oneSlot).start()
	p.add(1, "a", "hold gate")
	p.holder("gate")
	p.exec(`UPDATE jobqueue SET jq_schedinfo = 'rival.1'`)
	p.write("gate", "")
	p.add(2, "a", "x")
	p.result(2)
	s.stop(syscall.SIGINT)
	expect(t, "the row", p.column(1, "concat(jq_schedinfo, jq_endtime)"), "rival.1")
}

func TestStoppingAndResetting(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", oneSlot).start()
	p.add(1, "a", "hold gate")
	agent := p.holder("gate")
	expect(t, "-k", s.try("", "-k", "--state-dir", p.path("s")), testenv.Result{Stdout: "stopped 1 scheduler\n"})
	expect(t, "the agent lives", exists(agent), false)
	expect(t, "the row", p.column(1, "concat(jq_starttime, jq_schedinfo, jq_endtext)"), "Restart: its scheduler was stopped")
	expect(t, "the status", s.wait(), 0)

	s.start()
	p.await(`SELECT jq_endtext FROM jobqueue`, "Started")
	claim := p.column(1, "jobqueue")
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type, jq_starttime, jq_schedinfo) VALUES (2, 'a', now(), 'oldhost.123'), (3, 'a', now(), NULL)`)
	p.scheduler("resetter", oneSlot).start("-R")
	expect(t, "the rows without a lock", p.result(2)+p.result(3), completed+completed)
	expect(t, "the live scheduler's row", p.column(1, "jobqueue"), claim)

	testenv.Eventually(t, "the second run", func() bool { return strings.Count(p.read("ran"), "hold gate") == 2 })
	s.signal(syscall.SIGINT)
	s.awaitLog("finishing the jobs in hand")
	p.write("gate", "")
	expect(t, "the status", s.wait(), 0)
	expect(t, "the row in hand", p.column(1, "jq_endtext"), "Completed")
}

func TestRowsClaimedAheadGoToAnIdleScheduler(t *testing.T) {
	p := newQueue(t)
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type, jq_args)
		SELECT n, 'a', CASE WHEN n = 200 THEN 'hold gate' END FROM generate_series(1, 400) n`)
	p.scheduler("busy", oneSlot).start("-q")
	p.holder("gate")
	p.scheduler("idle", oneSlot).start("-q")
	p.await(unfinished, "1")
	expect(t, "runs", len(p.ran()), 400)
}

func TestRowWhoseRunKeepsVanishingFails(t *testing.T) {
	p := newQueue(t)
	p.scheduler("s", "agent=a protocol=exec $ME | echo run >>ran; kill -KILL $PPID").start()
	p.add(1, "a", "x")
	expectText(t, p.result(1), "2 Failed: ", "was lost")
	expect(t, "runs", len(p.ran()), 4)
}

func TestResetAndShutdownNowStopARun(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", oneSlot).start()
	p.add(1, "a", "hold first")
	first := p.holder("first")
	s.stop(syscall.SIGKILL)
	p.exec(`UPDATE jobqueue SET jq_args = 'hold second'`)
	s.start("-R")
	second := p.holder("second")
	p.add(2, "command", "Shutdown  now")
	expect(t, "the status", s.wait(), 0)
	expect(t, "a run lives", exists(first) || exists(second), false)
	expect(t, "the rows", p.column(1, "jq_endtext")+", "+p.result(2), "Restart: its scheduler was stopped, "+completed)
}

func TestQueryRowRunsAgainOnceItsAdoptedItemsEnd(t *testing.T) {
	p := newQueue(t)
	s := p.scheduler("s", "%Host localhost 2\nagent=a max=2 |").start()
	p.addQuery(1, `SELECT 1 AS "hold item"`, "no")
	const gate = `item="1"`
	p.holder(gate)
	s.stop(syscall.SIGKILL)
	p.exec(`UPDATE jobqueue SET jq_args = 'SELECT 2 AS file'`)
	s.start()
	p.add(2, "a", "plain")
	p.result(2)
	p.write(gate, "")
	expect(t, "the row", p.result(1)+" "+p.column(1, "jq_itemsprocessed"), completed+" 2")
	expect(t, "the lines", strings.ReplaceAll(p.read("ran"), "a localhost ", ""), "hold "+gate+"\nplain\nfile=\"2\"\n")
}
