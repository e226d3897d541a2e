package oncesql

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/result"
)

const (
	purgeBatch = 1000

	// A batch for every so many new records keeps well ahead of them.
	purgeEvery   = 100
	purgeAfter   = time.Minute // past the retention, so that Do and a sweep with Purge seldom meet
	purgeTimeout = 10 * time.Second
)

// Purge deletes the records whose retention is over, and returns how many, even with an error. It deletes 1,000 at a
// time, each batch in its own transaction, until none is left or ctx ends. Several instances may call it at once.
//
// [Do] purges as it goes, so this is needed only to be rid of them by a certain time.
func (db *DB) Purge(ctx context.Context) (deleted int, err error) {
	for {
		var found, n int
		err := db.retry(ctx, noWaitLimit, func() (err error) {
			found, n, err = db.purgeBatch(ctx, 0)
			return err
		})
		if err != nil {
			return deleted, fmt.Errorf("oncesql: purge: %w", err)
		}
		if deleted += n; found < purgeBatch {
			return deleted, nil
		}
	}
}

// purgeBatch deletes fewer records than it found if another purge was quicker.
func (db *DB) purgeBatch(ctx context.Context, after time.Duration) (found, deleted int, _ error) {
	// Any stricter level would lock gaps, or fail other transactions that only insert.
	tx, err := db.pool.BeginTx(ctx, &sql.TxOptions{Isolation: db.dialect.purgeLevel})
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = tx.Rollback() }()
	if db.dialect.name == MySQL {
		found, deleted, err = db.purgeByKey(ctx, tx, after)
	} else {
		deleted, err = count(tx.ExecContext(ctx, db.records.purge, after.Milliseconds()))
		found = deleted
	}
	if err != nil {
		return 0, 0, err
	}
	return found, deleted, tx.Commit()
}

// purgeByKey is for InnoDB, where a DELETE by expiry also waits for, and locks, the first record that is still live.
func (db *DB) purgeByKey(ctx context.Context, tx *sql.Tx, after time.Duration) (found, deleted int, _ error) {
	fill := db.records.fill
	expired := fmt.Sprintf(fill("expires_at <= {now} - %d"), after.Milliseconds())
	keys, err := queryKeys(ctx, tx, fill("SELECT scope, id FROM {table} WHERE ")+expired+fill(" ORDER BY expires_at LIMIT {batch}"))
	if err != nil || len(keys) == 0 {
		return 0, 0, err
	}
	deleted, err = count(tx.ExecContext(ctx, fill("DELETE {table} FROM {table} FORCE INDEX (PRIMARY) WHERE ")+expired+" AND "+anyOf(keys)))
	return len(keys), deleted, err
}

// purgeNowAndThen is told of so many new records, and deletes a batch of expired ones for the first and then
// for every hundredth. It adds no failure to the caller's, since the next batch makes up for a lost one.
func (tx *Tx) purgeNowAndThen(ctx context.Context, added int) {
	switch db := tx.db; {
	case (db.inserts.Add(int64(added))-1)%purgeEvery >= int64(added):
	case db.dialect.name == SQLite: // it has one writer, and this is it
		_, _ = tx.ExecContext(ctx, db.records.purge, purgeAfter.Milliseconds())
	case !db.purging.Swap(true):
		go func() {
			defer db.purging.Store(false)
			ctx, cancel := context.WithTimeout(context.Background(), purgeTimeout)
			defer cancel()
			_, _, _ = db.purgeBatch(ctx, purgeAfter)
		}()
	}
}

// Erase removes the results and final errors of one scope, as [onceward.Client.Erase] does in Redis, and
// returns how many rows it changed. It does not see a run that has yet to commit.
func (db *DB) Erase(ctx context.Context, scope string) (erased int, _ error) {
	err := db.retry(ctx, noWaitLimit, func() (err error) {
		erased, err = count(db.pool.ExecContext(ctx, db.records.erase, []byte(result.Erased.String()), []byte(scope)))
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("oncesql: erase: %w", err)
	}
	return erased, nil
}
