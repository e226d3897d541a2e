package oncesql

import (
	"context"
	"fmt"
)

const purgeBatch = 1000

// Purge deletes the records whose retention is over, and returns how many, even with an error. It deletes 1,000 at a
// time, each batch in its own transaction, until none is left or ctx ends. Several instances may call it at once.
func (db *DB) Purge(ctx context.Context) (deleted int, err error) {
	for {
		var n int
		err := db.retry(ctx, noWaitLimit, func() (err error) {
			n, err = count(db.pool.ExecContext(ctx, db.records.purge))
			return err
		})
		if err != nil {
			return deleted, fmt.Errorf("oncesql: purge: %w", err)
		}
		if deleted += n; n < purgeBatch {
			return deleted, nil
		}
	}
}
