package oncesql

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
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
// The context is always a second bound, since a server's own starts anew for each holder of a busy row.
func (tx *Tx) waitAtMost(ctx context.Context, wait time.Duration, run func(ctx context.Context, prefix string) error) error {
	d := tx.db.dialect.name
	if wait == noWaitLimit || d == SQLite {
		return run(ctx, "")
	}
	wait = min(wait, maxWait)
	limit, restore := wait+serverGrace, ""
	var err error
	switch {
	case d == MySQL:
		restore, err = tx.setMySQLWait(ctx, wait)
	case tx.disposable && wait >= longWait:
		limit = wait
	default:
		restore, err = tx.setPostgresWait(ctx, wait)
	}
	if err != nil {
		return err
	}

	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if d == MySQL {
		tx.mysql.restoreWait = restore
	}
	err = run(bounded, tx.db.dialect.waitPrefix(wait))
	if d == MySQL {
		err = cmp.Or(err, tx.restoreWait())
	} else if restore != "" && err == nil { // after an error, the rollback restores it
		err = tx.execAll(ctx, restore)
	}
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		return ErrLockTimeout // the caller's context has not ended, so its error would mislead
	}
	if classify(err) == lockNotGranted {
		return fmt.Errorf("%w: %w", ErrLockTimeout, err)
	}
	return err
}

// setPostgresWait returns the statement that undoes it.
func (tx *Tx) setPostgresWait(ctx context.Context, wait time.Duration) (restore string, err error) {
	const swap = "SELECT quote_literal(current_setting('lock_timeout')), set_config('lock_timeout', $1, true)"
	millis := strconv.Itoa(max(roundUp(wait, time.Millisecond), 1)) // 0 would mean for ever
	var previous string
	err = tx.QueryRowContext(ctx, swap, millis).Scan(&previous, new(string))
	return "SET LOCAL lock_timeout = " + previous, err
}

// setMySQLWait returns the statement that undoes it. Closing the connection would not do instead: MySQL
// goes on waiting, with the transaction's locks. MariaDB needs only waitPrefix.
func (tx *Tx) setMySQLWait(ctx context.Context, wait time.Duration) (restore string, err error) {
	if tx.db.version.Load() == nil {
		var version string
		if err := tx.QueryRowContext(ctx, "SELECT VERSION()").Scan(&version); err != nil {
			return "", err
		}
		tx.db.version.Store(&version)
	}
	if strings.Contains(*tx.db.version.Load(), "MariaDB") {
		return "", nil
	}
	seconds := strconv.Itoa(max(roundUp(wait, time.Second), 1))
	err = tx.execAll(ctx, "SET @onceward_wait = @@innodb_lock_wait_timeout, innodb_lock_wait_timeout = "+seconds)
	return "SET innodb_lock_wait_timeout = @onceward_wait", err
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

// restoreWait undoes setMySQLWait, unless that has been done.
func (tx *Tx) restoreWait() (err error) {
	if m := tx.mysql; m.restoreWait != "" {
		if _, err = tx.Tx.ExecContext(context.Background(), m.restoreWait); err == nil {
			m.restoreWait = ""
		}
	}
	return err
}
