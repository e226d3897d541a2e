package oncesql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

var (
	users  = oncesql.Table{Name: "users", Key: []string{"email"}}
	visits = oncesql.Table{Name: "visits", Key: []string{"email"}}
)

const (
	createUsers  = "CREATE TABLE users (handle VARCHAR(64) PRIMARY KEY, email VARCHAR(64) UNIQUE, age INTEGER NOT NULL)"
	createVisits = "CREATE TABLE visits (email VARCHAR(64), age INTEGER, gone INTEGER)"
)

func user(n, age int) oncesql.Row {
	return oncesql.Row{"handle": fmt.Sprint("u", n), "email": fmt.Sprint("u", n, "@example.com"), "age": age}
}

// inserts is every way to insert one row that relies on a unique index.
var inserts = map[string]func(oncesql.Table, context.Context, oncesql.Session, oncesql.Row) (bool, error){
	"InsertIfAbsent": oncesql.Table.InsertIfAbsent,
	"Upsert":         oncesql.Table.Upsert,
	"InsertAllIfAbsent": func(t oncesql.Table, ctx context.Context, s oncesql.Session, row oncesql.Row) (bool, error) {
		n, err := t.InsertAllIfAbsent(ctx, s, []oncesql.Row{row})
		return n == 1, err
	},
}

func TestRacingInsertsMakeOneRow(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createUsers)
		for name, insert := range inserts {
			f.exec("DELETE FROM users")
			winners := f.race(func(ctx context.Context, i int) (bool, error) { return insert(users, ctx, f.db, user(1, i)) })
			equal(f, name+" winners", winners, 1)
			f.want("SELECT COUNT(*) FROM users", "1")
		}
	})
}

func TestRacingInsertsMakeOneRowWithoutAnIndex(t *testing.T) {
	levels := append([]sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead}, bothLevels...)
	on(t, sqlrig.Kinds, levels, func(f *fixture) {
		f.exec(createVisits)
		winners := f.race(func(ctx context.Context, i int) (inserted bool, err error) {
			err = f.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) (err error) {
				// The snapshot is now older than the lock.
				if err := tx.QueryRowContext(ctx, "SELECT 1").Scan(new(int)); err != nil {
					return err
				}
				inserted, err = visits.InsertIfAbsentLocked(ctx, tx, oncesql.Row{"email": "a@example.com", "age": i})
				return err
			})
			return inserted, err
		})
		equal(f, "winners", winners, 1)
		f.want("SELECT COUNT(*) FROM visits", "1")
	})
}

func TestLockedInsertMatchesNullInTheKey(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createVisits, "INSERT INTO visits VALUES ('a', 1, 1)")
		live := oncesql.Table{Name: "visits", Key: []string{"email", "gone"}}
		for _, want := range []bool{true, false} {
			inserted, err := live.InsertIfAbsentLocked(f.Context(), f.db, oncesql.Row{"email": "a", "gone": nil})
			f.ok(err)
			equal(f, "inserted", inserted, want)
		}
	})
}

func TestInsertRefusesToRunUnprotected(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createVisits, "CREATE INDEX plain ON visits (email)", "CREATE UNIQUE INDEX wider ON visits (email, age)")
		if f.database.Kind == sqlrig.MariaDB {
			f.exec("CREATE UNIQUE INDEX prefix ON visits (email(2))")
		}
		for _, insert := range inserts {
			_, err := insert(visits, f.Context(), f.db, oncesql.Row{"email": "a", "age": 1})
			f.is(err, oncesql.ErrNoUniqueIndex)
		}
		f.want("SELECT COUNT(*) FROM visits", "0")
	})
}

func TestInsertRefusesNullInTheKey(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createUsers)
		for name, insert := range inserts {
			for _, null := range []any{nil, (*string)(nil), sql.NullString{}, []byte(nil)} {
				_, err := insert(users, f.Context(), f.db, oncesql.Row{"handle": "u", "email": null, "age": 1})
				if err == nil || !strings.Contains(err.Error(), "NULL") {
					f.Fatalf("%s of %#v: error = %v", name, null, err)
				}
			}
		}
	})
}

func TestInsertHidesNoOtherError(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createUsers, "INSERT INTO users VALUES ('taken', 'first', 30), ('other', 'second', 40)")
		for name, insert := range inserts {
			_, err := insert(users, f.Context(), f.db, oncesql.Row{"handle": "taken", "email": "new", "age": 1})
			equal(f, name+" reports a clash on another index", oncesql.IsDuplicate(err), true)

			_, err = insert(users, f.Context(), f.db, oncesql.Row{"handle": "new", "email": "new", "age": nil})
			equal(f, name+" reports a broken NOT NULL", err != nil && !oncesql.IsDuplicate(err), true)
		}
		n, err := users.InsertAllIfAbsent(f.Context(), f.db, []oncesql.Row{{"handle": "taken", "email": "second", "age": 1}})
		f.ok(err)
		equal(f, "new rows when the key exists and another index clashes too", n, 0)
		f.want("SELECT SUM(age) FROM users", "70")
	})
}

func TestInsertCountsWithClientFoundRows(t *testing.T) {
	database := sqlrig.New(t, sqlrig.MariaDB)
	database.DSN += "&clientFoundRows=true&interpolateParams=true"
	f := newFixture(t, database, sql.LevelDefault)
	f.exec(createUsers)
	for name, insert := range inserts {
		f.exec("DELETE FROM users")
		for _, want := range []bool{true, false} {
			inserted, err := insert(users, f.Context(), f.db, user(1, 30))
			f.ok(err)
			equal(f, name, inserted, want)
		}
	}
}

func TestBatchCountsNewRows(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createUsers, "INSERT INTO users VALUES ('u2', 'u2@example.com', 100)")
		rows := []oncesql.Row{user(3, 3), user(1, 1), user(2, 2), user(3, 1000), user(1, 1000)}
		n, err := users.InsertAllIfAbsent(f.Context(), f.db, rows)
		f.ok(err)
		equal(f, "new rows", n, 2)
		f.want("SELECT SUM(age) FROM users", "104")
		equal(f, "the caller's first row", rows[0]["handle"], "u3")

		n, err = users.InsertAllIfAbsent(f.Context(), f.db, nil)
		f.ok(err)
		equal(f, "new rows of an empty batch", n, 0)

		_, err = users.InsertAllIfAbsent(f.Context(), f.db, []oncesql.Row{user(4, 1), {"handle": "u5", "email": "u5", "aeg": 1}})
		equal(f, "uneven rows are refused", err != nil && strings.Contains(err.Error(), "row 1"), true)
	})
}

func TestBatchLargerThanAStatementIsAllOrNothing(t *testing.T) {
	onEach(t, func(f *fixture) {
		const width, count = 70, 1100 // more parameters than any of the databases takes
		columns := make([]string, width)
		for c := range columns {
			columns[c] = fmt.Sprint("c", c, " INTEGER NOT NULL")
		}
		f.exec("CREATE TABLE wide (" + strings.Join(columns, ", ") + ", PRIMARY KEY (c0))")
		rows := make([]oncesql.Row, count)
		for i := range rows {
			rows[i] = oncesql.Row{}
			for c := range width {
				rows[i][fmt.Sprint("c", c)] = i % 1000
			}
		}
		wide := oncesql.Table{Name: "wide", Key: []string{"c0"}}

		rows[999]["c1"] = nil
		tx := f.begin()
		_, err := wide.InsertAllIfAbsent(f.Context(), tx, rows)
		equal(f, "the last row fails the batch", err != nil, true)
		f.ok(tx.Commit())
		f.want("SELECT COUNT(*) FROM wide", "0")

		rows[999]["c1"] = 1
		n, err := wide.InsertAllIfAbsent(f.Context(), f.db, rows)
		f.ok(err)
		equal(f, "new rows", n, 1000)
		f.want("SELECT COUNT(*) FROM wide", "1000")
	})
}

func TestBatchLargerThanAPacket(t *testing.T) {
	f := newFixture(t, sqlrig.New(t, sqlrig.MariaDB), sql.LevelDefault)
	f.exec("CREATE TABLE pages (n INTEGER PRIMARY KEY, body MEDIUMTEXT)")
	body, rows := strings.Repeat("x", 40<<10), make([]oncesql.Row, 500)
	for i := range rows {
		rows[i] = oncesql.Row{"n": i % 5, "body": body}
	}
	n, err := oncesql.Table{Name: "pages", Key: []string{"n"}}.InsertAllIfAbsent(f.Context(), f.db, rows)
	f.ok(err)
	equal(f, "new rows", n, 5)
}

func TestRacingBatchesInsertEachRowOnce(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createUsers)
		var total atomic.Int64
		f.race(func(ctx context.Context, i int) (bool, error) {
			var rows []oncesql.Row
			for _, n := range rand.New(rand.NewPCG(1, uint64(i))).Perm(50) {
				rows = append(rows, user(n, i))
			}
			n, err := users.InsertAllIfAbsent(ctx, f.db, rows)
			total.Add(int64(n))
			return false, err
		})
		equal(f, "rows reported as new", total.Load(), 50)
		f.want("SELECT COUNT(*) FROM users", "50")
	})
}

func TestUpsertUpdatesAndRaisesTheVersion(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock)
		for i, row := range []oncesql.Row{{"sku": "a", "units": 1}, {"sku": "a", "units": 2, "version": 0}, {"sku": "a", "units": 2}, {"sku": "a"}} {
			inserted, err := stock.Upsert(f.Context(), f.db, row)
			f.ok(err)
			equal(f, "inserted", inserted, i == 0)
		}
		f.want("SELECT units FROM stock", "2")
		f.want("SELECT version FROM stock", "2")
	})
}

func TestUpsertLeavesTheFenceAlone(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createStock)
		for _, row := range []oncesql.Row{{"sku": "a", "units": 1, "fence": 7}, {"sku": "a", "units": 2, "fence": 0}} {
			_, err := stock.Upsert(f.Context(), f.db, row)
			f.ok(err)
		}
		f.want("SELECT units FROM stock", "2")
		f.want("SELECT fence FROM stock", "7")
	})
}

func TestNamesAndValuesStayText(t *testing.T) {
	onEach(t, func(f *fixture) {
		const name, column, value = "or`d\"er; -- $1 ? {now}", "se`le\"ct ?", `'); DROP TABLE x; -- \`
		quote := func(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }
		if f.database.Kind == sqlrig.MariaDB {
			quote = func(s string) string { return "`" + strings.ReplaceAll(s, "`", "``") + "`" }
		}
		f.exec("CREATE TABLE " + quote(name) + " (" + quote(column) + " VARCHAR(64) PRIMARY KEY, note VARCHAR(64))")
		table := oncesql.Table{Name: name, Key: []string{column}}
		for _, insert := range inserts {
			_, err := insert(table, f.Context(), f.db, oncesql.Row{column: value, "note": value})
			f.ok(err)
		}
		_, err := table.InsertIfAbsentLocked(f.Context(), f.db, oncesql.Row{column: value})
		f.ok(err)
		f.want("SELECT COUNT(*) FROM "+quote(name), "1")
		f.want("SELECT "+quote(column)+" FROM "+quote(name), value)

		var got string
		err = table.UpdateLocked(f.Context(), f.db, oncesql.Row{column: value}, 0, oncesql.Into{"misspelt": &got}, set(nil))
		equal(f, "a misspelt column is an error", err != nil, true)

		for _, bad := range []oncesql.Table{{Name: name}, {Key: table.Key}, {Name: "a\x00", Key: table.Key}, {Name: name, Key: []string{"note"}}} {
			_, err := bad.InsertIfAbsent(f.Context(), f.db, oncesql.Row{column: value})
			equal(f, fmt.Sprintf("%q is refused", bad), errors.Is(err, onceward.ErrInvalidArgument), true)
		}
	})
}

func TestRowThatIsThereBurnsNoSequenceValue(t *testing.T) {
	on(t, []sqlrig.Kind{sqlrig.Postgres}, bothLevels, func(f *fixture) {
		f.exec("CREATE TABLE money (id serial, code uuid UNIQUE, note varchar(3), at timestamptz, doc jsonb, tags int[])")
		table := oncesql.Table{Name: "money", Key: []string{"code"}}
		row := oncesql.Row{"code": onceward.NewID(), "note": nil, "at": time.Now(), "doc": `{"a":1}`, "tags": []int32{1}}
		for range 3 {
			_, oneErr := table.InsertIfAbsent(f.Context(), f.db, row)
			_, allErr := table.InsertAllIfAbsent(f.Context(), f.db, []oncesql.Row{row})
			_, upsertErr := table.Upsert(f.Context(), f.db, row)
			f.ok(errors.Join(oneErr, allErr, upsertErr))
		}
		f.want("SELECT nextval('money_id_seq')", "2")

		_, err := table.InsertIfAbsent(f.Context(), f.db, oncesql.Row{"code": onceward.NewID(), "note": "too long"})
		equal(f, "a value that is too long is refused", err != nil, true)
	})
}
