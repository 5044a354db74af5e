package pgqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const connectTimeout = 5 * time.Second

// Database says how to reach a queue.
type Database struct{ config *pgx.ConnConfig }

// NamedByEnvironment reports whether the PG variables point at a database.
func NamedByEnvironment() bool {
	return slices.ContainsFunc([]string{"PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE"}, func(name string) bool { return os.Getenv(name) != "" })
}

// Parse reads what psql takes for a database: a name, a URL, or KEY=VALUE words.
// The PG variables fill in the rest.
func Parse(text string) (Database, error) {
	name := ""
	if !strings.Contains(text, "=") && !strings.Contains(text, "://") {
		name, text = text, ""
	}
	config, err := pgx.ParseConfig(text)
	if err != nil {
		return Database{}, err
	}
	config.Database = cmp.Or(name, config.Database)
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "foss-scheduler")
	return Database{config}, nil
}

// Probe returns an error if the database answers and cannot serve as a queue.
// One that is down is no error, since a Queue waits for it.
func (db Database) Probe(ctx context.Context) error {
	conn, err := pgx.ConnectConfig(ctx, db.config)
	if err == nil {
		defer conn.Close(ctx)
		_, err = conn.Exec(ctx, claimSQL, "", nil)
	}
	if err == nil { // or rows would run whose results can never be written
		_, err = conn.Exec(ctx, writeSQL, "", nil, nil, nil, nil, nil, nil)
	}
	if err == nil || passing(err) {
		return nil
	}
	const undefinedTable = "42P01"
	if refusal, _ := errors.AsType[*pgconn.PgError](err); refusal.Code == undefinedTable {
		return fmt.Errorf("the database has no queue: %s; create it with foss-scheduler -i", refusal.Message)
	}
	return err
}

// passing reports whether the same request may work later.
func passing(err error) bool {
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	// The classes are: connection, rollback, and operator intervention, which
	// includes timeouts. Then too many connections, and a lock that was not free.
	return !answered || slices.ContainsFunc([]string{"08", "40", "57", "53300", "55P03"}, func(code string) bool {
		return strings.HasPrefix(refusal.Code, code)
	})
}
