package oncesql_test

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"testing"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
	"github.com/onceward/onceward/oncetest"
)

// gormIn, withSqlc and saveThenPublish are the manual's, and a test keeps them the same.

func gormIn(ctx context.Context, g *gorm.DB, tx *oncesql.Tx) *gorm.DB {
	session := g.Session(&gorm.Session{Context: ctx, NewDB: true, SkipDefaultTransaction: true})
	session.Statement.ConnPool = tx // also with PrepareStmt, whose statements belong to the pool
	return session
}

func withSqlc(ctx context.Context, db *oncesql.DB, key onceward.Key) (int64, error) {
	return oncesql.Do(ctx, db, key, func(ctx context.Context, tx *oncesql.Tx) (int64, error) {
		return New(tx).CreateOrder(ctx) // a Tx is the DBTX that sqlc generates
	})
}

func saveThenPublish(db *oncesql.DB, publish func(ctx context.Context, id string, order int64) error) func(context.Context, string) (int64, error) {
	return func(ctx context.Context, _ string) (int64, error) {
		order, err := flow.Step(ctx, "save", func(ctx context.Context) (int64, error) {
			return withSqlc(ctx, db, onceward.Key{ID: flow.StepID(ctx)})
		}, onceward.WithRerun())
		if err != nil {
			return 0, err
		}
		return flow.Step(ctx, "publish", func(ctx context.Context) (int64, error) {
			return order, publish(ctx, flow.StepID(ctx), order) // consumers drop repeats by this ID
		}, onceward.WithRerun())
	}
}

// DBTX, New and Queries have the shape of what sqlc generates for database/sql.
type DBTX interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

type Queries struct{ db DBTX }

func New(db DBTX) *Queries { return &Queries{db} }

func (q *Queries) CreateOrder(ctx context.Context) (id int64, err error) {
	err = q.db.QueryRowContext(ctx, "INSERT INTO purchases DEFAULT VALUES RETURNING id").Scan(&id)
	return id, err
}

type Purchase struct{ ID int64 }

func TestRecipesForOtherLibraries(t *testing.T) {
	for _, recipe := range []string{"gormIn", "withSqlc", "saveThenPublish"} {
		wantInManual(t, "stacks_test.go", recipe)
	}
	on(t, []sqlrig.Kind{sqlrig.Postgres}, bothLevels[:1], func(f *fixture) {
		f.exec("CREATE TABLE purchases (id bigserial PRIMARY KEY)")
		for id, prepares := range map[string]bool{"plain": false, "prepared": true} {
			g := must.Get(gorm.Open(postgres.New(postgres.Config{Conn: f.pool}), &gorm.Config{PrepareStmt: prepares}))
			for _, end := range []error{io.EOF, nil, nil} {
				_, err := oncesql.Do(f.Context(), f.db, onceward.Key{ID: id}, func(ctx context.Context, tx *oncesql.Tx) (p Purchase, _ error) {
					err := gormIn(ctx, g, tx).Create(&p).Error
					return p, errors.Join(err, end)
				})
				f.is(err, end)
			}
			f.ok(g.Exec("SELECT 1").Error) // g is still on the pool
		}
		f.want("SELECT count(*) FROM purchases", "2")

		env, published := oncetest.New(f), 0
		orders := must.Get(flow.New(env.Client, flow.Config{Name: "order"}, saveThenPublish(f.db, func(context.Context, string, int64) error {
			published++
			return nil
		})))
		env.CrashFlow(oncetest.In, "save", func() { _, _ = orders.Run(f.Context(), onceward.Key{ID: "a"}, "") })
		if must.Get(orders.Run(f.Context(), onceward.Key{ID: "a"}, "")); published != 1 {
			f.Fatalf("published %d times", published)
		}
		f.want("SELECT count(*) FROM purchases", "3")
	})
}
