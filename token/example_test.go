package token_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/token"
)

// newStore returns a Store on a Redis inside this process.
func newStore() (_ *token.Store, stop func()) {
	server, _ := miniredis.Run()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	c, _ := onceward.New(rdb, onceward.Config{})
	tokens, err := token.New(c, token.Config{})
	if err != nil {
		log.Panic(err)
	}
	return tokens, func() {
		_, _ = c.Close(), rdb.Close()
		server.Close()
	}
}

func Example() {
	tokens, stop := newStore()
	defer stop()
	ctx, owner := context.Background(), token.Owner{Subject: "user-7", Purpose: "checkout"}

	t, err := tokens.Issue(ctx, owner) // when the form is shown
	if err != nil {
		log.Panic(err)
	}

	somebodyElse := token.Owner{Subject: "user-8", Purpose: "checkout"}
	fmt.Println(errors.Is(tokens.Consume(ctx, somebodyElse, t), token.ErrInvalid))
	fmt.Println(tokens.Consume(ctx, owner, t))
	fmt.Println(errors.Is(tokens.Consume(ctx, owner, t), token.ErrUsed))
	// Output:
	// true
	// <nil>
	// true
}

func ExampleDo() {
	tokens, stop := newStore()
	defer stop()
	ctx, owner := context.Background(), token.Owner{Subject: "user-7", Purpose: "checkout"}
	t, _ := tokens.Issue(ctx, owner)

	// A mistake, then the corrected form with a double click.
	for _, quantity := range []int{0, 2, 2} {
		fmt.Println(token.Do(ctx, tokens, owner, t, func(context.Context) (orderNumber int, _ error) {
			if quantity < 1 {
				return 0, onceward.NotDone(errors.New("choose a quantity"))
			}
			fmt.Println("placing the order")
			return 1001, nil
		}, onceward.WithInput(quantity)))
	}
	// Output:
	// 0 choose a quantity
	// placing the order
	// 1001 <nil>
	// 1001 <nil>
}

func ExampleStore_Resolve() {
	tokens, stop := newStore()
	defer stop()
	ctx, owner := context.Background(), token.Owner{Subject: "user-7", Purpose: "checkout"}
	t, _ := tokens.Issue(ctx, owner)

	key, _ := owner.Key(t) // stored with the order, it tells later whether there is one
	_, _ = token.Do(ctx, tokens, owner, t, func(context.Context) (int, error) { return 0, io.EOF })

	for run, err := range tokens.UnknownRuns(ctx, nil) {
		fmt.Println(run.Key == key, err)
		fmt.Println(tokens.Resolve(ctx, run.Key, onceward.DidNotHappen()))
	}
	status, _ := tokens.Status(ctx, key)
	fmt.Println(status.State)
	// Output:
	// true <nil>
	// <nil>
	// issued
}
