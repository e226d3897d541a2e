package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/lock"
)

// connect returns a Client on a Redis of its own.
func connect() (c *onceward.Client, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Panic(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	if c, err = onceward.New(rdb, onceward.Config{}); err != nil {
		log.Panic(err)
	}
	return c, func() { _, _ = c.Close(), rdb.Close(); server.Close() }
}

func Example() {
	c, stop := connect()
	defer stop()
	locks, _ := lock.New(c, lock.Config{})

	err := locks.With(context.Background(), "account:7", func(ctx context.Context, fence int64) error {
		// ctx ends if the lock is lost. The fence goes with every write.
		_, err := locks.TryLock(ctx, "account:7")
		fmt.Println(errors.Is(err, lock.ErrHeld), fence > 0)
		return nil
	})
	fmt.Println(err)
	// Output:
	// true true
	// <nil>
}

func ExampleLocker_LockAll() {
	c, stop := connect()
	defer stop()
	locks, _ := lock.New(c, lock.Config{})
	ctx := context.Background()

	held, err := locks.LockAll(ctx, "account:9", "account:7")
	if err != nil {
		log.Panic(err)
	}
	status, _ := locks.Status(ctx, "account:7")
	fmt.Println(status.Holder == held.ID(), status.Waiting)
	fmt.Println(held.Unlock(ctx))
	// Output:
	// true 0
	// <nil>
}

func ExampleNewQuorum() {
	var clients []*onceward.Client
	for range 3 {
		c, stop := connect()
		defer stop()
		clients = append(clients, c)
	}
	locks, _ := lock.NewQuorum(clients, lock.Config{})

	fmt.Println(locks.With(context.Background(), "nightly-report", func(context.Context, int64) error { return nil }))
	// Output: <nil>
}
