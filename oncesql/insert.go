package oncesql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/errs"
)

// InsertIfAbsent inserts row unless one with its key exists, and reports whether it did.
//
// The table must have a unique index on exactly the key's columns, or the error is [ErrNoUniqueIndex]. Every other
// failure is an error too, a clash on another unique index included.
func (t Table) InsertIfAbsent(ctx context.Context, s Session, row Row) (inserted bool, err error) {
	in, err := t.insertion(s, []Row{row})
	if err != nil {
		return false, err
	}
	if db, ok := s.(*DB); ok {
		// One statement needs no BEGIN and COMMIT. A clash is judged again below, where the rows stay locked.
		err := db.retry(ctx, noWaitLimit, func() (err error) {
			inserted, err = in.one(ctx, db.pool, row)
			return err
		})
		if !IsDuplicate(err) {
			return inserted, err
		}
	}
	err = insertAtomically(ctx, s, func(ctx context.Context, tx *Tx) (err error) {
		inserted, err = in.one(ctx, tx, row)
		return err
	})
	return inserted && err == nil, err
}

// InsertAllIfAbsent is [Table.InsertIfAbsent] for any number of rows, which must all have the same columns. It returns
// how many were new. Of rows with identical keys the first is inserted. After an error none is.
//
// The rows go in by order of key, so that overlapping batches do not deadlock.
func (t Table) InsertAllIfAbsent(ctx context.Context, s Session, rows []Row) (inserted int, err error) {
	if len(rows) == 0 {
		return 0, nil
	}
	in, err := t.insertion(s, rows)
	if err != nil {
		return 0, err
	}
	rows = sortedByKey(rows, t.Key)
	err = insertAtomically(ctx, s, func(ctx context.Context, tx *Tx) error {
		inserted = 0
		for chunk := range chunks(rows) {
			n, err := in.many(ctx, tx, chunk)
			if err != nil {
				return err
			}
			inserted += n
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return inserted, nil
}

// Upsert inserts row, or sets its other columns on the row that has its key, and reports whether it inserted. It needs
// the same index as [Table.InsertIfAbsent], and never changes a row that has another key. A version or fence in row
// counts only for an insert.
func (t Table) Upsert(ctx context.Context, s Session, row Row) (inserted bool, err error) {
	in, err := t.insertion(s, []Row{row})
	if err != nil {
		return false, err
	}
	changes := row.without(t.Key...)
	maps.DeleteFunc(changes, func(column string, _ any) bool { return t.isCounter(column) })
	err = insertAtomically(ctx, s, func(ctx context.Context, tx *Tx) error {
		// The one-statement forms cannot say what they did on SQLite or MySQL, and MySQL's updates whichever row it
		// clashes with.
		n, err := in.many(ctx, tx, []Row{row})
		if inserted = n == 1; err != nil || inserted || len(changes) == 0 {
			return err
		}
		if _, err = t.lock(ctx, tx, noWaitLimit, reading{key: row}); errors.Is(err, ErrNotFound) {
			return errLostRace // deleted since the insert met it
		} else if err != nil {
			return err
		}
		_, err = t.write(ctx, tx, row, changes, nil)
		return err
	})
	return inserted && err == nil, err
}

// InsertIfAbsentLocked is [Table.InsertIfAbsent] for a table that cannot have a unique index. A nil in the key matches
// NULL.
//
// Callers take turns, for the whole table and until their transaction ends, on a row of the dedup table, which must
// exist. A writer that inserts by other means is not held back.
func (t Table) InsertIfAbsentLocked(ctx context.Context, s Session, row Row) (inserted bool, err error) {
	columns, err := t.columns(row)
	if err != nil {
		return false, err
	}
	db := s.database()
	d, p := db.dialect, &params{dialect: db.dialect}
	table := d.quoteTable(t.Name)
	query := "INSERT INTO " + table + " (" + d.quoteAll(columns, ", ") + ") SELECT " + p.list(columns, row) + d.noTable +
		" WHERE NOT EXISTS (SELECT 1 FROM " + table + t.where(p, row) + ")"

	err = s.atomically(ctx, noWaitLimit, func(ctx context.Context, tx *Tx) error {
		// Not an advisory lock: under REPEATABLE READ its next holder would still look at an old snapshot, whereas a
		// write to this row fails then, and is retried. Not a lock for each key: only the database knows which
		// spellings of a key are equal.
		if _, err := tx.ExecContext(ctx, db.records.lockTable, []byte(strings.ToLower(bareName(t.Name)))); err != nil {
			return fmt.Errorf("oncesql: lock %q in the dedup table: %w", t.Name, err)
		}
		n, err := count(tx.ExecContext(ctx, query, p.values...))
		inserted = n == 1
		return err
	})
	return inserted && err == nil, err
}

// insertAtomically tries once more after a clash. When two callers insert the same row at the same moment, PostgreSQL
// can report a clash on a second unique index before it has seen the one on the key.
func insertAtomically(ctx context.Context, s Session, fn func(context.Context, *Tx) error) error {
	err := s.atomically(ctx, noWaitLimit, fn)
	if IsDuplicate(err) {
		return s.atomically(ctx, noWaitLimit, fn)
	}
	return err
}

// insertion inserts rows of one shape into a table that has a unique index.
type insertion struct {
	db      *DB
	table   Table
	columns []string
}

func (t Table) insertion(s Session, rows []Row) (insertion, error) {
	columns, err := t.columns(rows[0])
	if err != nil {
		return insertion{}, err
	}
	for i, row := range rows {
		if !hasExactly(row, columns) {
			return insertion{}, errs.Invalid("row %d has other columns than row 0", i)
		}
		for _, column := range t.Key {
			if isNull(row[column]) {
				return insertion{}, errs.Invalid("the key column %q is NULL in row %d, and a unique index lets NULL repeat", column, i)
			}
		}
	}
	return insertion{db: s.database(), table: t, columns: columns}, nil
}

func hasExactly(row Row, columns []string) bool {
	for _, column := range columns {
		if _, ok := row[column]; !ok {
			return false
		}
	}
	return len(row) == len(columns)
}

func (in insertion) one(ctx context.Context, q querier, row Row) (bool, error) {
	if in.db.dialect.name == MySQL {
		return in.oneMySQL(ctx, q, row)
	}
	n, err := in.onConflictDoNothing(ctx, q, []Row{row})
	return n == 1, err
}

func (in insertion) many(ctx context.Context, tx *Tx, rows []Row) (int, error) {
	if in.db.dialect.name == MySQL {
		return in.manyMySQL(ctx, tx, rows)
	}
	return in.onConflictDoNothing(ctx, tx, rows)
}

func (in insertion) onConflictDoNothing(ctx context.Context, q querier, rows []Row) (int, error) {
	n, err := in.exec(ctx, q, rows, " ON CONFLICT ("+in.db.dialect.quoteAll(in.table.Key, ", ")+") DO NOTHING")
	if classify(err) == noConflictTarget {
		return 0, in.noUniqueIndex()
	}
	return n, err
}

func (in insertion) noUniqueIndex() error {
	return fmt.Errorf("%w (table %q, key %q)", ErrNoUniqueIndex, in.table.Name, in.table.Key)
}

func (in insertion) exec(ctx context.Context, q querier, rows []Row, onConflict string) (int, error) {
	d := in.db.dialect
	p := &params{dialect: d, values: make([]any, 0, len(rows)*len(in.columns))}
	values := in.values
	if d.name == Postgres {
		values = in.absentValues
	}
	query := "INSERT INTO " + d.quoteTable(in.table.Name) + " (" + d.quoteAll(in.columns, ", ") + ") " + values(p, rows) + onConflict
	return count(q.ExecContext(ctx, query, p.values...))
}

func (in insertion) values(p *params, rows []Row) string {
	tuples := make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = p.list(in.columns, row)
	}
	return "VALUES (" + strings.Join(tuples, "), (") + ")"
}

// absentValues leaves out the rows that are there already, for which PostgreSQL would draw from the table's sequences
// before it met the conflict. The first tuple only gives the parameters their columns' types.
func (in insertion) absentValues(p *params, rows []Row) string {
	d := in.db.dialect
	table, columns := d.quoteTable(in.table.Name), d.quoteAll(in.columns, ", ")
	var query strings.Builder
	query.WriteString("SELECT " + columns + " FROM (VALUES (0")
	for _, column := range in.columns {
		query.WriteString(", (SELECT " + d.quote(column) + " FROM " + table + " WHERE false)")
	}
	for i, row := range rows {
		query.WriteString("), (" + strconv.Itoa(i+1) + ", " + p.list(in.columns, row))
	}
	query.WriteString(")) AS given (onceward_order, " + columns + ") WHERE onceward_order > 0 AND NOT EXISTS (SELECT FROM " + table + " AS stored WHERE true")
	for _, column := range in.table.Key {
		query.WriteString(" AND stored." + d.quote(column) + " = given." + d.quote(column))
	}
	return query.String() + ") ORDER BY onceward_order"
}
