package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/oncesql"
)

var (
	stock = oncesql.Table{Name: "stock", Key: []string{"sku"}, Version: "version", Fence: "fence"}
	sales = oncesql.Table{Name: "sales", Key: []string{"serial_no"}}
	lamp  = oncesql.Row{"sku": "lamp"}

	errSoldOut = errors.New("sold out")
)

type shop struct {
	pool  *sql.DB
	db    *oncesql.DB
	locks *lock.Locker

	browsing sync.WaitGroup
}

// buyUnprotected is the bug: the stock can change between the check and the write.
func (s *shop) buyUnprotected(ctx context.Context, buyer int) error {
	var units int
	err := s.pool.QueryRowContext(ctx, "SELECT units FROM stock WHERE sku = 'lamp'").Scan(&units)

	// The worst timing, made certain: everybody has looked before anybody buys.
	s.browsing.Done()
	s.browsing.Wait()
	if err != nil {
		return err
	}
	if units == 0 {
		return errSoldOut
	}
	// A transaction around the writes alone does not help.
	return s.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) error {
		if _, err := tx.ExecContext(ctx, "UPDATE stock SET units = ? WHERE sku = 'lamp'", units-1); err != nil {
			return err
		}
		return recordSale(ctx, tx, buyer)
	})
}

// buyBySerialNumber makes the sale itself unique: one lamp, one row.
func (s *shop) buyBySerialNumber(ctx context.Context, buyer int) error {
	bought, err := sales.InsertIfAbsent(ctx, s.db, oncesql.Row{"serial_no": "LAMP-0001", "buyer": buyer})
	if !bought {
		return cmp.Or(err, errSoldOut)
	}
	return nil
}

// buyOptimistically writes only if the row's version is still the one that it read.
func (s *shop) buyOptimistically(ctx context.Context, buyer int) error {
	into, change := sellOne(buyer)
	return stock.UpdateVersioned(ctx, s.db, lamp, into, change)
}

// buyPessimistically locks the row before it looks.
func (s *shop) buyPessimistically(ctx context.Context, buyer int) error {
	into, change := sellOne(buyer)
	return stock.UpdateLocked(ctx, s.db, lamp, time.Minute, into, change)
}

// buyUnderALock takes turns in Redis. The fence stops a buyer who lost the lock without noticing.
func (s *shop) buyUnderALock(ctx context.Context, buyer int) error {
	return s.locks.With(ctx, "stock:lamp", func(ctx context.Context, fence int64) error {
		into, change := sellOne(buyer)
		return stock.UpdateFenced(ctx, s.db, lamp, fence, into, change)
	})
}

// buyTwice is a client that retries. Without Do, the buyer who got the lamp would then be told that it is sold out.
func (s *shop) buyTwice(ctx context.Context, buyer int) error {
	order := func() (string, error) {
		key := onceward.Key{Scope: "buyer-" + strconv.Itoa(buyer), ID: "order-1"}
		return oncesql.Do(ctx, s.db, key, func(ctx context.Context, tx *oncesql.Tx) (string, error) {
			into, change := sellOne(buyer)
			return "receipt " + onceward.NewID(), stock.UpdateVersioned(ctx, tx, lamp, into, change)
		}, onceward.WithWait(time.Minute))
	}
	receipt, err := order()
	if again, _ := order(); again != receipt {
		return errors.New("the retry got another answer")
	}
	return err
}

// sellOne says what to read from the stock's row, and how to change it.
func sellOne(buyer int) (oncesql.Into, oncesql.Change) {
	var units int
	return oncesql.Into{"units": &units}, func(ctx context.Context, tx *oncesql.Tx) (oncesql.Row, error) {
		if units == 0 {
			return nil, errSoldOut
		}
		return oncesql.Row{"units": units - 1}, recordSale(ctx, tx, buyer)
	}
}

func recordSale(ctx context.Context, tx *oncesql.Tx, buyer int) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO sales (buyer) VALUES (?)", buyer)
	return err
}
