package oncesql_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

func (f *fixture) execScript(script string) {
	f.Helper()
	for statement := range strings.SplitSeq(script, ";\n") {
		if strings.TrimSpace(statement) != "" {
			f.exec(statement)
		}
	}
}

func TestStatusDescribesTheRecord(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		r, _ := f.pay(f.db, payment, onceward.WithRetention(100*time.Hour))
		status := f.status(payment)
		equal(f, "state", status.State, onceward.Done)
		equal(f, "result", string(status.Result), `{"Number":"`+r.Number+`"}`)
		equal(f, "TTL", status.TTL.Round(time.Hour), 100*time.Hour)
		equal(f, "age", time.Since(status.Began).Round(10*time.Minute), 0)
	})
}

func TestRetentionEndsWithoutAPurge(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		f.pay(f.db, payment, onceward.WithRetention(time.Millisecond), onceward.WithInput("old"))
		rig.Eventually(f, "the record expires", func() bool { return f.status(payment).State == onceward.Absent })

		f.exec("DELETE FROM debits")
		var answers [racers]receipt
		f.race(func(ctx context.Context, i int) (_ bool, err error) {
			answers[i], err = oncesql.Do(ctx, f.db, payment, debit, patient)
			return false, err
		})
		f.wantOneDebit(answers[:]...)
	})
}

func TestSlowRunDoesNotUseUpItsRetention(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		slow := debitThen(func(context.Context, *oncesql.Tx) error { time.Sleep(100 * time.Millisecond); return nil })
		_, err := oncesql.Do(f.Context(), f.db, payment, slow, onceward.WithRetention(50*time.Millisecond))
		f.ok(err)
		f.want("SELECT COUNT(*) FROM onceward_records WHERE expires_at - created_at >= 150", "1")
	})
}

// storeExpired stores records that have expired, but too lately for Do to purge them.
func (f *fixture) storeExpired(count int, scope string) {
	f.Helper()
	rows := make([]oncesql.Row, count)
	for i := range rows {
		rows[i] = oncesql.Row{
			"scope": []byte(scope), "id": fmt.Append(nil, i), "format": 1, "attempt": []byte("a"), "input": []byte("i"),
			"created_at": 1, "expires_at": time.Now().UnixMilli() - 1000,
		}
	}
	_, err := oncesql.Table{Name: "onceward_records", Key: []string{"scope", "id"}}.InsertAllIfAbsent(f.Context(), f.db, rows)
	f.ok(err)
}

func TestPurgeDeletesOnlyWhatHasExpired(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits, createVisits)
		first, _ := f.pay(f.db, payment)
		f.storeExpired(2500, "old")
		_, err := visits.InsertIfAbsentLocked(f.Context(), f.db, oncesql.Row{"email": "a"})
		f.ok(err)

		deleted, err := f.db.Purge(f.Context())
		f.ok(err)
		equal(f, "deleted", deleted, 2500)
		f.want("SELECT COUNT(*) FROM onceward_records", "2")
		again, _ := f.pay(f.db, payment)
		f.wantOneDebit(first, again)
	})
}

// One that waited for a live record would then hold it, and a duplicate that does not wait would be refused.
func TestPurgeDoesNotWaitForARun(t *testing.T) {
	on(t, servers, bothLevels[:1], func(f *fixture) {
		f.exec(createDebits)
		for _, count := range []int{0, 1, 1000, 1500} {
			f.storeExpired(count, strings.Repeat("s", count/2))
			tx := f.begin()
			f.pay(tx, payment)

			deleted, err := f.db.Purge(f.Context())
			f.ok(err)
			equal(f, "deleted", deleted, count)
			f.ok(tx.Rollback())
		}
	})
}

func TestInstancesPurgeAtOnce(t *testing.T) {
	on(t, servers, bothLevels[:1], func(f *fixture) {
		f.storeExpired(4500, "old")
		var deleted atomic.Int64
		var purges errgroup.Group
		for range 4 {
			purges.Go(func() error {
				n, err := f.db.Purge(f.Context())
				deleted.Add(int64(n))
				return err
			})
		}
		f.ok(purges.Wait())
		equal(f, "deleted", deleted.Load(), 4500)
		f.want("SELECT COUNT(*) FROM onceward_records", "0")
	})
}

func TestInstancesCreateTheTableAtOnce(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		schema := map[sqlrig.Kind]string{sqlrig.Postgres: "current_schema()", sqlrig.MariaDB: "DATABASE()", sqlrig.SQLite: "'main'"}[f.database.Kind]
		f.ok(f.pool.QueryRowContext(f.Context(), "SELECT "+schema).Scan(&schema))
		db := f.with(func(cfg *oncesql.Config) { cfg.Table = schema + `.Order "log" $1` })

		_, err := oncesql.Do(f.Context(), db, payment, debit)
		f.is(err, onceward.ErrUnavailable)

		f.race(func(ctx context.Context, _ int) (bool, error) { return false, db.CreateTable(ctx) })
		first, _ := f.pay(db, payment)
		again, _ := f.pay(db, payment)
		f.wantOneDebit(first, again)

		_, err = oncesql.Do(f.Context(), db, onceward.Key{ID: "brief"}, debit, onceward.WithRetention(time.Millisecond))
		f.ok(err)
		rig.Eventually(f, "the expired record is purged", func() bool {
			deleted, err := db.Purge(f.Context())
			f.ok(err)
			return deleted == 1
		})
	})
}

// The files in testdata are what users have in their databases. They are never edited.
func TestFirstFormatStillOpens(t *testing.T) {
	onEach(t, func(f *fixture) {
		sample := readFile(f.T, "testdata/format1/"+string(f.cfg.Dialect)+".sql")
		equal(f, "Schema is the sample's", strings.HasPrefix(sample, f.db.Schema()), true)
		f.exec(createDebits, "DROP TABLE onceward_records")
		f.execScript(sample)

		r, replayed := f.pay(f.db, payment, onceward.WithInput("EUR", 100))
		equal(f, "receipt", r, receipt{"R-1"})
		equal(f, "replayed", replayed, true)

		_, err := oncesql.Do(f.Context(), f.db, onceward.Key{ID: "payment-2"}, debit)
		equal(f, "final error", fmt.Sprint(err), "declined: no funds")

		type renamed struct{ No string }
		_, err = oncesql.Do(f.Context(), f.db, payment, func(context.Context, *oncesql.Tx) (renamed, error) { return renamed{}, nil },
			onceward.WithInput("EUR", 100))
		f.is(err, onceward.ErrResultLost)

		f.exec("UPDATE onceward_records SET format = 2")
		_, err = oncesql.Do(f.Context(), f.db, payment, debit)
		f.is(err, onceward.ErrForeignValue)
		f.want(countDebits, "0")
	})
}

// rawCodec stores bytes that are not text.
type rawCodec struct{}

func (rawCodec) Marshal(s string) ([]byte, error)   { return []byte(s), nil }
func (rawCodec) Unmarshal(b []byte) (string, error) { return string(b), nil }

func TestLargestBinaryResultComesBackWhole(t *testing.T) {
	onEach(t, func(f *fixture) {
		want := strings.Repeat("\x00\xff'\\", 1<<20)
		for _, value := range []string{want, "a second run"} {
			got, err := oncesql.Do(f.Context(), f.db, payment, func(context.Context, *oncesql.Tx) (string, error) { return value, nil },
				onceward.WithCodec[string](rawCodec{}))
			f.ok(err)
			equal(f, "the same bytes", got == want, true)
		}
	})
}

func TestDoPurgesAsItGoes(t *testing.T) {
	onEach(t, func(f *fixture) {
		do := func(id int, retention time.Duration) {
			_, err := oncesql.Do(f.Context(), f.db, onceward.Key{ID: strconv.Itoa(id)},
				func(context.Context, *oncesql.Tx) (int, error) { return id, nil }, onceward.WithRetention(retention))
			f.ok(err)
		}
		for id := range 20 {
			do(id, time.Hour)
		}
		f.exec("UPDATE onceward_records SET expires_at = 1")
		kept := 0
		rig.Eventually(f, "the expired records are gone", func() bool {
			for range 50 {
				kept++
				do(-kept, time.Hour)
			}
			var rows int
			f.ok(f.pool.QueryRowContext(f.Context(), "SELECT COUNT(*) FROM onceward_records").Scan(&rows))
			return rows == kept
		})
	})
}

func TestInnerCallsErrorIsNotTheVerdictOfDo(t *testing.T) {
	onEach(t, func(f *fixture) {
		_, err := oncesql.Do(f.Context(), f.db, onceward.Key{ID: "order"}, func(context.Context, *oncesql.Tx) (int, error) {
			return 0, fmt.Errorf("%w: %w", onceward.ErrResultLost, io.EOF)
		})
		f.is(err, io.EOF)
		equal(f, "it says that the action was done", errors.Is(err, onceward.ErrResultLost), false)
	})
}
