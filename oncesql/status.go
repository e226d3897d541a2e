package oncesql

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/result"
)

// Status says what the dedup table has for key: its State is Done or Absent. A run that has not committed is Absent.
func (db *DB) Status(ctx context.Context, key onceward.Key) (onceward.Status, error) {
	if err := check.Key(key.Scope, key.ID); err != nil {
		return onceward.Status{}, err
	}
	var found *record
	err := db.retry(ctx, noWaitLimit, func() (err error) {
		found, err = scanRecord(db.pool.QueryRowContext(ctx, db.records.status, []byte(key.Scope), []byte(key.ID)))
		return err
	})
	if err != nil {
		return onceward.Status{}, err
	}
	if found == nil || found.millisLeft <= 0 || !found.outcome.Valid {
		return onceward.Status{State: onceward.Absent}, nil
	}
	status := onceward.Status{
		State: onceward.Done,
		Began: time.UnixMilli(found.createdAt),
		TTL:   time.Duration(found.millisLeft) * time.Millisecond,
	}
	var final *result.Final
	if status.Result, final, status.Err = result.Split(db.keyring.Open(rowName(key), found.outcome.String)); final != nil {
		status.Err = (*onceward.FinalError)(final)
	}
	return status, nil
}
