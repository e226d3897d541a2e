package oncesql

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"
)

// What one statement carries. SQLite takes 32,766 parameters, the others 65,535, and MariaDB a packet of 16 MiB.
const (
	maxChunkRows   = 1000
	maxChunkParams = 30_000
	maxChunkBytes  = 1 << 20
)

// chunks cuts rows into runs that fit one statement. A row that is too large by itself goes alone.
func chunks(rows []Row) iter.Seq[[]Row] {
	return func(yield func([]Row) bool) {
		maxRows := min(maxChunkRows, maxChunkParams/len(rows[0]))
		start, size := 0, 0
		for i, row := range rows {
			rowSize := sizeOf(row)
			if i > start && (i-start >= maxRows || size+rowSize > maxChunkBytes) {
				if !yield(rows[start:i]) {
					return
				}
				start, size = i, 0
			}
			size += rowSize
		}
		yield(rows[start:])
	}
}

func sizeOf(row Row) int {
	size := 0
	for _, value := range row {
		switch v := plain(value).(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
		}
	}
	return size
}

// sortedByKey returns a sorted copy of rows. Any order serves that every caller shares, and that keeps equal keys as
// they came.
func sortedByKey(rows []Row, key []string) []Row {
	type keyed struct {
		key   []any
		index int
	}
	all := make([]keyed, len(rows))
	values := make([]any, 0, len(rows)*len(key))
	for i, row := range rows {
		for _, column := range key {
			values = append(values, plain(row[column]))
		}
		all[i] = keyed{values[i*len(key):], i}
	}
	slices.SortFunc(all, func(a, b keyed) int {
		return cmp.Or(slices.CompareFunc(a.key, b.key, compareValues), a.index-b.index)
	})

	sorted := make([]Row, len(rows))
	for i := range all {
		sorted[i] = rows[all[i].index]
	}
	return sorted
}

func compareValues(a, b any) int {
	if order, ok := compareAs(a, b, cmp.Compare[int64]); ok {
		return order
	}
	if order, ok := compareAs(a, b, cmp.Compare[string]); ok {
		return order
	}
	if order, ok := compareAs(a, b, bytes.Compare); ok {
		return order
	}
	if order, ok := compareAs(a, b, time.Time.Compare); ok {
		return order
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

func compareAs[T any](a, b any, compare func(T, T) int) (int, bool) {
	x, xOK := a.(T)
	y, yOK := b.(T)
	if !xOK || !yOK {
		return 0, false
	}
	return compare(x, y), true
}
