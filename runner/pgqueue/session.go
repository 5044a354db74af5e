package pgqueue

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// queryTimeout is when a server that does not answer counts as gone.
const queryTimeout = 30 * time.Second

// session is the one connection that holds the scheduler's lock, listens, and
// changes rows. So nothing is claimed without the lock.
type session struct {
	conn *pgx.Conn
	// absent says since when this connection has seen each owner without its lock.
	absent map[string]time.Time
}

// openSession calls notified, from within any use of the session, when others change the queue.
func openSession(db Database, owner string, notified func()) (*session, error) {
	config := db.config.Copy()
	config.OnNotification = func(conn *pgconn.PgConn, n *pgconn.Notification) {
		if n.PID != conn.PID() {
			notified()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &session{conn: conn}
	if _, err = conn.Exec(ctx, settingsSQL+"; LISTEN "+channel); err == nil {
		if _, err = conn.Exec(ctx, lockSQL, owner); err != nil {
			err = fmt.Errorf("taking the lock of %q, which a copy of the state directory would share: %w", owner, err)
		}
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.conn.Close(ctx)
}

// listen returns at a notification, when ctx ends, or with an error when the connection does.
func (s *session) listen(ctx context.Context) error {
	if err := s.conn.PgConn().WaitForNotification(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func query[T any](s *session, read pgx.RowToFunc[T], sql string, values ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	rows, _ := s.conn.Query(ctx, sql, values...) // any error stays in rows
	return pgx.CollectRows(rows, read)
}

// rowID is a jq_pk.
type rowID int64

// stamp tells one claim of a row from the next.
type stamp struct {
	ID    rowID
	Since time.Time
}

// row is a claimed row.
type row struct {
	stamp
	kind
	priority int32
	args     string
	repeat   bool
}

func readRow(from pgx.CollectableRow) (r row, err error) {
	err = from.Scan(&r.ID, &r.Since, &r.agent, &r.fansOut, &r.priority, &r.args, &r.repeat)
	return r, err
}

func readCandidate(from pgx.CollectableRow) (c candidate, err error) {
	err = from.Scan(&c.id, &c.agent, &c.fansOut, &c.priority)
	return c, err
}
