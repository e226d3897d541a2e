package oncesql

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/errs"
)

// Session is where a write runs: a [*DB] or a [*Tx].
//
// On a DB, a call is a transaction of its own, retried as by [DB.Transact]. On a Tx, it is part of that transaction:
// when it fails its own writes are undone, and retrying is up to whoever began the transaction.
type Session interface {
	database() *DB

	// atomically keeps all of fn's writes or none. On SQLite, whose one lock is taken by BEGIN, wait bounds the wait
	// for that lock.
	atomically(ctx context.Context, wait time.Duration, fn func(context.Context, *Tx) error) error
}

// noWaitLimit leaves the wait for a lock to the database's settings and the bounds on retries.
const noWaitLimit time.Duration = -1

// Tx is an open transaction. Whoever began it ends it: a function that is handed a Tx must not call Commit or
// Rollback. If the database rolls it back, as after a deadlock, its methods fail and nothing is committed. Like the connection under it, a Tx does one thing at a time.
type Tx struct {
	*sql.Tx
	db *DB

	disposable bool     // nothing but the current call is lost with the connection
	mysql      *mysqlTx // nil on other databases
}

// In returns the [Session] of a transaction that the caller began on the same database, and will end.
func (db *DB) In(tx *sql.Tx) *Tx {
	session := &Tx{Tx: tx, db: db}
	if db.dialect.name == MySQL {
		session.mysql = new(mysqlTx)
	}
	return session
}

// Transact runs fn in a transaction, and commits it if fn returns nil. After a failure that [IsRetryable] it rolls
// back and runs fn again, so fn must have no effect outside the transaction.
func (db *DB) Transact(ctx context.Context, fn func(ctx context.Context, tx *Tx) error) error {
	return db.atomically(ctx, noWaitLimit, func(ctx context.Context, tx *Tx) error {
		return tx.lendAndVerify(ctx, fn)
	})
}

func (db *DB) database() *DB { return db }

func (db *DB) atomically(ctx context.Context, wait time.Duration, fn func(context.Context, *Tx) error) error {
	return db.retry(ctx, wait, func() error {
		tx, err := db.begin(ctx, db.cfg.Isolation)
		if err != nil {
			return unavailable("begin a transaction", err)
		}
		defer tx.mysql.restoreSession(ctx)
		defer func() { _ = tx.Rollback() }()
		if err := fn(ctx, tx); err != nil {
			return err
		}
		return commit(ctx, tx.Tx)
	})
}

func (db *DB) begin(ctx context.Context, level sql.IsolationLevel) (tx *Tx, err error) {
	tx, options := db.In(nil), &sql.TxOptions{Isolation: level}
	if tx.disposable = true; tx.mysql != nil {
		tx.Tx, err = tx.mysql.begin(ctx, db.pool, options)
	} else {
		tx.Tx, err = db.pool.BeginTx(ctx, options)
	}
	return tx, err
}

// shared is tx for code that does not own it.
func (tx *Tx) shared() *Tx { return &Tx{Tx: tx.Tx, db: tx.db, mysql: tx.mysql} }

func commit(ctx context.Context, tx *sql.Tx) error {
	// Once COMMIT may have left, the end of the context no longer means a rollback.
	if err := ctx.Err(); err != nil {
		return err
	}
	switch err := tx.Commit(); {
	case err == nil:
		return nil
	case classify(err) != unrecognised:
		return fmt.Errorf("oncesql: commit: %w", err)
	default:
		return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
	}
}

var retrySchedule = backoff.Schedule{First: 2 * time.Millisecond, Longest: 250 * time.Millisecond}

func (db *DB) retry(ctx context.Context, wait time.Duration, try func() error) error {
	start := time.Now()
	for attempt := 1; ; attempt++ {
		err := try()
		switch {
		case !IsRetryable(err):
			return err
		case db.dialect.name == SQLite && wait != noWaitLimit && classify(err) == lockNotGranted && time.Since(start) >= wait:
			return fmt.Errorf("%w: %w", ErrLockTimeout, err)
		case attempt >= db.cfg.MaxAttempts || time.Since(start) >= db.cfg.RetryFor:
			return fmt.Errorf("%w: gave up after %d attempts: %w", ErrConflict, attempt, err)
		}
		if err := backoff.Sleep(ctx, retrySchedule.Delay(attempt)); err != nil {
			return err
		}
	}
}

func (tx *Tx) database() *DB { return tx.db }

// savepoints numbers them, because MySQL drops a savepoint when another takes its name.
var savepoints atomic.Int64

func (tx *Tx) atomically(ctx context.Context, _ time.Duration, fn func(context.Context, *Tx) error) error {
	savepoint := "SAVEPOINT onceward_" + strconv.FormatInt(savepoints.Add(1), 10)
	if err := tx.execAll(ctx, savepoint); err != nil {
		return err
	}
	released := false
	defer func() {
		// If these writes cannot be undone alone, the owner must not be able to commit them.
		if !released && tx.execAll(ctx, "ROLLBACK TO "+savepoint, "RELEASE "+savepoint) != nil {
			_ = tx.Rollback()
		}
	}()
	if err := fn(ctx, tx.shared()); err != nil {
		return err
	}
	err := tx.execAll(ctx, "RELEASE "+savepoint)
	released = err == nil
	return err
}

func (tx *Tx) execAll(ctx context.Context, statements ...string) error {
	if tx.Tx == nil {
		return errs.Invalid("the *sql.Tx is nil")
	}
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// querier is a *sql.DB or a *Tx.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// count returns how many rows a statement wrote.
func count(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}
