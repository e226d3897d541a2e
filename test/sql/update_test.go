package oncesql_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

var (
	stock      = oncesql.Table{Name: "stock", Key: []string{"sku"}, Version: "version", Fence: "fence"}
	lamp       = oncesql.Row{"sku": "lamp"}
	errSoldOut = errors.New("sold out")
)

const (
	createStock = "CREATE TABLE stock (sku VARCHAR(64) PRIMARY KEY, units INTEGER, version BIGINT, fence BIGINT)"
	createSales = "CREATE TABLE sales (buyer INTEGER)"
	oneLamp     = "INSERT INTO stock (sku, units) VALUES ('lamp', 1)"
)

func set(changes oncesql.Row) oncesql.Change {
	return func(context.Context, *oncesql.Tx) (oncesql.Row, error) { return changes, nil }
}

type update func(ctx context.Context, s oncesql.Session, key oncesql.Row, into oncesql.Into, change oncesql.Change) error

// updates is every way to read, change and write a row.
var updates = map[string]update{
	"UpdateVersioned": stock.UpdateVersioned,
	"UpdateLocked": func(ctx context.Context, s oncesql.Session, key oncesql.Row, into oncesql.Into, change oncesql.Change) error {
		return stock.UpdateLocked(ctx, s, key, time.Minute, into, change)
	},
	"UpdateFenced": func(ctx context.Context, s oncesql.Session, key oncesql.Row, into oncesql.Into, change oncesql.Change) error {
		return stock.UpdateFenced(ctx, s, key, 7, into, change)
	},
}

func buy(ctx context.Context, s oncesql.Session, update update) (bool, error) {
	var units int
	err := update(ctx, s, lamp, oncesql.Into{"units": &units}, func(ctx context.Context, tx *oncesql.Tx) (oncesql.Row, error) {
		if _, err := tx.ExecContext(ctx, "INSERT INTO sales VALUES (1)"); err != nil {
			return nil, err
		}
		if units == 0 {
			return nil, errSoldOut
		}
		return oncesql.Row{"units": units - 1}, nil
	})
	if errors.Is(err, errSoldOut) {
		return false, nil
	}
	return err == nil, err
}

func TestRacingBuyersMakeOneSale(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, createSales)
		for name, update := range updates {
			f.exec("DELETE FROM stock", "DELETE FROM sales", oneLamp)
			equal(f, name+" buyers", f.race(func(ctx context.Context, _ int) (bool, error) { return buy(ctx, f.db, update) }), 1)
			f.want("SELECT units FROM stock", "0")
			f.want("SELECT COUNT(*) FROM sales", "1")
		}
	})
}

func TestRacingUpdatesInsideTransactionsLoseNothing(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, createSales, "INSERT INTO stock (sku, units) VALUES ('lamp', 64)")
		ways := []update{updates["UpdateVersioned"], updates["UpdateLocked"], updates["UpdateFenced"]}
		buyers := f.race(func(ctx context.Context, i int) (bought bool, err error) {
			err = f.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) (err error) {
				bought, err = buy(ctx, tx, ways[i%len(ways)])
				return err
			})
			return bought, err
		})
		equal(f, "buyers", buyers, racers)
		f.want("SELECT units FROM stock", "0")
		f.want("SELECT version FROM stock", "64")
		f.want("SELECT COUNT(*) FROM sales", "64")
	})
}

func TestRacingEditsOfOneVersionHaveOneWinner(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, oneLamp)
		winners := f.race(func(ctx context.Context, i int) (bool, error) {
			err := stock.UpdateIfVersion(ctx, f.db, lamp, 0, oncesql.Row{"units": i})
			if errors.Is(err, oncesql.ErrConflict) && !oncesql.IsRetryable(err) {
				return false, nil
			}
			return true, err
		})
		equal(f, "winners", winners, 1)
		f.want("SELECT version FROM stock", "1")
	})
}

func TestUpdateTellsAMissingRowFromAConflict(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock)
		for _, update := range updates {
			f.is(update(f.Context(), f.db, lamp, nil, set(oncesql.Row{"units": 1})), oncesql.ErrNotFound)
		}
		f.is(stock.UpdateIfVersion(f.Context(), f.db, lamp, 0, oncesql.Row{"units": 1}), oncesql.ErrNotFound)
	})
}

func TestVersionedUpdateGivesUpAfterMaxAttempts(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, oneLamp)
		attempts := 0
		db := f.with(func(cfg *oncesql.Config) { cfg.MaxAttempts = 3 })
		err := stock.UpdateVersioned(f.Context(), db, lamp, nil, func(ctx context.Context, tx *oncesql.Tx) (oncesql.Row, error) {
			attempts++
			_, err := tx.ExecContext(ctx, "UPDATE stock SET version = 9")
			return oncesql.Row{"units": 5}, err
		})
		f.is(err, oncesql.ErrConflict)
		equal(f, "attempts", attempts, 3)
		f.want("SELECT units FROM stock", "1")
	})
}

func TestUpdateRefusesWhatItCannotDoSafely(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createStock, oneLamp, "INSERT INTO stock (sku, units) VALUES ('desk', 1)")
		ctx, five := f.Context(), set(oncesql.Row{"units": 5})
		byUnits := oncesql.Table{Name: "stock", Key: []string{"units"}}
		for want, err := range map[string]error{
			"more than one row": byUnits.UpdateLocked(ctx, f.db, oncesql.Row{"units": 1}, 0, nil, five),
			"Table.Version":     byUnits.UpdateVersioned(ctx, f.db, oncesql.Row{"units": 1}, nil, five),
			"Table.Fence":       byUnits.UpdateFenced(ctx, f.db, oncesql.Row{"units": 1}, 1, nil, five),
			"has no value":      stock.UpdateVersioned(ctx, f.db, nil, nil, five),
			"no others":         stock.UpdateVersioned(ctx, f.db, oncesql.Row{"sku": "lamp", "units": 9}, nil, five),
			"set by oncesql":    stock.UpdateVersioned(ctx, f.db, lamp, nil, set(oncesql.Row{"version": 0})),
			"Change is nil":     stock.UpdateVersioned(ctx, f.db, lamp, nil, nil),
			"must be positive":  stock.UpdateFenced(ctx, f.db, lamp, 0, nil, five),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				f.Errorf("error = %v, want one with %q", err, want)
			}
		}
		f.want("SELECT SUM(units) FROM stock", "2")
	})
}

func TestLockedUpdateWaitsOnlyAsLongAsAsked(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, oneLamp)
		holder := f.begin()
		f.ok(stock.UpdateLocked(f.Context(), holder, lamp, 0, nil, set(nil)))
		for _, wait := range []time.Duration{0, 50 * time.Millisecond} {
			start := time.Now()
			err := stock.UpdateLocked(f.Context(), f.db, lamp, wait, nil, set(oncesql.Row{"units": 5}))
			f.is(err, oncesql.ErrLockTimeout)
			equal(f, "waited for the whole wait", time.Since(start) >= wait, true)
			equal(f, "retryable", oncesql.IsRetryable(err), false)
		}
		f.ok(holder.Commit())
		f.want("SELECT units FROM stock", "1")
	})
}

func TestLockTimeoutLeavesTheCallersTransactionAsItWas(t *testing.T) {
	on(t, servers, bothLevels, func(f *fixture) {
		f.exec(createStock, createSales, oneLamp, "INSERT INTO stock (sku) VALUES ('desk')")
		f.ok(stock.UpdateLocked(f.Context(), f.begin(), lamp, 0, nil, set(nil)))

		tx := f.begin()
		setting := func() (value string) {
			query := map[sqlrig.Kind]string{sqlrig.Postgres: "SHOW lock_timeout", sqlrig.MariaDB: "SELECT @@innodb_lock_wait_timeout"}
			f.ok(tx.QueryRowContext(f.Context(), query[f.database.Kind]).Scan(&value))
			return value
		}
		before := setting()
		f.ok(stock.UpdateLocked(f.Context(), tx, oncesql.Row{"sku": "desk"}, time.Second, nil, set(oncesql.Row{"units": 5})))
		f.is(stock.UpdateLocked(f.Context(), tx, lamp, 0, nil, set(nil)), oncesql.ErrLockTimeout)
		equal(f, "the session's lock timeout", setting(), before)
		f.ok(tx.Commit())
		f.want("SELECT units FROM stock WHERE sku = 'desk'", "5")
	})
}

func TestFenceRefusesAStaleHolder(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, oneLamp)
		const fence = 1_800_000_000_000_001 // microseconds, as a lock gives them
		f.ok(stock.UpdateFenced(f.Context(), f.db, lamp, fence, nil, set(nil)))
		f.is(stock.UpdateFenced(f.Context(), f.db, lamp, fence-1, nil, set(oncesql.Row{"units": 9})), oncesql.ErrStaleFence)
		for range 2 {
			f.ok(stock.UpdateFenced(f.Context(), f.db, lamp, fence, nil, set(oncesql.Row{"units": 2})))
		}
		f.want("SELECT units FROM stock", "2")
	})
}

func TestRacingHoldersLeaveTheLatestWrite(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, oneLamp)
		var regressions atomic.Int64
		f.race(func(ctx context.Context, i int) (bool, error) {
			var last int
			err := stock.UpdateFenced(ctx, f.db, lamp, int64(i+1), oncesql.Into{"units": &last}, set(oncesql.Row{"units": i + 1}))
			if errors.Is(err, oncesql.ErrStaleFence) {
				return false, nil
			}
			if last > i+1 {
				regressions.Add(1)
			}
			return true, err
		})
		equal(f, "writes over a later holder's", regressions.Load(), 0)
		f.want("SELECT units FROM stock", "64")
	})
}
