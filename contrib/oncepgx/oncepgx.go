// Package oncepgx is oncesql for programs that use pgx's own interface. It has the same rules
// and the same table, so a key that one has recorded is replayed by the other.
package oncepgx

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncesql"
)

// DB is a pool together with its dedup table. It is safe for concurrent use.
type DB struct {
	bridge *sql.DB
	table  *oncesql.DB
}

// New returns a DB on pool, and does no I/O. config.Dialect need not be set.
func New(pool *pgxpool.Pool, config oncesql.Config) (*DB, error) {
	if pool == nil {
		return nil, fmt.Errorf("%w: the *pgxpool.Pool is nil", onceward.ErrInvalidArgument)
	}
	config.Dialect = oncesql.Postgres
	bridge := sql.OpenDB(connector{pool})
	table, err := oncesql.New(bridge, config)
	if err != nil {
		_ = bridge.Close()
		return nil, err
	}
	return &DB{bridge, table}, nil
}

// Close frees the DB, and leaves the pool open.
func (db *DB) Close() error { return db.bridge.Close() }

// Schema is [oncesql.DB.Schema].
func (db *DB) Schema() string { return db.table.Schema() }

// CreateTable is [oncesql.DB.CreateTable].
func (db *DB) CreateTable(ctx context.Context) error { return db.table.CreateTable(ctx) }

// Status is [oncesql.DB.Status].
func (db *DB) Status(ctx context.Context, key onceward.Key) (onceward.Status, error) {
	return db.table.Status(ctx, key)
}

// Purge is [oncesql.DB.Purge].
func (db *DB) Purge(ctx context.Context) (deleted int, _ error) { return db.table.Purge(ctx) }

// Erase is [oncesql.DB.Erase].
func (db *DB) Erase(ctx context.Context, scope string) (erased int, _ error) {
	return db.table.Erase(ctx, scope)
}

// Transact is [oncesql.DB.Transact].
func (db *DB) Transact(ctx context.Context, fn func(context.Context, pgx.Tx) error) error {
	l := new(loan)
	return db.table.Transact(l.in(ctx), func(ctx context.Context, _ *oncesql.Tx) error {
		_, err := lend(l, func(ctx context.Context, tx pgx.Tx) (bool, error) { return true, fn(ctx, tx) })(ctx, nil)
		return err
	})
}

// A Session is where a call runs: a [*DB], or what [DB.In] returns.
type Session interface {
	open(ctx context.Context, l *loan) (_ oncesql.Session, end func(), _ error)
}

func (db *DB) open(context.Context, *loan) (oncesql.Session, func(), error) {
	return db.table, func() {}, nil
}

// In returns the Session of a transaction that the caller began, and will end.
func (db *DB) In(tx pgx.Tx) Session { return callersTx{db, tx} }

type callersTx struct {
	db *DB
	tx pgx.Tx
}

func (s callersTx) open(ctx context.Context, l *loan) (oncesql.Session, func(), error) {
	if s.tx == nil {
		return nil, nil, fmt.Errorf("%w: the pgx.Tx is nil", onceward.ErrInvalidArgument)
	}
	l.tx, l.callers = s.tx, true
	tx, err := s.db.bridge.BeginTx(l.in(context.WithoutCancel(ctx)), nil)
	if err != nil {
		return nil, nil, err
	}
	return s.db.table.In(tx), func() { _ = tx.Commit() }, nil // which commits nothing of the caller's
}

// Do is [oncesql.Do]. fn must not end tx.
func Do[T any](ctx context.Context, s Session, key onceward.Key, fn func(context.Context, pgx.Tx) (T, error), options ...onceward.Option) (zero T, _ error) {
	l := new(loan)
	session, end, err := s.open(ctx, l)
	if err != nil {
		return zero, err
	}
	defer end()
	return oncesql.Do(l.in(ctx), session, key, lend(l, fn), options...)
}

// DoCached is [oncesql.DoCached].
func DoCached[T any](ctx context.Context, c *onceward.Client, db *DB, key onceward.Key, fn func(context.Context, pgx.Tx) (T, error), options ...onceward.Option) (T, error) {
	l := new(loan)
	return oncesql.DoCached(l.in(ctx), c, db.table, key, lend(l, fn), options...)
}

// FirstEach is [oncesql.FirstEach].
func FirstEach(ctx context.Context, s Session, keys []onceward.Key) ([]bool, error) {
	l := new(loan)
	session, end, err := s.open(ctx, l)
	if err != nil {
		return nil, err
	}
	defer end()
	return oncesql.FirstEach(l.in(ctx), session, keys)
}
