package oncesql_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

type execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// ignoreADeadlock makes tx the victim of a deadlock, and then has it record a sale.
func (f *fixture) ignoreADeadlock(ctx context.Context, tx execer) (saleErr error) {
	rival := f.begin()
	defer func() { f.ok(rival.Rollback()) }()
	lock := func(tx execer, skus string) error {
		_, err := tx.ExecContext(ctx, "UPDATE stock SET units = units + 1 WHERE sku = "+skus)
		return err
	}
	for n := range 20 { // the larger transaction survives
		_, err := rival.ExecContext(ctx, "INSERT INTO stock (sku, units) VALUES (?, 0)", n)
		f.ok(err)
	}
	f.ok(errors.Join(lock(tx, "'a'"), lock(rival, "'b'")))
	survived := make(chan error)
	go func() { survived <- lock(rival, "'a'") }()
	equal(f, "it met a deadlock", oncesql.IsRetryable(lock(tx, "'b'")), true)
	f.ok(<-survived)
	_, saleErr = tx.ExecContext(ctx, "INSERT INTO late (n) VALUES (1)")
	return saleErr
}

func TestNothingIsCommittedAfterAnIgnoredDeadlock(t *testing.T) {
	on(t, []sqlrig.Kind{sqlrig.MariaDB}, []sql.IsolationLevel{sql.LevelDefault}, func(f *fixture) {
		f.exec(createStock, "INSERT INTO stock (sku, units) VALUES ('a', 0), ('b', 0)", "CREATE TABLE late (n INT)")
		f.pool.SetMaxOpenConns(3)
		once := f.with(func(c *oncesql.Config) { c.MaxAttempts = 1 })
		type work = func(context.Context, *oncesql.Tx) error
		do := func(s oncesql.Session, fn work) error {
			_, err := oncesql.Do(f.Context(), s, onceward.Key{ID: "order"}, func(ctx context.Context, tx *oncesql.Tx) (bool, error) { return true, fn(ctx, tx) })
			return err
		}
		through := func(pick func(*oncesql.Tx) execer) work {
			return func(ctx context.Context, tx *oncesql.Tx) error {
				if err := f.ignoreADeadlock(ctx, pick(tx)); pick(tx) == tx {
					f.is(err, sql.ErrTxDone)
				}
				return nil
			}
		}
		wrapped, bare := through(func(tx *oncesql.Tx) execer { return tx }), through(func(tx *oncesql.Tx) execer { return tx.Tx })

		for name, err := range map[string]error{
			"Do": do(once, wrapped), "Do, on the bare sql.Tx": do(once, bare), "Do in the caller's transaction": do(f.begin(), wrapped),
			"Transact": once.Transact(f.Context(), wrapped), "Transact, on the bare sql.Tx": once.Transact(f.Context(), bare),
		} {
			equal(f, name+" failed", err != nil, true)
		}
		f.want("SELECT COUNT(*) FROM late", "0")

		// Each connection is as it was, even after a context that ended half-way.
		ctx, cancel := context.WithCancel(f.Context())
		f.is(once.Transact(ctx, func(context.Context, *oncesql.Tx) error { cancel(); return ctx.Err() }), context.Canceled)
		for _, tx := range []*oncesql.Tx{f.begin(), f.begin(), f.begin()} {
			var autocommit bool
			f.ok(tx.QueryRowContext(f.Context(), "SELECT @@autocommit").Scan(&autocommit))
			equal(f, "autocommit", autocommit, true)
		}
	})
}

func TestLockWaitThatEndsKeepsNoLocks(t *testing.T) {
	on(t, servers, []sql.IsolationLevel{sql.LevelDefault}, func(f *fixture) {
		f.exec(createStock, "INSERT INTO stock (sku, units) VALUES ('a', 0), ('b', 0)")
		lock := func(s oncesql.Session, sku string) error {
			return stock.UpdateLocked(f.Context(), s, oncesql.Row{"sku": sku}, time.Second, nil,
				func(context.Context, *oncesql.Tx) (oncesql.Row, error) { return nil, nil })
		}
		f.ok(lock(f.begin(), "b"))
		waiter := f.begin()
		f.ok(lock(waiter, "a"))
		f.is(lock(waiter, "b"), oncesql.ErrLockTimeout)
		if f.database.Kind == sqlrig.MariaDB {
			var setting int
			f.ok(waiter.QueryRowContext(f.Context(), "SELECT @@innodb_lock_wait_timeout").Scan(&setting))
			equal(f, "the session's own wait", setting, 50)
		}
		f.ok(waiter.Rollback())
		f.ok(lock(f.db, "a"))
	})
}
