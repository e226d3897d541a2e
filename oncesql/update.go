package oncesql

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/errs"
)

// Change looks at what was read and returns the columns to set, or nil to set none. Whatever else it writes through
// tx stands or falls with them; with none, the row's version is not checked. It may be called again after a rollback,
// so it must have no other effect.
type Change func(ctx context.Context, tx *Tx) (Row, error)

// UpdateVersioned is the optimistic update. It reads the row without locking it, calls change, and writes only if the
// row's version is still the same. Otherwise it starts over, within the bounds of [Config], and then returns
// [ErrConflict]. A missing row is [ErrNotFound].
func (t Table) UpdateVersioned(ctx context.Context, s Session, key Row, into Into, change Change) error {
	if err := t.checkUpdate(key, "Version", t.Version); err != nil {
		return err
	}
	return s.atomically(ctx, noWaitLimit, func(ctx context.Context, tx *Tx) error {
		version, err := t.read(ctx, tx, reading{key: key, into: into, counter: t.Version})
		if err != nil {
			return err
		}
		changes, err := t.decide(ctx, tx, change)
		if err != nil || len(changes) == 0 {
			return err
		}
		n, err := t.write(ctx, tx, key, changes, &version)
		if err == nil && n == 0 {
			return errLostRace
		}
		return err
	})
}

// UpdateIfVersion sets changes if the row still has the version that the caller saw earlier, in a form or an ETag, say.
// If it has another, the error is [ErrConflict], and if it is gone, [ErrNotFound].
func (t Table) UpdateIfVersion(ctx context.Context, s Session, key Row, version int64, changes Row) error {
	if err := cmp.Or(t.checkUpdate(key, "Version", t.Version), t.checkChanges(changes)); err != nil {
		return err
	}
	return s.atomically(ctx, noWaitLimit, func(ctx context.Context, tx *Tx) error {
		current, err := t.lock(ctx, tx, noWaitLimit, reading{key: key, counter: t.Version})
		if err != nil {
			return err
		}
		if current != version {
			return ErrConflict
		}
		_, err = t.write(ctx, tx, key, changes, nil)
		return err
	})
}

// UpdateLocked is the pessimistic update. It reads the row with SELECT … FOR UPDATE, calls change, and writes. If the
// row stays locked for wait, the error is [ErrLockTimeout]. A missing row cannot be locked, and is [ErrNotFound].
//
// MySQL and MariaDB round wait up to whole seconds, and SQLite to its busy_timeout.
func (t Table) UpdateLocked(ctx context.Context, s Session, key Row, wait time.Duration, into Into, change Change) error {
	if err := t.checkKey(key); err != nil {
		return err
	}
	wait = max(wait, 0)
	return s.atomically(ctx, wait, func(ctx context.Context, tx *Tx) error {
		if _, err := t.lock(ctx, tx, wait, reading{key: key, into: into}); err != nil {
			return err
		}
		changes, err := t.decide(ctx, tx, change)
		if err != nil || len(changes) == 0 {
			return err
		}
		_, err = t.write(ctx, tx, key, changes, nil)
		return err
	})
}

// UpdateFenced is the update for the holder of a distributed lock. If the row was written under a larger fence, the
// error is [ErrStaleFence] and change is not called. Otherwise it stores fence, even if change returns nil, so earlier
// holders are refused from then on. One holder may write many times. A missing row is [ErrNotFound].
func (t Table) UpdateFenced(ctx context.Context, s Session, key Row, fence int64, into Into, change Change) error {
	if err := t.checkUpdate(key, "Fence", t.Fence); err != nil {
		return err
	}
	if fence <= 0 {
		return errs.Invalid("the fence must be positive; pass the one that the lock gave")
	}
	return s.atomically(ctx, noWaitLimit, func(ctx context.Context, tx *Tx) error {
		// Locked, or a stale holder could still write between this holder's read and its write.
		last, err := t.lock(ctx, tx, noWaitLimit, reading{key: key, into: into, counter: t.Fence})
		if err != nil {
			return err
		}
		if last > fence {
			return ErrStaleFence
		}
		changes, err := t.decide(ctx, tx, change)
		if err != nil {
			return err
		}
		stamped := Row{t.Fence: fence}
		maps.Copy(stamped, changes)
		_, err = t.write(ctx, tx, key, stamped, nil)
		return err
	})
}

func (t Table) checkKey(key Row) error {
	if _, err := t.columns(key); err != nil {
		return err
	}
	if len(key) != len(t.Key) {
		return errs.Invalid("a key of %q has the columns %q and no others", t.Name, t.Key)
	}
	return nil
}

func (t Table) checkUpdate(key Row, field, column string) error {
	if checkNames(column) != nil {
		return errs.Invalid("Table.%s must name a column", field)
	}
	return t.checkKey(key)
}

func (t Table) checkChanges(changes Row) error {
	for column := range changes {
		if err := checkNames(column); err != nil {
			return err
		}
		if t.isCounter(column) {
			return errs.Invalid("the column %q is set by oncesql; leave it out of the changes", column)
		}
	}
	return nil
}

func (t Table) decide(ctx context.Context, tx *Tx, change Change) (Row, error) {
	if change == nil {
		return nil, errs.Invalid("the Change is nil")
	}
	var changes Row
	if err := tx.lendAndVerify(ctx, func(ctx context.Context, tx *Tx) (err error) {
		changes, err = change(ctx, tx)
		return err
	}); err != nil {
		return nil, err
	}
	return changes, t.checkChanges(changes)
}

// reading is a SELECT of one row.
type reading struct {
	key            Row
	into           Into
	counter        string // a version or fence column to return; NULL counts as 0
	prefix, suffix string
}

func (t Table) lock(ctx context.Context, tx *Tx, wait time.Duration, r reading) (counter int64, err error) {
	d := tx.db.dialect
	if d.name == SQLite {
		// It has no FOR UPDATE. Any write takes the database's one lock, even a write to no row.
		column := d.quote(t.Key[0])
		if err := tx.execAll(ctx, "UPDATE "+d.quoteTable(t.Name)+" SET "+column+" = "+column+" WHERE 0"); err != nil {
			return 0, err
		}
	}
	err = tx.waitAtMost(ctx, wait, func(ctx context.Context, prefix string) (err error) {
		r.prefix, r.suffix = prefix, d.forUpdate
		counter, err = t.read(ctx, tx, r)
		return err
	})
	return counter, err
}

func (t Table) read(ctx context.Context, tx *Tx, r reading) (int64, error) {
	d, p := tx.db.dialect, &params{dialect: tx.db.dialect}
	var counter sql.NullInt64
	selected, targets := []string{"0"}, []any{&counter}
	if r.counter != "" {
		selected[0] = d.quote(r.counter)
	}
	for _, column := range slices.Sorted(maps.Keys(r.into)) {
		if err := checkNames(column); err != nil {
			return 0, err
		}
		selected, targets = append(selected, d.quote(column)), append(targets, r.into[column])
	}
	query := r.prefix + "SELECT " + strings.Join(selected, ", ") + " FROM " + d.quoteTable(t.Name) + t.where(p, r.key) +
		" LIMIT 2" + r.suffix
	rows, err := tx.QueryContext(ctx, query, p.values...)
	if err != nil {
		return 0, err
	}
	defer func() { _ = rows.Close() }()
	if !rows.Next() {
		return 0, cmp.Or(rows.Err(), ErrNotFound)
	}
	if err := rows.Scan(targets...); err != nil {
		return 0, err
	}
	if rows.Next() {
		return 0, errs.Invalid("more than one row of %q has this key; Table.Key must identify a row", t.Name)
	}
	return counter.Int64, rows.Err()
}

// write sets changes on the row with the given key, and with the given version if there is one.
func (t Table) write(ctx context.Context, tx *Tx, key, changes Row, ifVersion *int64) (int, error) {
	d, p := tx.db.dialect, &params{dialect: tx.db.dialect}
	var assignments []string
	for _, column := range slices.Sorted(maps.Keys(changes)) {
		assignments = append(assignments, d.quote(column)+" = "+p.add(changes[column]))
	}
	version := "COALESCE(" + d.quote(t.Version) + ", 0)"
	if t.Version != "" {
		assignments = append(assignments, d.quote(t.Version)+" = "+version+" + 1")
	}
	query := "UPDATE " + d.quoteTable(t.Name) + " SET " + strings.Join(assignments, ", ") + t.where(p, key)
	if ifVersion != nil {
		query += " AND " + version + " = " + p.add(*ifVersion)
	}
	return count(tx.ExecContext(ctx, query, p.values...))
}
