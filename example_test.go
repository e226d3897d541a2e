package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/url"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
)

type Receipt struct {
	Charge string
	Cents  int
}

func charge(context.Context) (Receipt, error) {
	fmt.Println("charging")
	return Receipt{Charge: "ch_1", Cents: 1999}, nil
}

// chargeAndDrop is a processor that takes the money, then drops the connection.
func chargeAndDrop(context.Context) (Receipt, error) {
	fmt.Println("charging")
	return Receipt{}, io.EOF
}

// connect returns a Client on a Redis inside this process.
func connect(config onceward.Config) (_ *onceward.Client, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Panic(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	c, err := onceward.New(rdb, config)
	if err != nil {
		log.Panic(err)
	}
	return c, func() {
		_, _ = c.Close(), rdb.Close()
		server.Close()
	}
}

func Example() {
	server, _ := miniredis.Run() // in place of your Redis
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	ctx := context.Background()
	c, err := onceward.New(rdb, onceward.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	if err := c.Check(ctx); err != nil {
		log.Panic(err)
	}

	key := onceward.Key{Scope: "user-7", ID: onceward.NewID()}
	for range 2 {
		fmt.Println(onceward.Do(ctx, c, key, charge))
	}
	// Output:
	// charging
	// {ch_1 1999} <nil>
	// {ch_1 1999} <nil>
}

func ExampleClient_First() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "acme-bank", ID: "serial-1"}

	fmt.Println(c.First(ctx, key, 24*time.Hour))
	fmt.Println(c.First(ctx, key, 24*time.Hour))
	fmt.Println(c.Forget(ctx, key))
	fmt.Println(c.First(ctx, key, 24*time.Hour))
	// Output:
	// true <nil>
	// false <nil>
	// <nil>
	// true <nil>
}

func ExampleClient_FirstEach() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx := context.Background()

	fmt.Println(c.FirstEach(ctx, []onceward.Key{{ID: "a"}, {ID: "b"}, {ID: "a"}}, time.Hour))
	fmt.Println(c.FirstEach(ctx, []onceward.Key{{ID: "b"}, {ID: "c"}}, time.Hour))
	// Output:
	// [true true false] <nil>
	// [false true] <nil>
}

func ExampleDo() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "user-7", ID: "order-1"}

	for range 2 {
		var replayed bool
		receipt, err := onceward.Do(ctx, c, key, charge, onceward.WithRetention(72*time.Hour), onceward.WithReplayFlag(&replayed))
		fmt.Println(receipt, err, replayed)
	}
	// Output:
	// charging
	// {ch_1 1999} <nil> false
	// {ch_1 1999} <nil> true
}

func ExampleWithInput() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "user-7", ID: "order-1"}

	for _, cents := range []int{1999, 1999, 2999} {
		_, err := onceward.Do(ctx, c, key, charge, onceward.WithInput("EUR", cents))
		fmt.Println(cents, errors.Is(err, onceward.ErrMismatch))
	}
	// Output:
	// charging
	// 1999 false
	// 1999 false
	// 2999 true
}

func ExampleNotDone() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "user-7", ID: "order-1"}

	for _, card := range []string{"", "card-1"} {
		fmt.Println(onceward.Do(ctx, c, key, func(ctx context.Context) (Receipt, error) {
			if card == "" {
				return Receipt{}, onceward.NotDone(errors.New("no card"))
			}
			return charge(ctx)
		}))
	}
	// Output:
	// { 0} no card
	// charging
	// {ch_1 1999} <nil>
}

func ExampleFinal() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, key := context.Background(), onceward.Key{Scope: "user-7", ID: "order-1"}

	for range 2 {
		_, err := onceward.Do(ctx, c, key, func(context.Context) (Receipt, error) {
			fmt.Println("asking the bank")
			return Receipt{}, onceward.Final("declined", errors.New("the card has expired"))
		})
		if final, ok := errors.AsType[*onceward.FinalError](err); ok {
			fmt.Println(final.Code, "-", final.Message)
		}
	}
	// Output:
	// asking the bank
	// declined - the card has expired
	// declined - the card has expired
}

func ExampleWithWait() {
	c, stop := connect(onceward.Config{})
	defer stop()
	job := onceward.Key{Scope: "nightly-report", ID: "2027-01-02"}

	_, _ = onceward.Do(context.Background(), c, job, func(context.Context) (struct{}, error) {
		// Meanwhile, on another instance:
		_, err := onceward.Do(context.Background(), c, job, func(context.Context) (struct{}, error) {
			panic("it runs on one instance only")
		}, onceward.WithWait(0))
		fmt.Println(errors.Is(err, onceward.ErrInProgress))
		return struct{}{}, nil
	})
	// Output: true
}

func ExampleWithLongestRun() {
	c, stop := connect(onceward.Config{})
	defer stop()

	_, err := onceward.Do(context.Background(), c, onceward.Key{ID: "export-1"}, func(ctx context.Context) (int, error) {
		<-ctx.Done()
		return 0, context.Cause(ctx)
	}, onceward.WithLongestRun(10*time.Millisecond))
	fmt.Println(errors.Is(err, onceward.ErrRunTooLong))
	// Output: true
}

// urlCodec stores a *url.URL, which JSON would not bring back whole.
type urlCodec struct{}

func (urlCodec) Marshal(u *url.URL) ([]byte, error)      { return u.MarshalBinary() }
func (urlCodec) Unmarshal(data []byte) (*url.URL, error) { return url.Parse(string(data)) }

func ExampleWithCodec() {
	c, stop := connect(onceward.Config{})
	defer stop()

	for range 2 {
		fmt.Println(onceward.Do(context.Background(), c, onceward.Key{ID: "upload-1"}, func(context.Context) (*url.URL, error) {
			fmt.Println("uploading")
			return url.Parse("/files/1")
		}, onceward.WithCodec(urlCodec{})))
	}
	// Output:
	// uploading
	// /files/1 <nil>
	// /files/1 <nil>
}

func ExampleClient_Shutdown() {
	c, stop := connect(onceward.Config{})
	defer stop()
	ctx, started := context.Background(), make(chan struct{})

	go func() {
		_, _ = onceward.Do(ctx, c, onceward.Key{ID: "order-1"}, func(ctx context.Context) (Receipt, error) {
			close(started)
			time.Sleep(10 * time.Millisecond)
			return charge(ctx)
		})
	}()
	<-started

	fmt.Println(c.Shutdown(ctx))
	_, err := onceward.Do(ctx, c, onceward.Key{ID: "order-2"}, charge)
	fmt.Println(errors.Is(err, onceward.ErrClosed))
	// Output:
	// charging
	// <nil>
	// true
}
