package oncesql_test

import (
	"context"
	"database/sql"
	"net"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

var commitStatement = regexp.MustCompile(`(?i)(^|[^a-z_])commit`) // and not autocommit

// commitCutter breaks connections at COMMIT.
type commitCutter struct {
	cutsLeft  atomic.Int64
	delivered bool // whether the server gets to commit
}

type cutConn struct {
	net.Conn
	cutter *commitCutter
}

func (c cutConn) Write(b []byte) (int, error) {
	if !commitStatement.Match(b) || c.cutter.cutsLeft.Add(-1) < 0 {
		return c.Conn.Write(b)
	}
	if c.cutter.delivered {
		_, _ = c.Conn.Write(b)
		_, _ = c.Read(make([]byte, 1))
	}
	return len(b), c.Close()
}

func (c *commitCutter) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return cutConn{conn, c}, err
}

// losingCommits returns a DB on which the next n commits go unanswered.
func (f *fixture) losingCommits(n int64, delivered bool) *oncesql.DB {
	f.Helper()
	cutter := &commitCutter{delivered: delivered}
	cutter.cutsLeft.Store(n)
	var pool *sql.DB
	if f.database.Kind == sqlrig.Postgres {
		config, err := pgx.ParseConfig(f.database.DSN)
		f.ok(err)
		config.DialFunc = cutter.dial
		pool = stdlib.OpenDB(*config)
	} else {
		config, err := mysql.ParseDSN(f.database.DSN)
		f.ok(err)
		config.DialFunc, config.Logger = cutter.dial, &mysql.NopLogger{}
		connector, err := mysql.NewConnector(config)
		f.ok(err)
		pool = sql.OpenDB(connector)
	}
	f.Cleanup(func() { _ = pool.Close() })
	db, err := oncesql.New(pool, f.cfg)
	f.ok(err)
	return db
}

func TestDoSettlesALostCommitItself(t *testing.T) {
	on(t, servers, bothLevels, func(f *fixture) {
		f.exec(createDebits)
		for _, delivered := range []bool{true, false} {
			f.exec("DELETE FROM debits")
			key := onceward.Key{ID: onceward.NewID()}
			first, replayed := f.pay(f.losingCommits(1, delivered), key, patient)
			equal(f, "the caller who ran is told of a replay", replayed, false)
			again, _ := f.pay(f.db, key)
			f.wantOneDebit(first, again)
		}
	})
}

func TestRetryReplaysAfterEveryCommitWasLost(t *testing.T) {
	on(t, servers, bothLevels, func(f *fixture) {
		f.exec(createDebits)
		_, err := oncesql.Do(f.Context(), f.losingCommits(100, true), payment, debit)
		f.is(err, oncesql.ErrCommitUnknown)
		r, replayed := f.pay(f.db, payment)
		equal(f, "replayed", replayed, true)
		f.wantOneDebit(r)
	})
}

func TestTransactDoesNotRepeatALostCommit(t *testing.T) {
	on(t, servers, bothLevels, func(f *fixture) {
		f.exec(createDebits)
		err := f.losingCommits(1, true).Transact(f.Context(), func(ctx context.Context, tx *oncesql.Tx) error {
			_, err := debit(ctx, tx)
			return err
		})
		f.is(err, oncesql.ErrCommitUnknown)
		f.wantOneDebit()
	})
}

func TestDatabaseAwayIsUnavailable(t *testing.T) {
	on(t, servers, bothLevels[:1], func(f *fixture) {
		f.exec(createDebits)
		proxy := rig.NewProxy(f, f.database.Addr)
		db, err := oncesql.New(f.database.Via(proxy.Addr).Open(f), f.cfg)
		f.ok(err)

		proxy.Refuse()
		_, err = oncesql.Do(f.Context(), db, payment, debit)
		f.is(err, onceward.ErrUnavailable)

		proxy.Restore()
		r, _ := f.pay(db, payment)
		f.wantOneDebit(r)
	})
}
