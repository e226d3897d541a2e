package window_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/window"
)

func Example() {
	server, _ := miniredis.Run()
	defer server.Close()
	c, _ := onceward.New(redis.NewClient(&redis.Options{Addr: server.Addr()}), onceward.Config{})
	defer c.Close()

	applications, err := window.New(c, window.Config{Name: "apply", Limit: 2, Per: time.Hour})
	if err != nil {
		log.Panic(err)
	}
	for range 3 {
		d, err := applications.Allow(context.Background(), "applicant-7")
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Hour), err)
	}
	// Output:
	// true 1 0s <nil>
	// true 0 0s <nil>
	// false 0 1h0m0s <nil>
}

func ExampleNewLocal() {
	clicks, err := window.NewLocal(window.Config{Limit: 1, Per: time.Minute, Debounce: true})
	if err != nil {
		log.Panic(err)
	}
	ctx := context.Background()

	first, _ := clicks.Allow(ctx, "user-7")
	second, _ := clicks.Allow(ctx, "user-7")
	_ = clicks.Reset(ctx, "user-7")
	third, _ := clicks.Allow(ctx, "user-7")
	fmt.Println(first.Allowed, second.Allowed, second.RetryAfter, third.Allowed)
	// Output: true false 1m0s true
}
