package oncepgx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/oncesql"
)

// This file is a database/sql driver that sends oncesql's statements through a pgx.Tx.
// pgx's own driver would not give that pgx.Tx to the user's function.

// A loan passes one call's transaction between the driver and the user's function.
type loan struct {
	// database/sql rolls back from another goroutine when a context ends, and a pgx.Tx is not safe for that.
	mu      sync.Mutex
	tx      pgx.Tx
	callers bool // tx is not ours to commit
}

type loanKey struct{}

func (l *loan) in(ctx context.Context) context.Context { return context.WithValue(ctx, loanKey{}, l) }

func lend[T any](l *loan, fn func(context.Context, pgx.Tx) (T, error)) func(context.Context, *oncesql.Tx) (T, error) {
	if fn == nil {
		return nil
	}
	return func(ctx context.Context, _ *oncesql.Tx) (T, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		return fn((*loan)(nil).in(ctx), l.tx) // a call inside fn has its own
	}
}

type connector struct{ pool *pgxpool.Pool }

func (c connector) Connect(context.Context) (driver.Conn, error) { return &conn{pool: c.pool}, nil }
func (connector) Driver() driver.Driver                          { return nil }

// A conn holds a connection only while it is in a transaction.
type conn struct {
	pool *pgxpool.Pool
	tx   pgx.Tx
	loan *loan
	ctx  context.Context // of the transaction
}

func (*conn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (*conn) Begin() (driver.Tx, error)           { return nil, errors.ErrUnsupported }
func (*conn) Close() error                        { return nil }

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (_ driver.Tx, err error) {
	l, _ := ctx.Value(loanKey{}).(*loan)
	if l == nil {
		l = new(loan)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.callers {
		var level pgx.TxIsoLevel
		if isolation := sql.IsolationLevel(options.Isolation); isolation != sql.LevelDefault {
			level = pgx.TxIsoLevel(strings.ToLower(isolation.String()))
		}
		if l.tx, err = c.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: level}); err != nil {
			return nil, err
		}
	}
	c.tx, c.loan, c.ctx = l.tx, l, ctx
	return c, nil
}

func (c *conn) Commit() error {
	defer func() { c.tx = nil }()
	if c.loan.callers {
		return nil
	}
	return c.tx.Commit(c.ctx)
}

func (c *conn) Rollback() error {
	c.loan.mu.Lock()
	defer c.loan.mu.Unlock()
	defer func() { c.tx = nil }()
	return c.tx.Rollback(c.ctx)
}

func (c *conn) querier() interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
} {
	if c.tx != nil {
		return c.tx
	}
	return c.pool
}

func values(named []driver.NamedValue) []any {
	args := make([]any, len(named))
	for i := range named {
		args[i] = named[i].Value
	}
	return args
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	tag, err := c.querier().Exec(ctx, query, values(args)...)
	return driver.RowsAffected(tag.RowsAffected()), err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	found, err := c.querier().Query(ctx, query, values(args)...)
	if err != nil {
		return nil, err
	}
	return rows{found}, nil
}

type rows struct{ pgx.Rows }

func (r rows) Columns() []string { return make([]string, len(r.FieldDescriptions())) }

func (r rows) Close() error {
	r.Rows.Close()
	return r.Err()
}

func (r rows) Next(dest []driver.Value) error {
	if !r.Rows.Next() {
		if err := r.Err(); err != nil {
			return err
		}
		return io.EOF
	}
	found, err := r.Values()
	for i, value := range found {
		dest[i] = value
	}
	return err
}
