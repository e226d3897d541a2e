package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/onceward/onceward"
)

func ExampleWithReconcile() {
	c, stop := connect(onceward.Config{SettleDelay: time.Millisecond})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "user-7", ID: "order-1"}

	lookUp := onceward.WithReconcile(func(_ context.Context, run onceward.UnknownRun) (Receipt, error) {
		fmt.Println("asking the processor about", run.Key.ID)
		return Receipt{Charge: "ch_1", Cents: 1999}, nil // or NotDone, if it has no such charge
	})

	fmt.Println(onceward.Do(ctx, c, key, chargeAndDrop, lookUp))
	time.Sleep(2 * time.Millisecond)
	fmt.Println(onceward.Do(ctx, c, key, chargeAndDrop, lookUp))
	// Output:
	// charging
	// { 0} EOF
	// asking the processor about order-1
	// {ch_1 1999} <nil>
}

func ExampleWithRerun() {
	c, stop := connect(onceward.Config{})
	defer stop()
	message := onceward.Key{Scope: "search-indexer", ID: "message-1"}

	for delivery := range 3 {
		_, err := onceward.Do(context.Background(), c, message, func(context.Context) (struct{}, error) {
			fmt.Println("indexing")
			if delivery == 0 {
				return struct{}{}, errors.New("the index is away")
			}
			return struct{}{}, nil
		}, onceward.WithRerun())
		fmt.Println(err)
	}
	// Output:
	// indexing
	// the index is away
	// indexing
	// <nil>
	// <nil>
}

func ExampleClient_Status() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "user-7", ID: "order-1"}

	before, _ := c.Status(ctx, key)
	_, _ = onceward.Do(ctx, c, key, charge)
	after, _ := c.Status(ctx, key)
	fmt.Println(before.State, after.State, string(after.Result), after.TTL)
	// Output:
	// charging
	// absent done {"Charge":"ch_1","Cents":1999} 24h0m0s
}

func ExampleClient_Resolve() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "user-7", ID: "order-1"}

	_, _ = onceward.Do(ctx, c, key, chargeAndDrop)
	_, err := onceward.Do(ctx, c, key, chargeAndDrop)
	fmt.Println(errors.Is(err, onceward.ErrUnknownOutcome))

	fmt.Println(c.Resolve(ctx, key, onceward.Happened(Receipt{Charge: "ch_1", Cents: 1999})))
	fmt.Println(onceward.Do(ctx, c, key, chargeAndDrop))
	// Output:
	// charging
	// true
	// <nil>
	// {ch_1 1999} <nil>
}

func ExampleClient_UnknownRuns() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx := context.Background()

	_, _ = onceward.Do(ctx, c, onceward.Key{Scope: "user-7", ID: "order-1"}, charge)
	_, _ = onceward.Do(ctx, c, onceward.Key{Scope: "user-8", ID: "order-2"}, chargeAndDrop)

	for run, err := range c.UnknownRuns(ctx, nil) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println("unknown:", run.Key)
	}
	// Output:
	// charging
	// charging
	// unknown: {user-8 order-2}
}
