package pgqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"example.org/unit-runner/runner/model"
)

const (
	// maxResult bounds the memory for a query's items.
	maxResult    = 256 << 20
	itemOverhead = 64
	// itemsAhead is how many items for one host the daemon holds beyond the hosts' slots.
	itemsAhead = 128
)

var errTooLarge = errors.New("its result is over the limit of 256 MiB; use LIMIT and jq_repeat")

// item is a job line, and the host that it asks for, if any.
type item struct{ host, line string }

// fanOut is the state of a row whose jq_args is a query.
type fanOut struct {
	stopQuery context.CancelFunc // nil unless the query is running
	size      int
	bytes     int // of its items
	// todo holds the items that the daemon does not have, by host, so that a busy
	// host holds up no other. It is nil unless the query has answered.
	todo map[string][]item
}

func (f *fanOut) unfinished() bool { return f.stopQuery != nil || len(f.todo) > 0 }

// needs reports whether a query row has items that ask for a host, or with "" for none.
func (c *claim) needs(host string) bool { return c.held[host] > 0 || len(c.fan.todo[host]) > 0 }

func (f *fanOut) add(it item) { f.todo[it.host] = append(f.todo[it.host], it) }

func (f *fanOut) abandon() {
	if f.stopQuery != nil {
		f.stopQuery()
	}
	f.stopQuery, f.todo = nil, nil
}

// startQuery runs a row's query on a connection of its own, where it can neither
// hold up the queue nor touch the scheduler's lock.
func (q *Queue) startQuery(c *claim) {
	if len(c.args) > model.MaxJobSize {
		c.fail("the query is over the limit of 1 MiB")
		q.settle(c)
		return
	}
	ctx, cancel := context.WithCancel(q.calls)
	c.fan.stopQuery = cancel
	go func() {
		defer cancel()
		items, err := q.options.Database.items(ctx, c.args, q.options.IgnoreHosts)
		again := err != nil && !errors.Is(err, errTooLarge) && passing(err)
		if again {
			time.Sleep(tick) // or the row would spin
		}
		q.post(func() {
			if c.fan.stopQuery == nil {
				return
			}
			c.fan = fanOut{size: len(items), todo: map[string][]item{}}
			for _, it := range items {
				c.fan.add(it)
				c.fan.bytes += len(it.line) + itemOverhead
			}
			if again {
				c.restart = "its query was interrupted: " + err.Error()
			} else if err != nil {
				c.fail("its query: " + err.Error())
			}
			q.settle(c)
		})
	}()
}

// items runs one statement, and spells each row of its result as col="value" words.
func (db Database) items(ctx context.Context, sql string, ignoreHosts bool) (items []item, err error) {
	conn, err := pgx.ConnectConfig(ctx, db.config)
	if err != nil {
		return nil, fmt.Errorf("%v", err) //nolint:errorlint // whatever the server said, it is no fault of the query
	}
	defer conn.Close(ctx)
	escape := strings.NewReplacer(`"`, `\"`, `'`, `\'`, "`", "\\`", `$`, `\$`, `\`, `\\`, "\n", `\n`, "\r", `\r`)
	result := conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil)
	columns := result.FieldDescriptions()
	hostColumn := slices.IndexFunc(columns, func(c pgconn.FieldDescription) bool { return c.Name == "host" && !ignoreHosts })
	for size := 0; result.NextRow(); {
		var it item
		words := make([]string, len(columns))
		for i, value := range result.Values() {
			words[i] = escape.Replace(columns[i].Name) + `="` + escape.Replace(string(value)) + `"`
			if i == hostColumn {
				it.host = strings.TrimSpace(string(value))
			}
		}
		it.line = strings.Join(words, " ")
		if size += len(it.line) + itemOverhead; size > maxResult {
			return nil, errTooLarge
		}
		it.line = it.line[:min(len(it.line), model.MaxJobSize+1)] // enough for the daemon to refuse it
		items = append(items, it)
	}
	if _, err := result.Close(); err != nil {
		return nil, err
	}
	return items, nil
}

// feedFanOuts tops up the daemon's share of each query's items.
func (q *Queue) feedFanOuts() {
	if time.Now().Before(q.holdOff) {
		return
	}
	window := itemsAhead
	for _, host := range q.config.Hosts {
		window += host.Slots
	}
	var jobs []job
	for _, c := range q.claims {
		for host, items := range c.fan.todo {
			if c.held[host] > window-itemsAhead/2 { // so that items go in batches
				continue
			}
			n := min(len(items), window-c.held[host])
			for _, it := range items[:n] {
				jobs = append(jobs, job{c, it})
			}
			if c.fan.todo[host] = items[n:]; n == len(items) {
				delete(c.fan.todo, host)
			}
		}
	}
	q.submit(jobs)
}
