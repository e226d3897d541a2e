package oncesql_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncesql"
	"github.com/onceward/onceward/oncetest"
)

func batchOf(from, count int) (keys []onceward.Key) {
	for i := range count {
		keys = append(keys, onceward.Key{Scope: "events", ID: strconv.Itoa(from + i)})
	}
	return keys
}

func (f *fixture) wantFirst(s oncesql.Session, keys []onceward.Key, want ...bool) {
	f.Helper()
	if got, err := oncesql.FirstEach(f.Context(), s, keys); err != nil || !slices.Equal(got, want) {
		f.Fatalf("FirstEach = %v, %v; want %v", got, err, want)
	}
}

func TestFirstEachCommitsWithItsTransaction(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys := []onceward.Key{{ID: "b"}, {ID: "a'\x00\xff,{now}$1?"}, {ID: "b"}, {ID: "B "}, {Scope: "x", ID: "b"}}
		tx := f.begin()
		f.wantFirst(tx, keys, true, true, false, true, true)
		f.ok(tx.Rollback())
		f.wantFirst(f.db, keys[:1], true)
		f.wantFirst(f.db, keys, false, true, false, true, true)
		f.wantFirst(f.db, nil)
		_, err := oncesql.Do(f.Context(), f.db, keys[0], func(context.Context, *oncesql.Tx) (int, error) { return 0, nil })
		f.is(err, onceward.ErrResultLost)
		_, err = oncesql.FirstEach(f.Context(), f.db, []onceward.Key{{}})
		f.is(err, onceward.ErrInvalidArgument)

		f.exec("UPDATE onceward_records SET expires_at = expires_at - 86401000")
		f.wantFirst(f.db, keys[:2], true, true)
		f.wantFirst(f.db, keys[:2], false, false)
	})
}

func TestOverlappingBatchesDoNotDeadlock(t *testing.T) {
	on(t, servers, []sql.IsolationLevel{sql.LevelDefault}, func(f *fixture) {
		var fresh atomic.Int64
		var batches errgroup.Group
		db := f.with(func(c *oncesql.Config) { c.MaxAttempts = 1 })
		for i := range 6 {
			keys := batchOf(i*100, 1500)
			if i%2 == 1 {
				slices.Reverse(keys)
			}
			batches.Go(func() error {
				first, err := oncesql.FirstEach(f.Context(), db, keys)
				fresh.Add(int64(len(slices.DeleteFunc(first, func(first bool) bool { return !first }))))
				return err
			})
		}
		if f.ok(batches.Wait()); fresh.Load() != 2000 {
			f.Fatalf("%d keys were new", fresh.Load())
		}
	})
}

func TestLargeBatchDoesNotWaitForAnotherKeysRun(t *testing.T) {
	on(t, servers, bothLevels, func(f *fixture) {
		f.exec(createDebits)
		f.pay(f.begin(), payment)
		f.wantFirst(f.db, batchOf(0, 1000), slices.Repeat([]bool{true}, 1000)...)
	})
}

func TestRowsAreSealedAndErased(t *testing.T) {
	onEach(t, func(f *fixture) {
		sealing := func(keys ...string) *oncesql.DB {
			return f.with(func(c *oncesql.Config) {
				for _, key := range keys {
					c.EncryptionKeys = append(c.EncryptionKeys, []byte(strings.Repeat(key, 32)))
				}
			})
		}
		do := func(db *oncesql.DB, scope, result string, err error) (string, error) {
			return oncesql.Do(f.Context(), db, onceward.Key{Scope: scope, ID: "1"}, func(context.Context, *oncesql.Tx) (string, error) { return result, err })
		}
		must.Get(do(sealing("a"), "ann", "private", nil))
		_, _ = do(sealing("a"), "bob", "", onceward.Final("declined", errors.New("private")))
		for _, order := range []string{"ASC", "DESC"} {
			var stored string
			if f.ok(f.pool.QueryRow("SELECT outcome FROM onceward_records ORDER BY scope " + order + " LIMIT 1").Scan(&stored)); strings.Contains(stored, "private") {
				f.Fatalf("the table holds %q", stored)
			}
		}
		if got := must.Get(do(sealing("b", "a"), "ann", "again", nil)); got != "private" {
			f.Fatalf("after a rotation: %q", got)
		}
		_, err := do(sealing("b"), "ann", "again", nil)
		f.is(err, onceward.ErrResultLost)

		must.Get(f.db.Erase(f.Context(), "ann"))
		_, err = do(sealing("a"), "ann", "again", nil)
		f.is(err, onceward.ErrResultLost)
		if _, err = do(sealing("a"), "bob", "again", nil); onceward.AsFinal(err) == nil {
			f.Fatalf("another scope's answer is now %v", err)
		}
	})
}

func TestRowInsideAStepIsKeptAsLongAsItsFlow(t *testing.T) {
	onEach(t, func(f *fixture) {
		kept := must.Get(must.Get(flow.New(oncetest.New(f).Client, flow.Config{Name: "f"}, func(ctx context.Context, _ int) (time.Duration, error) {
			return flow.Step(ctx, "write", func(ctx context.Context) (time.Duration, error) {
				key := onceward.Key{ID: flow.StepID(ctx)}
				must.Get(oncesql.Do(ctx, f.db, key, func(context.Context, *oncesql.Tx) (int, error) { return 1, nil }))
				return must.Get(f.db.Status(ctx, key)).TTL, nil
			}, onceward.WithRerun())
		})).Run(f.Context(), onceward.Key{ID: "a"}, 1))
		if kept < 8*24*time.Hour {
			f.Fatalf("the row is kept for %v", kept)
		}
	})
}
