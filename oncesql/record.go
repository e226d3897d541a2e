package oncesql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/result"
)

// recordFormat is the version of what a row of the dedup table holds.
const recordFormat = 1

// record is a row of the dedup table.
type record struct {
	attempt, input string
	outcome        sql.NullString // NULL until the function has returned
	createdAt      int64
	millisLeft     int64
}

// rowName is what a sealed outcome is bound to.
func rowName(key onceward.Key) string { return keys.Namer("").Key("sql:", key.Scope, key.ID) }

// scanRecord returns nil if there is no row.
func scanRecord(row *sql.Row) (*record, error) {
	var (
		r      record
		format int
	)
	switch err := row.Scan(&format, &r.attempt, &r.input, &r.outcome, &r.createdAt, &r.millisLeft); {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, unavailable("read the dedup table", err)
	case format != recordFormat:
		return nil, alsoError{fmt.Errorf("oncesql: the record has format %d, which this release does not know", format), onceward.ErrForeignValue}
	}
	return &r, nil
}

// claim is one call's bid for a key.
type claim struct {
	scope, id []byte
	attempt   [attemptid.Len]byte // tells this call's own commit from a rival's
	input     input.Input
	retention time.Duration
}

// insert makes the key's row and returns nil, or returns the record that is there. It blocks while another transaction
// has the row uncommitted.
func (c *claim) insert(ctx context.Context, tx *Tx, prefix string) (*record, error) {
	statements := &tx.db.records
	for range 2 {
		n, err := tx.affected(ctx, prefix+statements.claim, c.scope, c.id, c.attempt[:], c.input.Hash[:], c.retention.Milliseconds())
		if n == 1 {
			return nil, nil
		}
		if err != nil && !IsDuplicate(err) {
			return nil, unavailable("write to the dedup table", err)
		}
		found, err := scanRecord(tx.QueryRowContext(ctx, prefix+statements.read, c.scope, c.id))
		if err != nil || found != nil && (found.millisLeft > 0 || c.wrote(found)) {
			return found, err
		}
		// Its retention is over, whether or not Purge has come by.
		if _, err := tx.ExecContext(ctx, prefix+statements.forget, c.scope, c.id); err != nil {
			return nil, unavailable("write to the dedup table", err)
		}
	}
	return nil, errLostRace
}

func (c *claim) wrote(r *record) bool { return r.attempt == string(c.attempt[:]) }

// finish stores the outcome in the row that insert made, took ago.
func (c *claim) finish(ctx context.Context, tx *Tx, outcome result.Outcome, took time.Duration) error {
	stored := append([]byte{outcome.Kind}, outcome.Body...)
	n, err := tx.affected(ctx, tx.db.records.finish, stored, c.scope, c.id, c.attempt[:])
	if err != nil {
		return fmt.Errorf("oncesql: store the result: %w", err)
	}
	if n != 1 {
		return errRolledBack
	}
	// A slow run must not use up its own retention. A quick one is spared the write to the index.
	if took > c.retention/1000 {
		_, err = tx.ExecContext(ctx, tx.db.records.extend, took.Milliseconds(), c.scope, c.id)
	}
	return err
}
