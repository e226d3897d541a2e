// Package sizing measures the memory figures in docs/operations.md:
//
//	go test ./internal/sizing -bench . -benchtime 100000x
package sizing

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

func TestMain(m *testing.M) { rig.Main(m) }

func newKey() onceward.Key { return onceward.Key{Scope: "acme-bank", ID: onceward.NewID()} }

func BenchmarkGuard(b *testing.B) {
	c, measure := start(b)
	measure(func(ctx context.Context) error {
		_, err := c.First(ctx, newKey(), time.Hour)
		return err
	})
}

func BenchmarkResult(b *testing.B) {
	for _, size := range []int{16, 200, 2000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			c, measure := start(b)
			result := strings.Repeat("x", size-len(`""`))
			measure(func(ctx context.Context) error {
				_, err := onceward.Do(ctx, c, newKey(), func(context.Context) (string, error) { return result, nil })
				return err
			})
		})
	}
}

func BenchmarkUnknownOutcome(b *testing.B) {
	c, measure := start(b)
	failed := errors.New("failed")
	measure(func(ctx context.Context) error {
		_, err := onceward.Do(ctx, c, newKey(), func(context.Context) (int, error) { return 0, failed })
		if errors.Is(err, failed) {
			return nil
		}
		return err
	})
}

// Each token has a subject of its own, and so pays for the subject's count too.
func BenchmarkToken(b *testing.B) {
	for name, spend := range map[string]bool{"unused": false, "consumed": true} {
		b.Run(name, func(b *testing.B) {
			c, measure := start(b)
			tokens, err := token.New(c, token.Config{})
			must.OK(b, err)
			measure(func(ctx context.Context) error {
				owner := token.Owner{Subject: onceward.NewID()}
				issued, err := tokens.Issue(ctx, owner)
				if err != nil || !spend {
					return err
				}
				return tokens.Consume(ctx, owner, issued)
			})
		})
	}
}

func BenchmarkFullWindow(b *testing.B) {
	for _, limit := range []int{1, 10} {
		b.Run(strconv.Itoa(limit), func(b *testing.B) {
			c, measure := start(b)
			w, err := window.New(c, window.Config{Name: "apply", Limit: limit, Per: time.Hour})
			must.OK(b, err)
			measure(func(ctx context.Context) (err error) {
				subject := onceward.NewID()
				for i := 0; i < limit && err == nil; i++ {
					_, err = w.Allow(ctx, subject)
				}
				return err
			})
		})
	}
}

// start returns a Client on an empty server, and a function that reports how much
// the server's memory grows with each call of store.
func start(b *testing.B) (_ *onceward.Client, measure func(store func(context.Context) error)) {
	b.Helper()
	d := rig.Start(b, rig.Single)
	c, err := onceward.New(d.Client(b), onceward.Config{Logger: slog.New(slog.DiscardHandler)})
	must.OK(b, err)
	b.Cleanup(func() { must.OK(b, c.Close()) })
	used := func() int {
		d.Servers[0].Do(b, "client", "kill", "type", "normal") // their buffers are no part of it
		bytes, err := strconv.Atoi(d.Servers[0].Info("used_memory"))
		must.OK(b, err)
		return bytes
	}
	return c, func(store func(context.Context) error) {
		must.OK(b, store(b.Context())) // loads the scripts
		before := used()
		b.SetParallelism(64)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				if err := store(b.Context()); err != nil {
					b.Error(err)
				}
			}
		})
		b.ReportMetric(float64(used()-before)/float64(b.N), "redis-bytes/op")
		b.ReportMetric(0, "ns/op")
	}
}
