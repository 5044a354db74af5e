package pgqueue

import (
	"strconv"

	"example.org/unit-runner/runner/model"
)

// Every statement takes its values as parameters. A claim is the pair of
// jq_schedinfo and jq_starttime, and its owner is alive for as long as a session
// holds the advisory lock that jq_schedinfo hashes to.

// ownerPrefix marks the claims that have a lock, and gives their format a version.
const ownerPrefix = "runner/1 "

// settingsSQL has the server end the session of a scheduler that is frozen or cut
// off, and plan for the tables as they are now. It skips what a server lacks.
const settingsSQL = `
SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
	('idle_session_timeout', '10s'), ('tcp_user_timeout', '10s'),
	('tcp_keepalives_idle', '4'), ('tcp_keepalives_interval', '2'), ('tcp_keepalives_count', '3'),
	('lock_timeout', '5s'), ('default_transaction_isolation', 'read committed'),
	('plan_cache_mode', 'force_custom_plan'), ('jit', 'off')
) AS wanted (name, value) USING (name)`

const lockSQL = `SELECT pg_advisory_lock(hashtextextended($1, 0))`

// Conditions on, and values of, the row q.
const (
	isClaimed = `q.jq_starttime IS NOT NULL AND q.jq_endtime IS NULL`
	isReady   = `q.jq_starttime IS NULL AND q.jq_endtime IS NULL AND (q.jq_end_bits IS NULL OR q.jq_end_bits < 2)
		AND NOT EXISTS (
			SELECT FROM jobdepends JOIN jobqueue before ON before.jq_pk = jdep_jq_depends_fk
			WHERE jdep_jq_fk = q.jq_pk AND (before.jq_endtime IS NULL OR before.jq_end_bits >= 2))`
	fansOut     = `coalesce(btrim(q.jq_runonpfile::text), '') <> ''`
	priority    = `coalesce((SELECT job_priority FROM job WHERE job_pk = q.jq_job_fk), 0)::integer`
	selectReady = `SELECT q.jq_pk::bigint AS pk, q.jq_type::text AS type, ` + fansOut + ` AS fans_out, ` + priority + ` AS priority
		FROM jobqueue q WHERE q.jq_type = ANY($1::text[]) AND ` + isReady
)

// rowColumns are the fields of a row, with no more of jq_args than shows that it is too large for a job.
var rowColumns = `q.jq_pk::bigint, q.jq_starttime::timestamptz, q.jq_type::text, ` + fansOut + `, ` + priority + `,
	left(coalesce(q.jq_args, ''), ` + strconv.Itoa(model.MaxJobSize+1) + `), coalesce(lower(btrim(q.jq_repeat::text)) = 'yes', false)`

// scanSQL lists the best $2 ready rows of each kind, so that no kind hides another.
const scanSQL = `
SELECT pk, type, fans_out, priority FROM (
	SELECT *, row_number() OVER (PARTITION BY type, fans_out ORDER BY priority DESC, pk) AS place
	FROM (` + selectReady + ` OFFSET 0) ready
) ranked WHERE place <= $2 ORDER BY priority DESC, pk`

// followSQL lists the ready rows among $2 and their dependants.
const followSQL = selectReady + ` AND q.jq_pk = ANY($2::bigint[] || ARRAY(
	SELECT jdep_jq_fk::bigint FROM jobdepends WHERE jdep_jq_depends_fk = ANY($2::bigint[])))`

const (
	highestSQL = `SELECT coalesce(max(jq_pk), 0)::bigint FROM jobqueue`
	newerSQL   = selectReady + ` AND q.jq_pk > $2::bigint LIMIT $3`
)

var claimSQL = `
UPDATE jobqueue q SET jq_starttime = now(), jq_schedinfo = $1, jq_endtext = 'Started'
WHERE q.jq_pk = ANY(ARRAY(
	SELECT q.jq_pk FROM jobqueue q WHERE q.jq_pk = ANY($2::bigint[]) AND ` + isReady + ` FOR NO KEY UPDATE OF q SKIP LOCKED))
RETURNING ` + rowColumns

var (
	ownedSQL = `SELECT q.jq_pk::bigint, q.jq_starttime::timestamptz FROM jobqueue q WHERE q.jq_schedinfo = $1 AND ` + isClaimed
	loadSQL  = `SELECT ` + rowColumns + ` FROM jobqueue q WHERE q.jq_schedinfo = $1 AND q.jq_pk = ANY($2::bigint[]) AND ` + isClaimed
)

// writeSQL ends the claims that still stand, and so can be repeated. A row with
// no bit goes back to the queue. One that somebody has locked is left for later.
const writeSQL = `
UPDATE jobqueue q SET
	jq_starttime = CASE WHEN bit <> 0 THEN q.jq_starttime END,
	jq_endtime = CASE WHEN bit <> 0 THEN now() END,
	jq_end_bits = coalesce(q.jq_end_bits, 0) | bit,
	jq_endtext = words,
	jq_schedinfo = NULL,
	jq_itemsprocessed = least(coalesce(q.jq_itemsprocessed, 0) + items, 2147483647),
	jq_elapsedtime = coalesce(q.jq_elapsedtime, 0) + extract(epoch FROM now() - since)::integer,
	jq_processedtime = least(coalesce(q.jq_processedtime, 0) + worked, 2147483647)
FROM unnest($2::bigint[], $3::timestamptz[], $4::smallint[], $5::text[], $6::bigint[], $7::bigint[])
	AS result (pk, since, bit, words, items, worked)
WHERE q.jq_pk = pk AND q.jq_starttime = since AND q.jq_pk = ANY(ARRAY(
	SELECT q.jq_pk FROM jobqueue q WHERE q.jq_pk = ANY($2::bigint[]) AND q.jq_schedinfo = $1 AND q.jq_endtime IS NULL
	FOR NO KEY UPDATE SKIP LOCKED))
RETURNING q.jq_pk::bigint`

// absentSQL lists the owners of claims, other than $1, that hold no lock.
const absentSQL = `
SELECT owner FROM (SELECT DISTINCT coalesce(q.jq_schedinfo, '') AS owner FROM jobqueue q WHERE ` + isClaimed + ` OFFSET 0) owners
WHERE owner <> $1 AND pg_try_advisory_xact_lock_shared(hashtextextended(owner, 0))`

// releaseSQL returns an owner's rows to the queue. It takes the owner's lock, so
// that one that comes back finds its claims either whole or gone.
const releaseSQL = `
UPDATE jobqueue SET jq_starttime = NULL, jq_schedinfo = NULL, jq_endtext = $2
WHERE (SELECT pg_try_advisory_xact_lock_shared(hashtextextended($1, 0))) AND jq_pk = ANY(ARRAY(
	SELECT q.jq_pk FROM jobqueue q WHERE coalesce(q.jq_schedinfo, '') = $1 AND ` + isClaimed + ` FOR NO KEY UPDATE SKIP LOCKED))
RETURNING jq_pk::bigint`

const killSQL = `
UPDATE jobqueue SET jq_starttime = coalesce(jq_starttime, now()), jq_endtime = now(),
	jq_end_bits = coalesce(jq_end_bits, 0) | 2, jq_schedinfo = NULL, jq_endtext = 'Failed: killed by a killjob command'
WHERE jq_pk = $1::bigint AND jq_endtime IS NULL
RETURNING jq_pk::bigint`
