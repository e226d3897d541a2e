package oncesql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
)

// After a deadlock MySQL rolls the transaction back, and then commits each further statement by itself. Two things
// keep a function that goes on regardless from having an effect. A Tx that sees such an error ends itself. And since
// not every statement passes through the Tx, a transaction that the DB began turns autocommit off.

const (
	stopAutocommit    = "SET @onceward_autocommit = @@autocommit, autocommit = 0"
	restoreAutocommit = "SET autocommit = @onceward_autocommit"
)

// mysqlTx is what the copies of one Tx share on MySQL.
type mysqlTx struct {
	conn     *sql.Conn // nil if the caller began the transaction
	deadlock atomic.Pointer[error]

	restoreAutocommit, restoreWait string // statements that the session needs to be as it was
}

// begin keeps the connection, so that its session can be restored before the pool has it back.
func (m *mysqlTx) begin(ctx context.Context, pool *sql.DB, options *sql.TxOptions) (tx *sql.Tx, err error) {
	for range 3 { // as sql.DB.BeginTx does
		if m.conn, err = pool.Conn(ctx); err != nil {
			break
		}
		if tx, err = m.conn.BeginTx(ctx, options); err != nil {
			_ = m.conn.Close()
		}
		if !errors.Is(err, driver.ErrBadConn) {
			break
		}
	}
	return tx, err
}

// restoreSession gives the connection back as it was, or else closes it. m may be nil.
func (m *mysqlTx) restoreSession(ctx context.Context) {
	if m == nil {
		return
	}
	defer m.conn.Close()
	for _, statement := range []string{m.restoreAutocommit, m.restoreWait} {
		if statement == "" {
			continue
		}
		if _, err := m.conn.ExecContext(ctx, statement); err != nil {
			_ = m.conn.Raw(func(any) error { return driver.ErrBadConn })
		}
	}
}

// lend calls a user's function. The caller must find out whether the transaction is still open afterwards.
func (tx *Tx) lend(ctx context.Context, fn func(context.Context, *Tx) error) error {
	m := tx.mysql
	if m == nil {
		return fn(ctx, tx.shared())
	}
	if m.conn != nil && m.restoreAutocommit == "" {
		m.restoreAutocommit = restoreAutocommit
		if err := tx.execAll(ctx, stopAutocommit); err != nil {
			return err
		}
	}
	err := fn(ctx, tx.shared())
	if deadlock := m.deadlock.Load(); deadlock != nil && !IsRetryable(err) {
		return *deadlock
	}
	return err
}

// lendAndVerify is lend, but fails if the transaction has ended. A savepoint shows that, by ending with it.
func (tx *Tx) lendAndVerify(ctx context.Context, fn func(context.Context, *Tx) error) error {
	if tx.mysql == nil || !tx.disposable {
		return tx.lend(ctx, fn) // on another's transaction there is a savepoint already
	}
	return tx.lend(ctx, func(ctx context.Context, tx *Tx) error { return tx.atomically(ctx, noWaitLimit, fn) })
}

func (tx *Tx) watch(err error) error {
	if tx.mysql != nil && classify(err) == contention {
		tx.mysql.deadlock.Store(&err)
		_ = errors.Join(tx.restoreWait(), tx.Rollback())
	}
	return err
}

// ExecContext is [sql.Tx.ExecContext].
func (tx *Tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := tx.Tx.ExecContext(ctx, query, args...)
	return result, tx.watch(err)
}

// QueryContext is [sql.Tx.QueryContext].
func (tx *Tx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := tx.Tx.QueryContext(ctx, query, args...)
	return rows, tx.watch(err)
}

// QueryRowContext is [sql.Tx.QueryRowContext].
func (tx *Tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := tx.Tx.QueryRowContext(ctx, query, args...)
	_ = tx.watch(row.Err())
	return row
}

// Exec is [sql.Tx.Exec].
func (tx *Tx) Exec(query string, args ...any) (sql.Result, error) {
	return tx.ExecContext(context.Background(), query, args...)
}
