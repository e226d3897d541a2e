package oncesql_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/contrib/oncepgx"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
	"github.com/onceward/onceward/oncetest"
)

func overPgx(t *testing.T, test func(f *fixture, pool *pgxpool.Pool, db *oncepgx.DB)) {
	on(t, []sqlrig.Kind{sqlrig.Postgres}, bothLevels, func(f *fixture) {
		pool := must.Get(pgxpool.New(f.Context(), f.database.DSN))
		db := must.Get(oncepgx.New(pool, f.cfg))
		f.ok(db.CreateTable(f.Context()))
		f.exec("CREATE TABLE payments (n int)")
		test(f, pool, db)
		f.ok(db.Close())
		pool.Close() // which would wait for a connection that has leaked
	})
}

func paying(err error) func(context.Context, pgx.Tx) (string, error) {
	return func(ctx context.Context, tx pgx.Tx) (string, error) {
		must.Get(tx.Exec(ctx, "INSERT INTO payments VALUES (1)"))
		return "receipt", err
	}
}

const countPayments = "SELECT count(*) FROM payments"

func TestPgxHasTheRulesAndTheTableOfOncesql(t *testing.T) {
	overPgx(t, func(f *fixture, _ *pgxpool.Pool, db *oncepgx.DB) {
		ctx, key, declined := f.Context(), onceward.Key{ID: "a"}, onceward.Key{ID: "b"}
		_, err := oncepgx.Do(ctx, db, key, paying(io.EOF))
		f.is(err, io.EOF)
		func() {
			defer func() { _ = recover() }()
			_, _ = oncepgx.Do(ctx, db, key, func(ctx context.Context, tx pgx.Tx) (string, error) { panic(must.Get(paying(nil)(ctx, tx))) })
		}()
		_, err = oncepgx.Do(ctx, db, key, func(ctx context.Context, tx pgx.Tx) (string, error) {
			_, err := tx.Exec(ctx, "INSERT INTO payments SELECT 1 FROM pg_sleep(60)")
			return "", err
		}, onceward.WithLongestRun(100*time.Millisecond))
		f.is(err, onceward.ErrRunTooLong)
		for _, answer := range []error{onceward.Final("declined", nil), nil} {
			if _, err = oncepgx.Do(ctx, db, declined, paying(answer)); onceward.AsFinal(err) == nil {
				f.Fatalf("a refusal came back as %v", err)
			}
		}
		f.want(countPayments, "0")

		if ran := f.race(func(ctx context.Context, _ int) (replayed bool, err error) {
			_, err = oncepgx.Do(ctx, db, key, paying(nil), onceward.WithReplayFlag(&replayed), onceward.WithWait(time.Minute))
			return !replayed, err
		}); ran != 1 {
			f.Fatalf("%d callers ran", ran)
		}
		_, err = oncepgx.Do(ctx, db, key, paying(nil), onceward.WithInput("other"))
		f.is(err, onceward.ErrMismatch)
		cached := must.Get(oncepgx.DoCached(ctx, oncetest.New(f).Client, db, key, paying(nil)))
		if got := must.Get(oncesql.Do(ctx, f.db, key, func(context.Context, *oncesql.Tx) (string, error) { return "again", nil })); got != cached {
			f.Fatalf("oncesql replayed %q", got)
		}
		f.want(countPayments, "1")

		f.exec("UPDATE onceward_records SET expires_at = 0 WHERE id = 'b'")
		if status, deleted := must.Get(db.Status(ctx, key)), must.Get(db.Purge(ctx)); status.State != onceward.Done || deleted > 1 {
			f.Fatalf("%+v, and %d purged", status, deleted)
		}
		f.want("SELECT count(*) FROM onceward_records", "1")
	})
}

func TestPgxInsideTheCallersTransaction(t *testing.T) {
	overPgx(t, func(f *fixture, pool *pgxpool.Pool, db *oncepgx.DB) {
		ctx, key := f.Context(), onceward.Key{ID: "a"}
		work := func(ctx context.Context, tx pgx.Tx) error {
			_, err := oncepgx.Do(ctx, db.In(tx), key, paying(io.EOF))
			f.is(err, io.EOF)
			must.Get(oncepgx.Do(ctx, db.In(tx), key, paying(nil)))
			if first := must.Get(oncepgx.FirstEach(ctx, db.In(tx), append(batchOf(0, 1), key))); !slices.Equal(first, []bool{true, false}) {
				f.Fatalf("FirstEach = %v", first)
			}
			return nil
		}
		f.is(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return errors.Join(work(ctx, tx), io.EOF) }), io.EOF)
		f.want(countPayments, "0")
		f.ok(db.Transact(ctx, work))
		f.want(countPayments, "1")
	})
}
