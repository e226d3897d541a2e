// Package oncetest is for the tests of code that uses Onceward. It gives them a
// Client that needs no server, a clock that they move, faults that they cause,
// and a check that duplicates act once.
package oncetest

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/pipe"
)

// TB is the part of [testing.TB] that this package uses.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// An Env is a Redis inside the test's process, and a Client on it. Its clock
// stands still until [Env.Advance], so a slow machine expires nothing. It opens
// no socket, and so also works inside a testing/synctest bubble.
type Env struct {
	// Client is closed when the test ends.
	Client *onceward.Client

	t      TB
	config onceward.Config
	server *miniredis.Miniredis
	faults faults

	mu  sync.Mutex
	now time.Time
}

// New returns an Env whose Client has the default settings.
func New(t TB) *Env {
	t.Helper()
	return NewWith(t, onceward.Config{})
}

// NewWith is [New] with the service's own settings. Unless they have a Logger,
// nothing is logged.
func NewWith(t TB, config onceward.Config) *Env {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	e := &Env{t: t, config: config, server: miniredis.NewMiniRedis(), now: time.Now().Truncate(time.Millisecond)}
	e.server.SetTime(e.now)
	e.server.ClockTTL(true)
	t.Cleanup(e.server.Close)
	e.Client = e.NewClient()
	return e
}

// NewClient returns another Client on the same Redis, as a second instance of
// the service would have.
func (e *Env) NewClient() *onceward.Client {
	e.t.Helper()
	// The address is never dialled, but go-redis would look up a host name.
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: e.dial})
	e.t.Cleanup(func() { _ = rdb.Close() })

	c, err := onceward.New(rdb, e.config)
	if err != nil {
		e.t.Fatalf("oncetest: %v", err)
	}
	engine.Of(c).Abandon, engine.Of(c).Crashes = e.faults.abandon, e.faults.crashes
	e.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (e *Env) dial(context.Context, string, string) (net.Conn, error) {
	conn, err := e.server.Dial()
	if err != nil {
		return nil, err
	}
	e.server.Server().SetPreHook(e.faults.refuse) // the server exists from the first Dial on
	return pipe.Buffered(conn), nil
}

// Advance moves Redis's clock forward, and with it guards, results, tokens and
// windows. A run or a lock that is held meanwhile loses its lease if d is longer
// than that, as in a process that was paused.
func (e *Env) Advance(d time.Duration) {
	e.t.Helper()
	if d < 0 {
		e.t.Fatalf("oncetest: the clock cannot be advanced by %v", d)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.now = e.now.Add(d)
	e.server.SetTime(e.now)
}

// Now is the time on Redis's clock.
func (e *Env) Now() time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.now
}
