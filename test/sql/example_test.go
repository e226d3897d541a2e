package oncesql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncesql"
)

// openBank returns a database in memory in which Ada has 100.
func openBank(ctx context.Context) (*sql.DB, *oncesql.DB) {
	pool := must.Get(sql.Open("sqlite", ":memory:"))
	pool.SetMaxOpenConns(1) // each connection would have a database of its own
	db := must.Get(oncesql.New(pool, oncesql.Config{Dialect: oncesql.SQLite}))
	must.Get(pool.ExecContext(ctx, db.Schema()+`
		CREATE TABLE accounts (owner TEXT PRIMARY KEY, balance INTEGER, version INTEGER, fence INTEGER);
		CREATE TABLE greetings (owner TEXT);
		INSERT INTO accounts VALUES ('ada', 100, 1, 0)`))
	return pool, db
}

var accounts = oncesql.Table{Name: "accounts", Key: []string{"owner"}, Version: "version", Fence: "fence"}

func withdraw30(ctx context.Context, tx *oncesql.Tx) (balance int, err error) {
	const query = "UPDATE accounts SET balance = balance - 30 WHERE owner = 'ada' RETURNING balance"
	err = tx.QueryRowContext(ctx, query).Scan(&balance)
	return balance, err
}

func ExampleDo() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	key := onceward.Key{Scope: "ada", ID: "withdrawal-1"}
	fmt.Println(oncesql.Do(ctx, db, key, withdraw30))
	fmt.Println(oncesql.Do(ctx, db, key, withdraw30))
	fmt.Println(must.Get(db.Status(ctx, key)).State)
	// Output:
	// 70 <nil>
	// 70 <nil>
	// done
}

func ExampleDoCached() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()
	server := must.Get(miniredis.Run())
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	c := must.Get(onceward.New(rdb, onceward.Config{}))
	defer c.Close()

	key := onceward.Key{Scope: "ada", ID: "withdrawal-1"}
	fmt.Println(oncesql.DoCached(ctx, c, db, key, withdraw30))
	server.FlushAll()
	fmt.Println(oncesql.DoCached(ctx, c, db, key, withdraw30))
	// Output:
	// 70 <nil>
	// 70 <nil>
}

func ExampleDB_In() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	key := onceward.Key{Scope: "ada", ID: "withdrawal-1"}
	tx := must.Get(pool.BeginTx(ctx, nil))
	fmt.Println(oncesql.Do(ctx, db.In(tx), key, withdraw30))
	fmt.Println(tx.Rollback(), must.Get(db.Status(ctx, key)).State)
	// Output:
	// 70 <nil>
	// <nil> absent
}

func ExampleDB_Purge() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	key := onceward.Key{Scope: "ada", ID: "withdrawal-1"}
	must.Get(oncesql.Do(ctx, db, key, withdraw30, onceward.WithRetention(time.Millisecond)))
	for must.Get(db.Status(ctx, key)).State == onceward.Done {
		time.Sleep(time.Millisecond)
	}
	fmt.Println(db.Purge(ctx))
	// Output: 1 <nil>
}

func ExampleIsDuplicate() {
	ctx := context.Background()
	pool, _ := openBank(ctx)
	defer pool.Close()

	_, err := pool.ExecContext(ctx, "INSERT INTO accounts (owner) VALUES ('ada')")
	fmt.Println(oncesql.IsDuplicate(err))
	// Output: true
}

func ExampleTable_InsertIfAbsent() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	fmt.Println(accounts.InsertIfAbsent(ctx, db, oncesql.Row{"owner": "ada", "balance": 0}))
	fmt.Println(accounts.InsertIfAbsent(ctx, db, oncesql.Row{"owner": "bob", "balance": 0}))
	// Output:
	// false <nil>
	// true <nil>
}

func ExampleTable_InsertAllIfAbsent() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	fmt.Println(accounts.InsertAllIfAbsent(ctx, db, []oncesql.Row{{"owner": "ada"}, {"owner": "bob"}, {"owner": "bob"}}))
	// Output: 1 <nil>
}

func ExampleTable_InsertIfAbsentLocked() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	greetings, row := oncesql.Table{Name: "greetings", Key: []string{"owner"}}, oncesql.Row{"owner": "ada"}
	_, err := greetings.InsertIfAbsent(ctx, db, row)
	fmt.Println(errors.Is(err, oncesql.ErrNoUniqueIndex))
	fmt.Println(greetings.InsertIfAbsentLocked(ctx, db, row))
	fmt.Println(greetings.InsertIfAbsentLocked(ctx, db, row))
	// Output:
	// true
	// true <nil>
	// false <nil>
}

func ExampleTable_Upsert() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	inserted, err := accounts.Upsert(ctx, db, oncesql.Row{"owner": "ada", "balance": 5})
	fmt.Println(inserted, err)
	// Output: false <nil>
}

func ExampleTable_UpdateVersioned() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	var balance int
	double := func(context.Context, *oncesql.Tx) (oncesql.Row, error) {
		return oncesql.Row{"balance": 2 * balance}, nil
	}
	for _, owner := range []string{"ada", "bob"} {
		fmt.Println(accounts.UpdateVersioned(ctx, db, oncesql.Row{"owner": owner}, oncesql.Into{"balance": &balance}, double))
	}
	// Output:
	// <nil>
	// oncesql: no such row
}

func ExampleTable_UpdateIfVersion() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	// Two people had the form open at version 1.
	for _, balance := range []int{200, 300} {
		fmt.Println(accounts.UpdateIfVersion(ctx, db, oncesql.Row{"owner": "ada"}, 1, oncesql.Row{"balance": balance}))
	}
	// Output:
	// <nil>
	// oncesql: conflict with another writer
}

func ExampleTable_UpdateLocked() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	var balance int
	err := accounts.UpdateLocked(ctx, db, oncesql.Row{"owner": "ada"}, time.Second, oncesql.Into{"balance": &balance},
		func(context.Context, *oncesql.Tx) (oncesql.Row, error) {
			return oncesql.Row{"balance": balance - 30}, nil
		})
	fmt.Println("it was", balance, err)
	// Output: it was 100 <nil>
}

func ExampleTable_UpdateFenced() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()

	empty := func(context.Context, *oncesql.Tx) (oncesql.Row, error) { return oncesql.Row{"balance": 0}, nil }
	// The holder with fence 41 was paused, and wakes up after the next one has written.
	for _, fence := range []int64{42, 41} {
		err := accounts.UpdateFenced(ctx, db, oncesql.Row{"owner": "ada"}, fence, nil, empty)
		fmt.Println(fence, "stale:", errors.Is(err, oncesql.ErrStaleFence))
	}
	// Output:
	// 42 stale: false
	// 41 stale: true
}
