package oncesql

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/result"
)

var noResult = result.Lost("it was recorded by FirstEach, which stores none").String()

// FirstEach records a batch of keys, and reports for each whether it is new. Of equal keys only the first can be.
// Give it a [*Tx], and do the work of the new ones in that transaction: both then commit, or neither does.
//
// It takes one or two statements for every thousand keys. Batches that overlap wait for each other and do not
// deadlock, provided that each transaction calls it once, before it writes. The keys are those of [Do]: one that
// FirstEach has recorded gives Do ErrResultLost.
func FirstEach(ctx context.Context, s Session, keys []onceward.Key) ([]bool, error) {
	sorted := make([]onceward.Key, len(keys))
	for i, key := range keys {
		if err := check.Key(key.Scope, key.ID); err != nil {
			return nil, fmt.Errorf("key %d: %w", i, err)
		}
		sorted[i] = onceward.Key{Scope: key.Scope, ID: key.ID}
	}
	slices.SortFunc(sorted, func(a, b onceward.Key) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.ID, b.ID)) })
	sorted = slices.Compact(sorted)

	fresh := make(map[onceward.Key]bool, len(sorted))
	if err := s.atomically(ctx, noWaitLimit, func(ctx context.Context, tx *Tx) error {
		clear(fresh)
		for chunk := range slices.Chunk(sorted, maxChunkRows) {
			if err := tx.recordEach(ctx, chunk, fresh); err != nil {
				return unavailable("write to the dedup table", err)
			}
			tx.purgeNowAndThen(ctx, len(chunk))
		}
		return nil
	}); err != nil {
		return nil, err
	}

	first := make([]bool, len(keys))
	for i, key := range keys {
		key.Kind = ""
		first[i], fresh[key] = fresh[key], false
	}
	return first, nil
}

// recordEach writes the keys that have no row, or an expired one, and adds those to fresh. One statement locks
// the rows in their order. Keys are sent in hexadecimal, which every driver can carry and no key can break out of.
func (tx *Tx) recordEach(ctx context.Context, keys []onceward.Key, fresh map[onceward.Key]bool) error {
	const insert = "INSERT INTO {table} (scope, id, format, attempt, input, outcome, created_at, expires_at) "
	const unlessLive = " ON CONFLICT (scope, id) DO UPDATE SET format = excluded.format, attempt = excluded.attempt, input = excluded.input, " +
		"outcome = excluded.outcome, created_at = excluded.created_at, expires_at = excluded.expires_at " +
		"WHERE {bare}.expires_at <= {now} RETURNING scope, id"
	fill, attempt, noInput := tx.db.records.fill, attemptid.New(), input.Hash{}
	retention := max(tx.db.cfg.Retention, option.LeastRetention(ctx)).Milliseconds()
	rest := fmt.Sprintf(fill(", {format}, X'%x', X'%x', X'%x', {now}, {now} + %d"), attempt, noInput, noResult, retention)

	var query string
	var args []any
	switch tx.db.dialect.name {
	case Postgres:
		var scopes, ids []byte
		for _, key := range keys {
			scopes, ids = hex.AppendEncode(append(scopes, `,x`...), []byte(key.Scope)), hex.AppendEncode(append(ids, `,x`...), []byte(key.ID))
		}
		query = fill(insert + "SELECT decode(substr(s, 2), 'hex'), decode(substr(i, 2), 'hex'), {format}, $3::bytea, $4::bytea, $5::bytea, (SELECT {now}), (SELECT {now} + $6) " +
			"FROM unnest(string_to_array($1, ','), string_to_array($2, ',')) WITH ORDINALITY AS k (s, i, n) ORDER BY n" + unlessLive)
		args = []any{string(scopes[1:]), string(ids[1:]), attempt[:], noInput[:], []byte(noResult), retention}
	case SQLite:
		query = fill(insert) + "VALUES " + tuples(keys, rest) + fill(unlessLive)
	case MySQL:
		var renew []string
		for _, column := range []string{"format", "attempt", "input", "outcome", "created_at", "expires_at"} { // the last is what the others test
			renew = append(renew, fmt.Sprintf(fill("%[1]s = IF(expires_at <= {now}, VALUES(%[1]s), %[1]s)"), column))
		}
		if _, err := tx.ExecContext(ctx, fill(insert)+"VALUES "+tuples(keys, rest)+" ON DUPLICATE KEY UPDATE "+strings.Join(renew, ", ")); err != nil {
			return err
		}
		// A locking read, as at SERIALIZABLE, must not stray onto the rows of other batches.
		query = fill("SELECT scope, id FROM {table} FORCE INDEX (PRIMARY)") + fmt.Sprintf(" WHERE attempt = X'%x' AND %s", attempt, anyOf(keys))
	}

	written, err := queryKeys(ctx, tx, query, args...)
	for _, key := range written {
		fresh[key] = true
	}
	return err
}

// queryKeys returns the rows of a query for scope and id.
func queryKeys(ctx context.Context, q querier, query string, args ...any) (keys []onceward.Key, _ error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var key onceward.Key
		if err := rows.Scan(&key.Scope, &key.ID); err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, rows.Err()
}

func tuples(keys []onceward.Key, rest string) string {
	var list []byte
	for _, key := range keys {
		list = fmt.Appendf(list, ",(X'%x', X'%x'%s)", key.Scope, key.ID, rest)
	}
	return string(list[1:])
}

// anyOf is the condition that a row has one of keys. From 500 keys on, MariaDB makes an IN into a join, which may read every row.
func anyOf(keys []onceward.Key) string {
	const or = " OR "
	var list []byte
	for _, key := range keys {
		list = fmt.Appendf(list, or+"scope = X'%x' AND id = X'%x'", key.Scope, key.ID)
	}
	return "(" + string(list[len(or):]) + ")"
}
