package oncesql

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/errs"
)

// maxTableName leaves room for the index's suffix in the 63 bytes that PostgreSQL keeps of a name.
const maxTableName = 56

// recordSQL is every statement on the dedup table.
type recordSQL struct {
	create                              []string
	claim, read, forget, finish, extend string
	lockTable, status, purge, erase     string
	fill                                func(string) string // for those that depend on a batch
}

func newRecordSQL(d *dialect, table string) (recordSQL, error) {
	parts := strings.Split(table, ".")
	if checkNames(parts...) != nil || len(parts) > 2 || len(bareName(table)) > maxTableName {
		return recordSQL{}, errs.Invalid(`Config.Table must be "table" or "schema.table", with a table of at most %d bytes`, maxTableName)
	}
	words := []string{
		"{table}", d.quoteTable(table), "{bare}", d.quote(bareName(table)),
		"{index}", d.quote(bareName(table) + "_expiry"), "{schema.index}", d.quoteTable(table + "_expiry"),
		"{format}", strconv.Itoa(recordFormat), "{now}", d.now,
		"{never}", strconv.FormatInt(math.MaxInt64, 10), "{batch}", strconv.Itoa(purgeBatch),
	}
	for n := 1; n <= 5; n++ {
		words = append(words, "$"+strconv.Itoa(n), d.param(n))
	}
	fill := strings.NewReplacer(words...).Replace

	const (
		insert = "INSERT INTO {table} (scope, id, format, attempt, input, created_at, expires_at) "
		claim  = insert + "VALUES ($1, $2, {format}, $3, $4, {now}, {now} + $5)"
		read   = "SELECT format, attempt, input, outcome, created_at, expires_at - {now} FROM {table} WHERE scope = $1 AND id = $2"
		// No Key has an empty ID, so this row is nobody's record.
		lockTable = insert + "VALUES ($1, '', {format}, '', '', {now}, {never})"
	)
	s := recordSQL{
		claim:     fill(claim + " ON CONFLICT (scope, id) DO NOTHING"),
		lockTable: fill(lockTable + " ON CONFLICT (scope, id) DO UPDATE SET created_at = excluded.created_at"),
		read:      fill(read + d.current),
		forget:    fill("DELETE FROM {table} WHERE scope = $1 AND id = $2 AND expires_at <= {now}"),
		finish:    fill("UPDATE {table} SET outcome = $1 WHERE scope = $2 AND id = $3 AND attempt = $4"),
		extend:    fill("UPDATE {table} SET expires_at = expires_at + $1 WHERE scope = $2 AND id = $3"),
		status:    fill(read),
		erase:     fill("UPDATE {table} SET outcome = $1 WHERE scope = $2 AND outcome IS NOT NULL"),
		fill:      fill,
	}
	switch d.name {
	case Postgres:
		s.create = []string{fill(postgresTable), fill("CREATE INDEX IF NOT EXISTS {index} ON {table} (expires_at)")}
		s.purge = fill("DELETE FROM {table} WHERE ctid = ANY(ARRAY(" +
			"SELECT ctid FROM {table} WHERE expires_at <= {now} - $1 LIMIT {batch} FOR UPDATE SKIP LOCKED))")
	case MySQL:
		s.create = []string{fill(mysqlTable)}
		s.claim = fill(claim)
		s.lockTable = fill(lockTable + " ON DUPLICATE KEY UPDATE created_at = {now}")
	case SQLite:
		s.create = []string{fill(sqliteTable), fill("CREATE INDEX IF NOT EXISTS {schema.index} ON {bare} (expires_at)")}
		s.purge = fill("DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE expires_at <= {now} - $1 LIMIT {batch})")
	}
	return s, nil
}

// Keys are bytes, because a collation may ignore letter case and trailing spaces. Times are Unix milliseconds.
const (
	postgresTable = `CREATE TABLE IF NOT EXISTS {table} (
  scope      bytea    NOT NULL,
  id         bytea    NOT NULL,
  format     smallint NOT NULL,
  attempt    bytea    NOT NULL,
  input      bytea    NOT NULL,
  outcome    bytea,
  created_at bigint   NOT NULL,
  expires_at bigint   NOT NULL,
  PRIMARY KEY (scope, id)
)`
	mysqlTable = `CREATE TABLE IF NOT EXISTS {table} (
  scope      VARBINARY(1024) NOT NULL,
  id         VARBINARY(1024) NOT NULL,
  format     SMALLINT        NOT NULL,
  attempt    VARBINARY(64)   NOT NULL,
  input      VARBINARY(64)   NOT NULL,
  outcome    MEDIUMBLOB,
  created_at BIGINT          NOT NULL,
  expires_at BIGINT          NOT NULL,
  PRIMARY KEY (scope, id),
  INDEX {index} (expires_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC`
	sqliteTable = `CREATE TABLE IF NOT EXISTS {table} (
  scope      BLOB    NOT NULL,
  id         BLOB    NOT NULL,
  format     INTEGER NOT NULL,
  attempt    BLOB    NOT NULL,
  input      BLOB    NOT NULL,
  outcome    BLOB,
  created_at INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  PRIMARY KEY (scope, id)
)`
)

// Schema returns the SQL that creates the dedup table, for a migration tool.
func (db *DB) Schema() string {
	return strings.Join(db.records.create, ";\n") + ";\n"
}

// CreateTable creates the dedup table unless it exists. Every instance of a service may call it at start-up.
func (db *DB) CreateTable(ctx context.Context) error {
	err := db.atomically(ctx, noWaitLimit, func(ctx context.Context, tx *Tx) error {
		if db.dialect.name != Postgres {
			return tx.execAll(ctx, db.records.create...)
		}
		// CREATE INDEX would hold up every writer even when it has nothing to do.
		var exists bool
		index := db.dialect.quoteTable(db.cfg.Table + "_expiry")
		if err := tx.QueryRowContext(ctx, "SELECT to_regclass($1) IS NOT NULL", index).Scan(&exists); err != nil || exists {
			return err
		}
		// IF NOT EXISTS does not see a table that another instance is still creating.
		const takeTurns = "SELECT pg_advisory_xact_lock(8029464473093894756)" // any number that others do not use
		return tx.execAll(ctx, append([]string{takeTurns}, db.records.create...)...)
	})
	if err != nil {
		return fmt.Errorf("oncesql: create the dedup table: %w", err)
	}
	return nil
}
