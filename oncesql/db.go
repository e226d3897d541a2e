// Package oncesql makes a write to a SQL database happen once.
//
// [Do] keeps the record of an action in the transaction that performs it, so that both commit or neither does, and
// [DoCached] puts Redis in front of that. The methods of [Table] are the remedies for check-then-write races.
//
// It works on database/sql with PostgreSQL, MySQL or MariaDB (InnoDB tables), and SQLite. It imports no driver.
package oncesql

import (
	"cmp"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/result"
)

// Config says which database a [DB] talks to, and how. Only Dialect is required.
type Config struct {
	Dialect Dialect

	// Table names the dedup table, optionally as "schema.table". The default is "onceward_records".
	Table string

	// Retention is how long [Do] replays a result. The default is 24 hours.
	Retention time.Duration

	// EncryptionKeys seal the stored results and final errors, as those of [onceward.Config] do.
	EncryptionKeys [][]byte

	// Isolation is the level of the transactions that the DB begins. The default is the database's own.
	Isolation sql.IsolationLevel

	// MaxAttempts and RetryFor bound the retries of a transaction that keeps losing to others. Whichever is reached
	// first ends them with [ErrConflict]. The defaults are 100 attempts and 30 seconds.
	MaxAttempts int
	RetryFor    time.Duration
}

// DB is a connection pool together with its dialect and its dedup table. It is safe for concurrent use.
type DB struct {
	pool    *sql.DB
	cfg     Config
	dialect *dialect
	records recordSQL
	keyring *result.Keyring

	usualClaim string                 // records.claim, with the default wait
	prepared   sync.Map               // *sql.Stmt by query
	indexSeen  sync.Map               // MySQL: when each table's unique index was last seen
	version    atomic.Pointer[string] // MySQL: the server's, once it is known

	inserts atomic.Int64 // of records
	purging atomic.Bool
}

// New returns a DB that works on pool. It does no I/O, and the pool remains the caller's to close.
func New(pool *sql.DB, cfg Config) (*DB, error) {
	cfg.Table = cmp.Or(cfg.Table, "onceward_records")
	cfg.MaxAttempts = cmp.Or(cfg.MaxAttempts, 100)
	cfg.RetryFor = cmp.Or(cfg.RetryFor, 30*time.Second)

	d := dialects[cfg.Dialect]
	switch {
	case pool == nil:
		return nil, errs.Invalid("the *sql.DB is nil")
	case d == nil:
		return nil, errs.Invalid("Config.Dialect must be Postgres, MySQL or SQLite")
	case cfg.MaxAttempts < 0:
		return nil, errs.Invalid("Config.MaxAttempts must not be negative")
	case cfg.RetryFor < 0:
		return nil, errs.Invalid("Config.RetryFor must not be negative")
	}
	if err := check.Default("Config.Retention", &cfg.Retention, 24*time.Hour); err != nil {
		return nil, err
	}
	records, err := newRecordSQL(d, cfg.Table)
	if err != nil {
		return nil, err
	}
	keyring, err := result.NewKeyring(cfg.EncryptionKeys)
	if err != nil {
		return nil, err
	}
	return &DB{pool: pool, keyring: keyring, cfg: cfg, dialect: d, records: records, usualClaim: d.waitPrefix(defaultWait) + records.claim}, nil
}
