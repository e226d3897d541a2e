// Package sqlrig gives tests and benchmarks empty databases on PostgreSQL, MariaDB and SQLite.
//
// It links no driver, so its user imports those that [Kind.Driver] names.
//
// A process starts at most one server of each kind, on first use, and calls [Stop] from its TestMain. The servers
// listen on a free loopback port and never wait for the disk. If ONCEWARD_MYSQL_SERVER names a mysqld, it
// stands in for MariaDB.
package sqlrig

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/testkit/rig"
)

// Kind is a database product.
type Kind string

// The products that the rig can start.
const (
	Postgres Kind = "postgres"
	MariaDB  Kind = "mariadb"
	SQLite   Kind = "sqlite"
)

// Kinds lists every Kind.
var Kinds = []Kind{Postgres, MariaDB, SQLite}

// Driver is the name of the kind's database/sql driver.
func (k Kind) Driver() string {
	return map[Kind]string{Postgres: "pgx", MariaDB: "mysql", SQLite: "sqlite"}[k]
}

// Database says how to reach one test's database. It can be handed to a child process as JSON.
type Database struct {
	Kind Kind
	Addr string // the server's host and port; empty for SQLite
	DSN  string // ends in a query, so that "&name=value" can be appended
}

var created atomic.Int64

// New creates an empty database. A server that is not installed is [rig.Missing].
func New(tb testing.TB, kind Kind) Database {
	tb.Helper()
	if kind == SQLite {
		const settings = "?_txlock=immediate&_pragma=busy_timeout(1000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"
		return Database{Kind: kind, DSN: "file:" + filepath.Join(tb.TempDir(), "test.db") + settings}
	}

	s := servers[kind]
	if err := s.ensureStarted(); err != nil {
		if errors.Is(err, exec.ErrNotFound) {
			rig.Missing(tb, string(kind))
		}
		tb.Fatalf("start %s: %v", kind, err)
	}
	// A schema is far cheaper than a database on PostgreSQL, and the same thing on MariaDB.
	schema := fmt.Sprintf("test%d", created.Add(1))
	if _, err := s.admin.ExecContext(context.Background(), "CREATE SCHEMA "+schema); err != nil {
		tb.Fatalf("create a schema on %s: %v", kind, err)
	}
	return Database{Kind: kind, Addr: s.addr, DSN: s.dsn(s.addr, schema)}
}

// Via returns the same database as reached through a relay that listens on addr.
func (d Database) Via(addr string) Database {
	return Database{Kind: d.Kind, Addr: addr, DSN: strings.Replace(d.DSN, d.Addr, addr, 1)}
}

// Open returns a pool that keeps up to 64 connections, and closes it when the test ends.
func (d Database) Open(tb testing.TB) *sql.DB {
	tb.Helper()
	pool, err := sql.Open(d.Kind.Driver(), d.DSN)
	if err != nil {
		tb.Fatalf("open %s: %v", d.Kind, err)
	}
	pool.SetMaxIdleConns(64)
	tb.Cleanup(func() { _ = pool.Close() })
	return pool
}

// Stop ends the servers that this process started and removes their files. It must not overlap a call of [New].
func Stop() {
	for _, s := range servers {
		s.stop()
	}
}
