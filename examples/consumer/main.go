// Consumer shows workers on a Redis Streams group that pay each payment once,
// although every payment is published twice and the bank misbehaves.
//
// It uses an embedded Redis unless REDIS_URL is set. worker.go is the part to copy.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/examples/internal/demo"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Getenv("REDIS_URL"), os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "consumer:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, redisURL string, out io.Writer) error {
	store, err := demo.Open(ctx, redisURL)
	if err != nil {
		return err
	}
	defer store.Close()
	rdb := store.NewClient()
	defer rdb.Close()

	q := queue{rdb: rdb, name: "consumer-demo-" + onceward.NewID()}
	bank := ledger{q}
	defer rdb.Del(context.WithoutCancel(ctx), q.stream(), q.parked(), bank.payments(), bank.attempts())
	want, err := publishSamples(ctx, q)
	if err != nil {
		return err
	}

	// Short times keep the demonstration short; a service keeps the defaults.
	once, err := onceward.New(rdb, onceward.Config{SettleDelay: 100 * time.Millisecond, Retention: time.Hour})
	if err != nil {
		return err
	}
	defer once.Close()

	working, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	for i := range 3 {
		w := worker{
			name: "worker-" + strconv.Itoa(i+1), queue: q, once: once, bank: bank, log: slog.Default(),
			redeliverAfter: 200 * time.Millisecond, maxFailures: 5,
		}
		workers.Go(func() { w.run(working) })
	}
	got, err := awaitSettled(ctx, bank)
	stop()
	workers.Wait()
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "paid %d of %d payable, %d of them twice; parked %d entries\n", got.paid, want.paid, got.paidTwice, got.parked)
	if got != want {
		return errors.New("a count is wrong")
	}
	return nil
}

// publishSamples publishes each payment twice, and returns what should come of them.
func publishSamples(ctx context.Context, q queue) (want tally, err error) {
	err = q.create(ctx)
	for _, kind := range []struct {
		name    string
		count   int
		payable bool
	}{
		{"plain", 70, true}, {"busy", 10, true}, {"cutbefore", 10, true}, {"cutafter", 10, true},
		{"declined", 2, false}, {"poison", 1, false},
	} {
		for i := 0; i < kind.count && err == nil; i++ {
			p := payment{ID: kind.name + "-" + strconv.Itoa(i), Cents: 4200}
			err = errors.Join(q.publish(ctx, p), q.publish(ctx, p))
			if kind.payable {
				want.paid++
			} else {
				want.parked += 2
			}
		}
	}
	return want, err
}

func awaitSettled(ctx context.Context, bank ledger) (tally, error) {
	for {
		if t, err := bank.tally(ctx); err != nil || t.mayHaveLanded == 0 {
			return t, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
