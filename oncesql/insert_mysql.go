package oncesql

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"
)

// MySQL cannot be told which index a conflict is expected on. So these check that the index exists, and that it is the
// key that a skipped row clashed on.

func (in insertion) oneMySQL(ctx context.Context, q querier, row Row) (bool, error) {
	if err := in.requireUniqueIndex(ctx, q); err != nil {
		return false, err
	}
	_, clash := in.exec(ctx, q, []Row{row}, "")
	if !IsDuplicate(clash) {
		return clash == nil, clash
	}
	d, p := in.db.dialect, &params{dialect: in.db.dialect}
	query := "SELECT 1 FROM " + d.quoteTable(in.table.Name) + in.table.where(p, row) + d.current
	err := q.QueryRowContext(ctx, query, p.values...).Scan(new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return false, clash
	}
	return false, err
}

// manyMySQL counts clashes in session variables, because the number of affected rows depends on clientFoundRows. It
// leaves the rows that it met locked for writing.
func (in insertion) manyMySQL(ctx context.Context, tx *Tx, rows []Row) (int, error) {
	if err := in.requireUniqueIndex(ctx, tx); err != nil {
		return 0, err
	}
	sameKey := make([]string, len(in.table.Key))
	for i, column := range in.table.Key {
		column = in.db.dialect.quote(column)
		sameKey[i] = column + " <=> VALUES(" + column + ")"
	}
	unchanged := in.db.dialect.quote(in.table.Key[0])
	onConflict := " ON DUPLICATE KEY UPDATE " + unchanged + " = IF((@onceward_clashes := @onceward_clashes + 1) + " +
		"(@onceward_on_key := @onceward_on_key + (" + strings.Join(sameKey, " AND ") + ")), " + unchanged + ", " + unchanged + ")"

	if err := tx.execAll(ctx, "SET @onceward_clashes = 0, @onceward_on_key = 0"); err != nil {
		return 0, err
	}
	if _, err := in.exec(ctx, tx, rows, onConflict); err != nil {
		return 0, err
	}
	var clashes, onKey int
	if err := tx.QueryRowContext(ctx, "SELECT @onceward_clashes, @onceward_on_key").Scan(&clashes, &onKey); err != nil {
		return 0, err
	}
	if clashes != onKey {
		// Some row met another index first. Alone, it either finds its key too, or gives the database's own error.
		for _, row := range rows {
			if _, err := in.oneMySQL(ctx, tx, row); err != nil {
				return 0, err
			}
		}
	}
	return len(rows) - clashes, nil
}

// indexRecheck bounds how long a dropped index goes unnoticed.
const indexRecheck = time.Second

func (in insertion) requireUniqueIndex(ctx context.Context, q querier) error {
	key := columnSet(in.table.Key)
	id := [2]string{in.table.Name, key}
	if seen, ok := in.db.indexSeen.Load(id); ok && time.Since(seen.(time.Time)) < indexRecheck {
		return nil
	}
	indexes, err := uniqueIndexes(ctx, q, in.db.dialect.quoteTable(in.table.Name))
	if err != nil {
		return err
	}
	for _, columns := range indexes {
		if columnSet(columns) == key {
			in.db.indexSeen.Store(id, time.Now())
			return nil
		}
	}
	return in.noUniqueIndex()
}

// uniqueIndexes lists the columns of each unique index. An expression, or a prefix of a column, is listed as "".
func uniqueIndexes(ctx context.Context, q querier, table string) (map[string][]string, error) {
	rows, err := q.QueryContext(ctx, "SHOW INDEX FROM "+table+" WHERE Non_unique = 0")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	headings, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var index, column, prefix sql.NullString
	wanted := map[string]*sql.NullString{"Key_name": &index, "Column_name": &column, "Sub_part": &prefix}
	cells := make([]any, len(headings))
	for i, heading := range headings {
		cells[i] = new(sql.NullString)
		if cell, ok := wanted[heading]; ok {
			cells[i] = cell
		}
	}
	indexes := map[string][]string{}
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		if prefix.Valid {
			column.String = ""
		}
		indexes[index.String] = append(indexes[index.String], column.String)
	}
	return indexes, rows.Err()
}

// columnSet is equal for lists of the same columns, in any order and letter case.
func columnSet(columns []string) string {
	set := make([]string, len(columns))
	for i, column := range columns {
		set[i] = strings.ToLower(column)
	}
	slices.Sort(set)
	return strings.Join(set, "\x00")
}
