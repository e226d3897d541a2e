package oncesql

import (
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/errs"
)

// Dialect is a family of SQL databases.
type Dialect string

// The dialects that oncesql speaks.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql" // MariaDB too
	SQLite   Dialect = "sqlite"
)

// dialect holds the words that differ between databases.
type dialect struct {
	name       Dialect
	quoteMark  string
	now        string // the database's clock, in Unix milliseconds
	forUpdate  string
	current    string // makes a SELECT see a row that a write has just met, whatever the transaction's snapshot
	noTable    string // the FROM of a SELECT that reads no table
	purgeLevel sql.IsolationLevel
}

var dialects = map[Dialect]*dialect{
	Postgres: {
		name: Postgres, quoteMark: `"`, forUpdate: " FOR UPDATE", purgeLevel: sql.LevelReadCommitted,
		now: "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
	},
	MySQL: {
		name: MySQL, quoteMark: "`", forUpdate: " FOR UPDATE", current: " LOCK IN SHARE MODE", noTable: " FROM DUAL",
		purgeLevel: sql.LevelReadCommitted,
		// UNIX_TIMESTAMP(NOW(3)) goes through the session's time zone, and is wrong for an hour each autumn.
		now: "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)",
	},
	SQLite: {
		// SQLite reads a misspelt name in double quotes as a string; in backquotes it is an error.
		name: SQLite, quoteMark: "`",
		now: "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
	},
}

func (d *dialect) quote(name string) string {
	return d.quoteMark + strings.ReplaceAll(name, d.quoteMark, d.quoteMark+d.quoteMark) + d.quoteMark
}

func (d *dialect) quoteAll(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = d.quote(name)
	}
	return strings.Join(quoted, separator)
}

func (d *dialect) quoteTable(name string) string {
	return d.quoteAll(strings.Split(name, "."), ".")
}

// param is the placeholder of a statement's nth parameter, counted from 1.
func (d *dialect) param(n int) string {
	if d.name == Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}

// params collects a statement's values, in the order in which their placeholders appear.
type params struct {
	dialect *dialect
	values  []any
}

func (p *params) add(value any) string {
	p.values = append(p.values, value)
	return p.dialect.param(len(p.values))
}

func (p *params) list(columns []string, row Row) string {
	placeholders := make([]string, len(columns))
	for i, column := range columns {
		placeholders[i] = p.add(row[column])
	}
	return strings.Join(placeholders, ", ")
}

// checkNames refuses what quoting cannot make safe.
func checkNames(names ...string) error {
	if i := slices.IndexFunc(names, func(name string) bool { return name == "" || strings.Contains(name, "\x00") }); i >= 0 {
		return errs.Invalid("%q cannot name a table or a column", names[i])
	}
	return nil
}

// bareName is a table's name without its schema.
func bareName(table string) string {
	return table[strings.LastIndex(table, ".")+1:]
}
