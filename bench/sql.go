package main

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	_ "github.com/go-sql-driver/mysql" // the drivers that sqlrig opens
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

// The databases do not wait for the disk. That wait would hide what oncesql adds to a
// transaction, and flatter a batch, which waits once.
func sqlRows() (rows []row) {
	for _, product := range []struct {
		name    string
		kind    sqlrig.Kind
		dialect oncesql.Dialect
		callers []int
	}{
		{"PostgreSQL", sqlrig.Postgres, oncesql.Postgres, []int{1, 64}},
		{"MariaDB", sqlrig.MariaDB, oncesql.MySQL, []int{1, 64}},
		{"SQLite", sqlrig.SQLite, oncesql.SQLite, []int{1}}, // it has one writer at a time
	} {
		rows = append(rows,
			row{name: "SQL, Do on " + product.name, callers: product.callers, sides: func(l *lab) []side {
				d := l.database(product.kind, product.dialect).emptiedEachRound()
				return []side{ours(d.do), {name: "the transaction by hand", call: d.doByHand(), target: atLeast(0.9, 0.9, 0)}}
			}},
			row{name: "SQL, FirstEach of 500 on " + product.name, callers: []int{1}, sides: func(l *lab) []side {
				d := l.database(product.kind, product.dialect).emptiedEachRound()
				sides := []side{ours(d.firstEach(500)), {name: "a batch of 5,000", call: d.firstEach(5000)}}
				if product.dialect == oncesql.Postgres {
					sides = append(sides, side{name: "by hand", call: d.firstEachByHand, target: targets{1: 0.5}})
				}
				return sides
			}},
			row{name: "SQL, 1,000 inserts on " + product.name, callers: []int{1}, sides: func(l *lab) []side {
				d := l.database(product.kind, product.dialect).emptiedEachRound()
				return []side{ours(d.insertBatch), {name: "one at a time", call: d.insertEach, target: targets{1: 10}}}
			}})
	}
	return append(rows, row{name: "SQL, replay with Redis in front", callers: []int{1, 64}, stored: 1000, sides: sqlReplaySides})
}

func sqlReplaySides(l *lab) []side {
	d, c := l.database(sqlrig.Postgres, oncesql.Postgres), l.redis(rig.Single).onceward()
	cached := func(ctx context.Context, j job) error {
		got, err := oncesql.DoCached(ctx, c, d.db, j.key(), d.book(j), onceward.WithInput(j.n))
		return expect(got == d.receiptOf(j), err)
	}
	return []side{ours(cached), {name: "oncesql.Do on PostgreSQL alone", call: d.do, target: atLeast(3, 3, 0)}}
}

type database struct {
	lab       *lab
	dialect   oncesql.Dialect
	pool      *sql.DB
	db        *oncesql.DB
	receiptOf func(job) receipt
	bookSQL   string
}

func (l *lab) TempDir() string {
	dir := must(os.MkdirTemp("", "onceward-bench"))
	l.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (l *lab) database(kind sqlrig.Kind, dialect oncesql.Dialect) *database {
	l.Cleanup(sqlrig.Stop)
	d := &database{lab: l, dialect: dialect, pool: sqlrig.New(l, kind).Open(l), receiptOf: receipts(small)}
	d.db = must(oncesql.New(d.pool, oncesql.Config{Dialect: dialect}))
	check(d.db.CreateTable(l.Context()))
	must(d.pool.ExecContext(l.Context(), "CREATE TABLE ledger (id VARCHAR(36) PRIMARY KEY, cents BIGINT NOT NULL)"))
	d.bookSQL = d.placeholders("INSERT INTO ledger VALUES ($1, $2)")
	return d
}

func (d *database) emptiedEachRound() *database {
	empty := "TRUNCATE "
	if d.dialect == oncesql.SQLite {
		empty = "DELETE FROM "
	}
	d.lab.resets = append(d.lab.resets, func() {
		must(d.pool.ExecContext(d.lab.Context(), empty+"ledger"))
		must(d.pool.ExecContext(d.lab.Context(), empty+"onceward_records"))
	})
	return d
}

func (d *database) placeholders(query string) string {
	if d.dialect == oncesql.Postgres {
		return query
	}
	return regexp.MustCompile(`\$\d`).ReplaceAllString(query, "?")
}

// book is the business of a transaction: one row.
func (d *database) book(j job) func(context.Context, *oncesql.Tx) (receipt, error) {
	return func(ctx context.Context, tx *oncesql.Tx) (receipt, error) {
		if j.repeat {
			return receipt{}, errRanTwice
		}
		_, err := tx.ExecContext(ctx, d.bookSQL, j.id, 4999)
		return d.receiptOf(j), err
	}
}

func (d *database) do(ctx context.Context, j job) error {
	got, err := oncesql.Do(ctx, d.db, j.key(), d.book(j), onceward.WithInput(j.n))
	return expect(got == d.receiptOf(j), err)
}

// doByHand writes the same rows, with the same statements prepared. It has no retries and no bound on
// its wait, and it uses the client's clock.
func (d *database) doByHand() call {
	claim := d.placeholders("INSERT INTO onceward_records (scope, id, format, attempt, input, created_at, expires_at) " +
		"VALUES ($1, $2, 1, '', $3, $4, $5)")
	if d.dialect != oncesql.MySQL {
		claim += " ON CONFLICT (scope, id) DO NOTHING"
	}
	insert := must(d.pool.PrepareContext(d.lab.Context(), claim))
	finish := must(d.pool.PrepareContext(d.lab.Context(), d.placeholders("UPDATE onceward_records SET outcome = $1 WHERE scope = $2 AND id = $3")))
	return func(ctx context.Context, j job) error {
		tx, err := d.pool.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		input, now := sha256.Sum256(fmt.Append(nil, j.n)), time.Now()
		claimed, err := tx.StmtContext(ctx, insert).ExecContext(ctx, []byte(scope), []byte(j.id), input[:16], now.UnixMilli(), now.Add(retention).UnixMilli())
		if err != nil {
			return err
		}
		if n, err := claimed.RowsAffected(); n != 1 {
			return expect(false, err)
		}
		if _, err := tx.ExecContext(ctx, d.bookSQL, j.id, 4999); err != nil {
			return err
		}
		result, err := json.Marshal(d.receiptOf(j))
		if err != nil {
			return err
		}
		if _, err := tx.StmtContext(ctx, finish).ExecContext(ctx, result, []byte(scope), []byte(j.id)); err != nil {
			return err
		}
		return tx.Commit()
	}
}

const batchSize = 1000

var ledger = oncesql.Table{Name: "ledger", Key: []string{"id"}}

func freshEntry() oncesql.Row { return oncesql.Row{"id": freshJob().id, "cents": 4999} }

func (d *database) insertBatch(ctx context.Context, _ job) error {
	rows := make([]oncesql.Row, batchSize)
	for i := range rows {
		rows[i] = freshEntry()
	}
	n, err := ledger.InsertAllIfAbsent(ctx, d.db, rows)
	return expect(n == batchSize, err)
}

func (d *database) insertEach(ctx context.Context, _ job) error {
	for range batchSize {
		if err := expect(ledger.InsertIfAbsent(ctx, d.db, freshEntry())); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) firstEach(size int) call {
	return func(ctx context.Context, _ job) error {
		keys := make([]onceward.Key, size)
		for i := range keys {
			keys[i] = freshJob().key()
		}
		return d.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) error {
			first, err := oncesql.FirstEach(ctx, tx, keys)
			return expect(!slices.Contains(first, false), err)
		})
	}
}

func (d *database) firstEachByHand(ctx context.Context, _ job) error {
	ids := make([][]byte, 500)
	for i := range ids {
		ids[i] = []byte(freshJob().id)
	}
	return d.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) error {
		result, err := tx.ExecContext(ctx, "INSERT INTO onceward_records (scope, id, format, attempt, input, created_at, expires_at) "+
			"SELECT $1, unnest($2::bytea[]), 1, '', '', 0, $3 ON CONFLICT DO NOTHING RETURNING id", []byte(scope), ids, time.Now().Add(retention).UnixMilli())
		if err != nil {
			return err
		}
		n, err := result.RowsAffected()
		return expect(n == 500, err)
	})
}
