package fossfront_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"example.org/unit-runner/runner/testenv"
)

// postgres is a server of the test's own, on a socket in its site.
type postgres struct {
	*site
	bin    string
	server *exec.Cmd
	conn   *pgx.Conn
}

// newDatabase starts an empty server, and aims the site's schedulers at it.
func newDatabase(t testing.TB) *postgres {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		testenv.Skip(t, "needs postgresql")
	}
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	p := &postgres{site: newSite(t), bin: filepath.Dir(installed[len(installed)-1])}
	p.env = append(p.env, "PGHOST="+p.dir, "PGUSER=queue", "PGDATABASE=postgres")
	if out, err := p.tool("initdb", "--no-sync", "--auth=trust", "--username=queue", "--encoding=UTF8", "--no-locale").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	t.Cleanup(func() { p.shutDown(syscall.SIGQUIT) })
	p.startUp()
	return p
}

// newQueue is newDatabase, with the tables.
func newQueue(t testing.TB) *postgres {
	p := newDatabase(t)
	expect(t, "-i", p.scheduler("init", "").try("", "-i"), testenv.Result{Stdout: "created job, jobqueue, jobdepends\n"})
	return p
}

func (p *postgres) tool(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), append([]string{"-D", p.path("data")}, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, p.env, &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		testenv.AsUser(p.t, cmd, "nobody")
	}
	return cmd
}

func (p *postgres) connect() (*pgx.Conn, error) {
	return pgx.Connect(context.Background(), "user=queue dbname=postgres port=5432 host="+p.dir)
}

func (p *postgres) startUp() {
	p.t.Helper()
	_, measuring := p.t.(*testing.B)
	p.server = p.tool("postgres", "-k", p.dir, "-c", "listen_addresses=", "-c", "shared_buffers=32MB", "-c", fmt.Sprint("fsync=", measuring))
	p.check(p.server.Start())
	testenv.Eventually(p.t, "PostgreSQL", func() bool {
		var err error
		p.conn, err = p.connect()
		return err == nil
	})
}

// shutDown is orderly with SIGINT, and like a crash with SIGQUIT.
func (p *postgres) shutDown(signal syscall.Signal) {
	if p.server != nil {
		p.check(p.server.Process.Signal(signal))
		_ = p.server.Wait()
		p.conn.Close(context.Background())
		p.server = nil
	}
}

func (p *postgres) exec(sql string, values ...any) {
	p.t.Helper()
	_, err := p.conn.Exec(context.Background(), sql, values...)
	p.check(err)
}

// value returns the one value of a query, as text.
func (p *postgres) value(sql string, values ...any) (text string) {
	p.t.Helper()
	p.check(p.conn.QueryRow(context.Background(), "SELECT coalesce(("+sql+")::text, 'NULL')", values...).Scan(&text))
	return text
}

func (p *postgres) await(sql, want string) {
	p.t.Helper()
	testenv.Eventually(p.t, sql+" to give "+want, func() bool { return p.value(sql) == want })
}

func (p *postgres) add(pk int, agent, args string) {
	p.t.Helper()
	p.exec(`INSERT INTO jobqueue (jq_pk, jq_type, jq_args) VALUES ($1, $2, $3)`, pk, agent, args)
}

func (p *postgres) column(pk int, expression string) string {
	p.t.Helper()
	return p.value(fmt.Sprintf("SELECT %s FROM jobqueue WHERE jq_pk = %d", expression, pk))
}

// result waits for a row to end, and returns its end bits and text.
func (p *postgres) result(pk int) string {
	p.t.Helper()
	testenv.Eventually(p.t, fmt.Sprint("the end of row ", pk), func() bool { return p.column(pk, "jq_endtime") != "NULL" })
	return p.column(pk, "jq_end_bits || ' ' || jq_endtext")
}

const (
	unfinished = `SELECT count(*) FROM jobqueue WHERE jq_endtime IS NULL`
	completed  = "1 Completed"
)
