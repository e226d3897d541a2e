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

func ExampleConfig_debounce() {
	server, _ := miniredis.Run()
	defer server.Close()
	c, _ := onceward.New(redis.NewClient(&redis.Options{Addr: server.Addr()}), onceward.Config{})
	defer c.Close()

	alerts, err := window.New(c, window.Config{Name: "alert", Limit: 1, Per: time.Hour, Debounce: true})
	if err != nil {
		log.Panic(err)
	}
	start := time.Now()
	for _, after := range []time.Duration{0, 40 * time.Minute, 80 * time.Minute, 150 * time.Minute} {
		server.SetTime(start.Add(after))
		d, err := alerts.Allow(context.Background(), "disk-full")
		fmt.Println(after, d.Allowed, err)
	}
	// Output:
	// 0s true <nil>
	// 40m0s false <nil>
	// 1h20m0s false <nil>
	// 2h30m0s true <nil>
}

func ExampleWindow_Reset() {
	signIns, err := window.NewLocal(window.Config{Limit: 3, Per: time.Hour})
	if err != nil {
		log.Panic(err)
	}
	ctx := context.Background()

	for _, password := range []string{"wrong", "right", "wrong"} {
		d, _ := signIns.Allow(ctx, "ann")
		fmt.Println(password, d.Remaining)
		if d.Allowed && password == "right" {
			_ = signIns.Reset(ctx, "ann")
		}
	}
	// Output:
	// wrong 2
	// right 1
	// wrong 2
}
