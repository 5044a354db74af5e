package pgqueue

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// channel is notified whenever a row may have become ready.
const channel = "foss_scheduler"

const notifierSQL = `
CREATE FUNCTION foss_scheduler_notify() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN NOTIFY ` + channel + `; RETURN NULL; END'`

// tables have no foreign keys, which would add triggers to a table that exists.
var tables = [...]struct{ name, sql string }{
	{"job", `
CREATE TABLE job (
	job_pk           serial PRIMARY KEY,
	job_queued       timestamptz DEFAULT now(),
	job_priority     integer DEFAULT 0,
	job_name         text,
	job_email_notify text,
	job_submitter    text,
	job_upload_fk    integer,
	job_ufile_fk     integer,
	job_user_fk      integer,
	job_folder_fk    integer
);
CREATE TRIGGER foss_scheduler_notify AFTER UPDATE OF job_priority ON job
	EXECUTE FUNCTION foss_scheduler_notify()`},

	{"jobqueue", `
CREATE TABLE jobqueue (
	jq_pk             serial PRIMARY KEY,
	jq_job_fk         integer,
	jq_type           text NOT NULL,
	jq_args           text,
	jq_starttime      timestamptz,
	jq_endtime        timestamptz,
	jq_endtext        text,
	jq_end_bits       smallint DEFAULT 0,
	jq_schedinfo      text,
	jq_repeat         text DEFAULT 'no',
	jq_runonpfile     text,
	jq_itemsprocessed integer DEFAULT 0,
	jq_elapsedtime    integer DEFAULT 0,
	jq_processedtime  integer DEFAULT 0
);
CREATE INDEX ON jobqueue (jq_type) WHERE jq_starttime IS NULL AND jq_endtime IS NULL;
CREATE INDEX ON jobqueue (jq_schedinfo) WHERE jq_starttime IS NOT NULL AND jq_endtime IS NULL;
CREATE TRIGGER foss_scheduler_notify AFTER INSERT OR DELETE ON jobqueue
	EXECUTE FUNCTION foss_scheduler_notify();
CREATE TRIGGER foss_scheduler_notify_update AFTER UPDATE ON jobqueue FOR EACH ROW
	WHEN (NEW.jq_starttime IS NULL OR NEW.jq_endtime IS NOT NULL)
	EXECUTE FUNCTION foss_scheduler_notify()`},

	{"jobdepends", `
CREATE TABLE jobdepends (
	jdep_jq_fk         integer NOT NULL,
	jdep_jq_depends_fk integer,
	jdep_depends_bits  integer
);
CREATE INDEX ON jobdepends (jdep_jq_fk);
CREATE INDEX ON jobdepends (jdep_jq_depends_fk);
CREATE TRIGGER foss_scheduler_notify AFTER UPDATE OR DELETE ON jobdepends
	EXECUTE FUNCTION foss_scheduler_notify()`},
}

// Init creates the tables that are missing, and returns their names. It changes
// nothing about a table that exists.
func (db Database) Init(ctx context.Context) (created []string, err error) {
	conn, err := pgx.ConnectConfig(ctx, db.config)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		// Several machines may be set up at once.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('foss-scheduler -i', 0))`); err != nil {
			return err
		}
		for _, table := range tables {
			var exists, canNotify bool
			err := tx.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL, to_regprocedure('foss_scheduler_notify()') IS NOT NULL`, table.name).
				Scan(&exists, &canNotify)
			if err == nil && !exists && !canNotify {
				_, err = tx.Exec(ctx, notifierSQL)
			}
			if err == nil && !exists {
				_, err = tx.Exec(ctx, table.sql)
				created = append(created, table.name)
			}
			if err != nil {
				return fmt.Errorf("table %s: %w", table.name, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return created, db.Probe(ctx)
}
