// Inventory sends 100 buyers after the last lamp in stock: first unprotected, then with each remedy of oncesql.
//
// It needs no server. SQLite, and the Redis for the lock, run inside the process.
//
//	go run ./examples/inventory
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/oncesql"
)

const buyers = 100

const restock = `
CREATE TABLE IF NOT EXISTS stock (sku TEXT PRIMARY KEY, units INTEGER NOT NULL, version INTEGER, fence INTEGER);
CREATE TABLE IF NOT EXISTS sales (buyer INTEGER NOT NULL, serial_no TEXT UNIQUE);
DELETE FROM sales;
DELETE FROM stock;
INSERT INTO stock (sku, units) VALUES ('lamp', 1);`

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "inventory")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	const settings = "?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)"
	pool, err := sql.Open("sqlite", "file:"+filepath.Join(dir, "shop.db")+settings)
	if err != nil {
		return err
	}
	defer pool.Close()

	server, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	c, err := onceward.New(rdb, onceward.Config{})
	if err != nil {
		return err
	}
	defer c.Close()

	s := &shop{pool: pool}
	if s.locks, err = lock.New(c, lock.Config{}); err != nil {
		return err
	}
	if s.db, err = oncesql.New(pool, oncesql.Config{Dialect: oncesql.SQLite}); err != nil {
		return err
	}
	if err := s.db.CreateTable(ctx); err != nil {
		return err
	}
	return s.compare(ctx)
}

func (s *shop) compare(ctx context.Context) error {
	fmt.Printf("%d buyers, 1 lamp\n", buyers)
	s.browsing.Add(buyers)
	for _, way := range []struct {
		name string
		buy  func(ctx context.Context, buyer int) error
	}{
		{"check, then write", s.buyUnprotected},
		{"InsertIfAbsent", s.buyBySerialNumber},
		{"UpdateVersioned", s.buyOptimistically},
		{"UpdateLocked", s.buyPessimistically},
		{"UpdateFenced", s.buyUnderALock},
		{"Do, each order sent twice", s.buyTwice},
	} {
		sold, err := s.rush(ctx, way.buy)
		if err != nil {
			return fmt.Errorf("%s: %w", way.name, err)
		}
		fmt.Printf("%-26s %3d sold\n", way.name, sold)
	}
	return nil
}

// rush puts one lamp on the shelf, lets everybody in at once, and counts the sales.
func (s *shop) rush(ctx context.Context, buy func(context.Context, int) error) (sold int, err error) {
	if _, err := s.pool.ExecContext(ctx, restock); err != nil {
		return 0, err
	}
	var crowd errgroup.Group
	for buyer := range buyers {
		crowd.Go(func() error {
			if err := buy(ctx, buyer); !errors.Is(err, errSoldOut) {
				return err
			}
			return nil
		})
	}
	if err := crowd.Wait(); err != nil {
		return 0, err
	}
	err = s.pool.QueryRowContext(ctx, "SELECT COUNT(*) FROM sales").Scan(&sold)
	return sold, err
}
