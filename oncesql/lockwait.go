package oncesql

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

const (
	// From longWait on, the client's clock is exact enough, and two round trips to PostgreSQL are saved.
	longWait = 5 * time.Second

	// The server gets this much longer than the wait to report a timeout itself, which keeps the connection.
	serverGrace = 2 * time.Second

	// Longer waits would overflow the servers' settings.
	maxWait = 24 * time.Hour
)

// waitAtMost bounds how long the statements that run sends may wait for locks, and leaves the session's settings as
// they were. run puts prefix before each.
//
// The context is always a second bound. MySQL has no other that ends with the statement, and PostgreSQL's starts
// anew for each holder of a busy row.
func (tx *Tx) waitAtMost(ctx context.Context, wait time.Duration, run func(ctx context.Context, prefix string) error) error {
	d := tx.db.dialect.name
	if wait == noWaitLimit || d == SQLite {
		return run(ctx, "")
	}
	wait = min(wait, maxWait)
	limit, previous := wait+serverGrace, ""
	switch {
	case d == MySQL: // the prefix does it
	case tx.disposable && wait >= longWait:
		limit = wait
	default:
		const swap = "SELECT current_setting('lock_timeout'), set_config('lock_timeout', $1, true)"
		millis := strconv.Itoa(max(roundUp(wait, time.Millisecond), 1)) // 0 would mean for ever
		if err := tx.QueryRowContext(ctx, swap, millis).Scan(&previous, new(string)); err != nil {
			return err
		}
	}

	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := run(bounded, tx.db.dialect.waitPrefix(wait))
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		return ErrLockTimeout // the caller's context has not ended, so its error would mislead
	}
	if classify(err) == lockNotGranted {
		return fmt.Errorf("%w: %w", ErrLockTimeout, err)
	}
	// After an error, the rollback restores the setting.
	if err == nil && previous != "" {
		_, err = tx.ExecContext(ctx, "SELECT set_config('lock_timeout', $1, true)", previous)
	}
	return err
}

// waitPrefix sets the wait of one statement on MariaDB. To MySQL it is a comment.
func (d *dialect) waitPrefix(wait time.Duration) string {
	if d.name != MySQL {
		return ""
	}
	return "/*M! SET STATEMENT innodb_lock_wait_timeout=" + strconv.Itoa(roundUp(wait, time.Second)) + " FOR */ "
}

func roundUp(d, unit time.Duration) int {
	return int((d + unit - 1) / unit)
}
