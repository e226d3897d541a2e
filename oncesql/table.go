package oncesql

import (
	"database/sql/driver"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/errs"
)

// Table describes one of the caller's tables. Names are quoted, so on PostgreSQL their letter case matters.
type Table struct {
	// Name is "table" or "schema.table".
	Name string

	// Key lists the columns that together identify a row.
	Key []string

	// Version names an integer column that each update through this Table raises by one. [Table.UpdateVersioned] and
	// [Table.UpdateIfVersion] need it.
	Version string

	// Fence names a 64-bit integer column for the fence of the last writer. [Table.UpdateFenced] needs it.
	Fence string
}

// Row holds values by column name. They are always sent as parameters.
type Row map[string]any

// Into holds, by column name, the pointers to scan a row into.
type Into map[string]any

// columns checks t and row, and returns the row's columns in a fixed order, so that drivers can reuse the statement.
func (t Table) columns(row Row) ([]string, error) {
	if len(t.Key) == 0 {
		return nil, errs.Invalid("Table.Key is empty")
	}
	columns := slices.Sorted(maps.Keys(row))
	if err := checkNames(slices.Concat(strings.Split(t.Name, "."), t.Key, columns)...); err != nil {
		return nil, err
	}
	for _, column := range t.Key {
		if _, ok := row[column]; !ok {
			return nil, errs.Invalid("the key column %q of %q has no value", column, t.Name)
		}
	}
	return columns, nil
}

// isCounter reports whether column is the version or the fence, which an update never takes from the caller.
func (t Table) isCounter(column string) bool {
	return strings.EqualFold(column, t.Version) || strings.EqualFold(column, t.Fence)
}

// where selects the row that has the key of row.
func (t Table) where(p *params, row Row) string {
	conditions := make([]string, len(t.Key))
	for i, column := range t.Key {
		if isNull(row[column]) {
			conditions[i] = p.dialect.quote(column) + " IS NULL"
		} else {
			conditions[i] = p.dialect.quote(column) + " = " + p.add(row[column])
		}
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}

// without returns a copy of row that lacks the given columns.
func (r Row) without(columns ...string) Row {
	rest := maps.Clone(r)
	for _, column := range columns {
		delete(rest, column)
	}
	return rest
}

// plain follows pointers and Valuers to the value that a driver would send. Other types come back unchanged.
func plain(value any) any {
	if converted, err := driver.DefaultParameterConverter.ConvertValue(value); err == nil {
		return converted
	}
	return value
}

func isNull(value any) bool {
	v := reflect.ValueOf(plain(value))
	return !v.IsValid() || v.Kind() == reflect.Slice && v.IsNil()
}
