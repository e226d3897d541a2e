package oncesql

import (
	"context"
	"database/sql"
	"runtime"
)

// prepare readies the two statements of every first run. The drivers for MySQL and SQLite would parse them each time,
// which on MySQL is a round trip. pgx keeps statements itself, unless a pooler's user has told it not to.
//
// It takes a connection, so it must not be called by the holder of one. After a failure the statements are sent as
// text, and the transaction reports what is wrong.
func (db *DB) prepare(ctx context.Context) {
	if db.dialect.name == Postgres {
		return
	}
	for _, query := range [...]string{db.usualClaim, db.records.finish} {
		if _, ok := db.prepared.Load(query); ok {
			continue
		}
		stmt, err := db.pool.PrepareContext(ctx, query)
		if err != nil {
			return
		}
		if _, beaten := db.prepared.LoadOrStore(query, stmt); beaten {
			_ = stmt.Close() //nolint:sqlclosecheck // Only a surplus one is closed here.
			continue
		}
		// The pool outlives a DB, and so would its statements, on the server too.
		runtime.AddCleanup(db, func(stmt *sql.Stmt) { go stmt.Close() }, stmt)
	}
}

// affected runs a statement, prepared if it has been, and counts the rows that it wrote.
func (tx *Tx) affected(ctx context.Context, query string, args ...any) (int, error) {
	// A transaction of the caller's may be from another pool.
	if stmt, ok := tx.db.prepared.Load(query); ok && tx.disposable {
		return count(tx.StmtContext(ctx, stmt.(*sql.Stmt)).ExecContext(ctx, args...))
	}
	return count(tx.ExecContext(ctx, query, args...))
}
