package oncesql_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the drivers that sqlrig opens
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

func TestMain(m *testing.M) {
	rig.Main(m, func() error {
		sqlrig.Stop()
		return nil
	})
}

const racers = 64

var dialects = map[sqlrig.Kind]oncesql.Dialect{
	sqlrig.Postgres: oncesql.Postgres, sqlrig.MariaDB: oncesql.MySQL, sqlrig.SQLite: oncesql.SQLite,
}

// fixture is an empty database that has the dedup table.
type fixture struct {
	*testing.T
	database sqlrig.Database
	cfg      oncesql.Config
	pool     *sql.DB
	db       *oncesql.DB
}

func newFixture(t *testing.T, database sqlrig.Database, level sql.IsolationLevel) *fixture {
	t.Helper()
	f := &fixture{T: t, database: database, pool: database.Open(t)}
	f.cfg = oncesql.Config{Dialect: dialects[database.Kind], Isolation: level}
	f.db = f.with(func(*oncesql.Config) {})
	f.ok(f.db.CreateTable(t.Context()))
	return f
}

// everywhere runs test on each database, at its default isolation level and at SERIALIZABLE.
func everywhere(t *testing.T, test func(*fixture)) {
	t.Helper()
	on(t, sqlrig.Kinds, bothLevels, test)
}

// onEach runs test on each database, for behaviour in which the isolation level has no part.
func onEach(t *testing.T, test func(*fixture)) {
	t.Helper()
	on(t, sqlrig.Kinds, []sql.IsolationLevel{sql.LevelDefault}, test)
}

var (
	servers    = []sqlrig.Kind{sqlrig.Postgres, sqlrig.MariaDB}
	bothLevels = []sql.IsolationLevel{sql.LevelDefault, sql.LevelSerializable}
)

func on(t *testing.T, kinds []sqlrig.Kind, levels []sql.IsolationLevel, test func(*fixture)) {
	t.Helper()
	for _, kind := range kinds {
		for _, level := range levels {
			t.Run(string(kind)+"/"+level.String(), func(t *testing.T) {
				t.Parallel()
				test(newFixture(t, sqlrig.New(t, kind), level))
			})
		}
	}
}

func (f *fixture) with(change func(*oncesql.Config)) *oncesql.DB {
	f.Helper()
	cfg := f.cfg
	change(&cfg)
	db, err := oncesql.New(f.pool, cfg)
	f.ok(err)
	return db
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("error = %v, want %v", err, want)
	}
}

func (f *fixture) exec(statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := f.pool.ExecContext(f.Context(), statement)
		f.ok(err)
	}
}

// want checks the one value that query selects.
func (f *fixture) want(query, want string) {
	f.Helper()
	var got string
	f.ok(f.pool.QueryRowContext(f.Context(), query).Scan(&got))
	if got != want {
		f.Fatalf("%s = %q, want %q", query, got, want)
	}
}

// begin opens a transaction that the test owns.
func (f *fixture) begin() *oncesql.Tx {
	f.Helper()
	tx, err := f.pool.BeginTx(f.Context(), &sql.TxOptions{Isolation: f.cfg.Isolation})
	f.ok(err)
	f.Cleanup(func() { _ = tx.Rollback() })
	return f.db.In(tx)
}

// race starts 64 callers at the same moment, fails on any error, and returns how many said true.
func (f *fixture) race(call func(ctx context.Context, i int) (bool, error)) int {
	f.Helper()
	f.connectAll()
	var (
		wg    sync.WaitGroup
		start = make(chan struct{})
		won   [racers]bool
		errs  [racers]error
	)
	for i := range racers {
		wg.Go(func() {
			<-start
			won[i], errs[i] = call(f.Context(), i)
		})
	}
	close(start)
	wg.Wait()
	f.ok(errors.Join(errs[:]...))
	winners := 0
	for _, w := range won {
		if w {
			winners++
		}
	}
	return winners
}

// connectAll fills the pool, or the first caller would be done before the others had connected.
func (f *fixture) connectAll() {
	f.Helper()
	var conns [racers]*sql.Conn
	for i := range conns {
		var err error
		conns[i], err = f.pool.Conn(f.Context())
		f.ok(err)
	}
	for _, conn := range conns {
		f.ok(conn.Close())
	}
}

func equal[T comparable](f *fixture, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Fatalf("%s = %v, want %v", what, got, want)
	}
}
