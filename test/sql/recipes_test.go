package oncesql_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// wantInManual checks that the manual shows a function as it is in the given file.
func wantInManual(t *testing.T, file, function string) {
	t.Helper()
	source := regexp.MustCompile(`(?s)\nfunc ` + function + `\(.*?\n}\n`).FindString(readFile(t, file))
	if source == "" || !strings.Contains(readFile(t, "../../docs/sql.md"), source) {
		t.Fatalf("the manual's %s differs from the one that is tested", function)
	}
}

// recipe runs the manual's SQL for this database that creates the given table.
func (f *fixture) recipe(table string) {
	f.Helper()
	blocks := regexp.MustCompile("(?s)```sql\n-- (.*?)\n(.*?)```").FindAllStringSubmatch(readFile(f.T, "../../docs/sql.md"), -1)
	for _, block := range blocks {
		if strings.Contains(strings.ToLower(block[1]), string(f.cfg.Dialect)) && strings.Contains(block[2], "CREATE TABLE "+table) {
			f.execScript(block[2])
			return
		}
	}
	f.Fatalf("the manual has no recipe for %s", table)
}

var mariaDBAndSQLite = []sqlrig.Kind{sqlrig.MariaDB, sqlrig.SQLite}

func TestUniqueIndexSurvivesSoftDeletes(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.recipe("members")
		for range 3 {
			joined := f.race(func(ctx context.Context, _ int) (bool, error) {
				err := f.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) error {
					_, err := tx.ExecContext(ctx, "INSERT INTO members (email) VALUES ('ada@example.com')")
					return err
				})
				if oncesql.IsDuplicate(err) {
					return false, nil
				}
				return true, err
			})
			equal(f, "joined", joined, 1)
			f.want("SELECT COUNT(*) FROM members WHERE deleted_at IS NULL", "1")
			f.exec("UPDATE members SET deleted_at = '2026-01-01 00:00:00' WHERE deleted_at IS NULL")
		}
		f.want("SELECT COUNT(*) FROM members", "3")
	})
}

func upvote(ctx context.Context, db *oncesql.DB, post, user int64) error {
	posts := oncesql.Table{Name: "posts", Key: []string{"id"}}
	votes := oncesql.Table{Name: "votes", Key: []string{"post_id", "user_id"}}
	var count int64
	return posts.UpdateLocked(ctx, db, oncesql.Row{"id": post}, time.Minute, oncesql.Into{"votes": &count},
		func(ctx context.Context, tx *oncesql.Tx) (oncesql.Row, error) {
			isNew, err := votes.InsertIfAbsent(ctx, tx, oncesql.Row{"post_id": post, "user_id": user})
			if !isNew {
				return nil, err
			}
			return oncesql.Row{"votes": count + 1}, nil
		})
}

func TestUpvoteCountsEachUserOnce(t *testing.T) {
	wantInManual(t, "recipes_test.go", "upvote")
	everywhere(t, func(f *fixture) {
		f.recipe("votes")
		f.exec("INSERT INTO posts VALUES (1, 0)")
		f.race(func(ctx context.Context, i int) (bool, error) { return false, upvote(ctx, f.db, 1, int64(i%4)) })
		f.want("SELECT votes FROM posts", "4")
		f.want("SELECT COUNT(*) FROM votes", "4")
	})
}

func TestReplaceIntoLosesRows(t *testing.T) {
	on(t, mariaDBAndSQLite, bothLevels[:1], func(f *fixture) {
		f.recipe("customers")
		f.want("SELECT COUNT(*) FROM customers", "1")
		f.want("SELECT credit FROM customers", "0")

		f.exec("INSERT INTO customers VALUES (2, 'ada@example.com', 500)")
		customers := oncesql.Table{Name: "customers", Key: []string{"id"}}
		_, err := customers.Upsert(f.Context(), f.db, oncesql.Row{"id": 2, "email": "bob@example.com"})
		equal(f, "IsDuplicate", oncesql.IsDuplicate(err), true)
		f.want("SELECT email FROM customers WHERE credit = 500", "ada@example.com")
	})
}

func TestInsertIgnoreHidesErrors(t *testing.T) {
	on(t, mariaDBAndSQLite, bothLevels[:1], func(f *fixture) {
		f.recipe("payments")
		stored := map[sqlrig.Kind]string{sqlrig.MariaDB: "1", sqlrig.SQLite: "0"}[f.database.Kind]
		f.want("SELECT COUNT(*) FROM payments", stored)
		f.want("SELECT COUNT(*) FROM payments WHERE cents = 0", stored)

		payments := oncesql.Table{Name: "payments", Key: []string{"id"}}
		_, err := payments.InsertIfAbsent(f.Context(), f.db, oncesql.Row{"id": 2, "cents": nil})
		equal(f, "failed", err != nil, true)
	})
}
