package oncesql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

func TestTransactRetriesADeadlock(t *testing.T) {
	on(t, servers, bothLevels, func(f *fixture) {
		f.exec(createStock, "INSERT INTO stock (sku, units) VALUES ('a', 0), ('b', 0)")
		var bothHoldOne, done sync.WaitGroup
		var attempts atomic.Int64
		bothHoldOne.Add(2)
		for _, order := range [][]string{{"a", "b"}, {"b", "a"}} {
			meet := sync.OnceFunc(func() { bothHoldOne.Done(); bothHoldOne.Wait() })
			done.Go(func() {
				err := f.db.Transact(f.Context(), func(ctx context.Context, tx *oncesql.Tx) error {
					attempts.Add(1)
					for _, sku := range order {
						_, err := tx.ExecContext(ctx, "UPDATE stock SET units = units + 1 WHERE sku = '"+sku+"'")
						if meet(); err != nil {
							return fmt.Errorf("restock: %w", err)
						}
					}
					return nil
				})
				if err != nil {
					f.Error(err)
				}
			})
		}
		done.Wait()
		equal(f, "one was retried", attempts.Load() > 2, true)
		f.want("SELECT SUM(units) FROM stock", "4")
	})
}

func TestSQLiteWithoutSettingsLosesNothing(t *testing.T) {
	database := sqlrig.New(t, sqlrig.SQLite)
	database.DSN, _, _ = strings.Cut(database.DSN, "?")
	database.DSN += "?_pragma=synchronous(OFF)"
	f := newFixture(t, database, sql.LevelDefault)
	f.exec(createStock, createSales)
	for name, update := range updates {
		f.exec("DELETE FROM stock", "DELETE FROM sales", oneLamp)
		equal(f, name+" buyers", f.race(func(ctx context.Context, _ int) (bool, error) { return buy(ctx, f.db, update) }), 1)
		f.want("SELECT COUNT(*) FROM sales", "1")
	}
}

func TestTransactRollsBackAfterAPanicOrACancellation(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createSales)
		sellAnd := func(ctx context.Context, then func()) error {
			return f.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) error {
				_, err := tx.ExecContext(ctx, "INSERT INTO sales VALUES (1)")
				then()
				return err
			})
		}
		func() {
			defer func() { equal(f, "panic", recover(), "boom") }()
			f.ok(sellAnd(f.Context(), func() { panic("boom") }))
		}()
		equal(f, "connections in use", f.pool.Stats().InUse, 0)

		err := sellAnd(context.WithCancel(f.Context()))
		f.is(err, context.Canceled)
		equal(f, "in doubt", errors.Is(err, oncesql.ErrCommitUnknown), false)
		f.want("SELECT COUNT(*) FROM sales", "0")
	})
}

func TestATriggersRefusalAtCommitIsNotInDoubt(t *testing.T) {
	f := newFixture(t, sqlrig.New(t, sqlrig.Postgres), sql.LevelDefault)
	f.exec(createSales,
		"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE EXCEPTION 'unbalanced'; END$$",
		"CREATE CONSTRAINT TRIGGER balance AFTER INSERT ON sales INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()")
	err := f.db.Transact(f.Context(), func(ctx context.Context, tx *oncesql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO sales VALUES (1)")
		return err
	})
	equal(f, "it names the cause", strings.Contains(fmt.Sprint(err), "unbalanced"), true)
	equal(f, "in doubt", errors.Is(err, oncesql.ErrCommitUnknown), false)
}

// notFoundError has the code that SQLite gives to a busy database.
type notFoundError struct{}

func (notFoundError) Error() string { return "not found" }
func (notFoundError) Code() int     { return 5 }

func TestErrorsAreRecognisedThroughWrappingAndOnlyFromDrivers(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createUsers, "INSERT INTO users VALUES ('a', 'a', 1)")
		for _, values := range []string{"('a', 'b', 1)", "('b', 'a', 1)"} {
			_, err := f.pool.ExecContext(f.Context(), "INSERT INTO users VALUES "+values)
			err = fmt.Errorf("sign up: %w", errors.Join(errSoldOut, err))
			equal(f, "IsDuplicate", oncesql.IsDuplicate(err), true)
			equal(f, "IsRetryable", oncesql.IsRetryable(err), false)
		}
	})
	for _, err := range []error{nil, notFoundError{}, errors.New("Error 1062 (23000): Duplicate entry")} {
		if oncesql.IsDuplicate(err) || oncesql.IsRetryable(err) {
			t.Errorf("%v was taken for a driver's error", err)
		}
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	pool := sqlrig.New(t, sqlrig.SQLite).Open(t)
	for field, cfg := range map[string]oncesql.Config{
		"Dialect":     {},
		"Table":       {Dialect: oncesql.SQLite, Table: "billing."},
		"Retention":   {Dialect: oncesql.SQLite, Retention: -time.Hour},
		"MaxAttempts": {Dialect: oncesql.SQLite, MaxAttempts: -1},
		"RetryFor":    {Dialect: oncesql.SQLite, RetryFor: -1},
	} {
		if _, err := oncesql.New(pool, cfg); err == nil || !strings.Contains(err.Error(), "Config."+field) {
			t.Errorf("a bad %s: error = %v", field, err)
		}
	}
}
