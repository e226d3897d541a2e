package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// slowCommand is the least that SLOWLOG is asked to record.
const slowCommand = 100 * time.Microsecond

// A lab owns the servers and clients of one row. To the test rigs, which start
// the servers, it stands in for a test.
type lab struct {
	testing.TB // nil: the rigs use only the methods below

	cleanups []func()
	resets   []func() // each empties a store between rounds
	servers  []*rig.Server
}

// inLab runs work in a new lab, cleans up, and returns the failure that ended it, if any.
func inLab(work func(*lab)) (err error) {
	l := new(lab)
	defer func() {
		for _, cleanup := range slices.Backward(l.cleanups) {
			cleanup()
		}
		switch stopped := recover().(type) {
		case nil:
		case failure:
			err = stopped.cause
		default:
			panic(stopped)
		}
	}()
	work(l)
	return nil
}

// A failure is the panic that ends a row.
type failure struct{ cause error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (*lab) Failed() bool                      { return false } // a failed row needs no server log
func (*lab) Helper()                           {}
func (*lab) Context() context.Context          { return context.Background() }
func (*lab) Fatal(args ...any)                 { check(errors.New(fmt.Sprint(args...))) }
func (*lab) Fatalf(format string, args ...any) { check(fmt.Errorf(format, args...)) }
func (*lab) Skipf(format string, args ...any)  { check(fmt.Errorf(format, args...)) }
func (l *lab) Cleanup(cleanup func())          { l.cleanups = append(l.cleanups, cleanup) }

func (l *lab) reset() {
	for _, reset := range l.resets {
		reset()
	}
}

// A site is a running Redis, and the way that clients reach it.
type site struct {
	lab   *lab
	rig   *rig.Deployment
	delay time.Duration // added to each round trip of the clients made from now on
}

func (l *lab) redis(kind rig.Kind) *site {
	d := rig.Start(l, kind, rig.Args(
		"--slowlog-log-slower-than", strconv.FormatInt(slowCommand.Microseconds(), 10), "--slowlog-max-len", "100000"))
	l.servers = append(l.servers, d.Servers...)
	admin := d.Admin(l)
	l.resets = append(l.resets, func() {
		if cluster, ok := admin.(*redis.ClusterClient); ok {
			check(cluster.ForEachMaster(l.Context(), func(ctx context.Context, node *redis.Client) error { return node.FlushAll(ctx).Err() }))
			return
		}
		pipe := admin.Pipeline()
		pipe.FlushAll(l.Context())
		pipe.Do(l.Context(), "wait", len(d.Servers)-1, 0)
		must(pipe.Exec(l.Context()))
	})
	return &site{lab: l, rig: d}
}

// goRedis returns a new client with go-redis's defaults.
func (s *site) goRedis() redis.UniversalClient {
	return s.rig.Client(s.lab, func(options *redis.UniversalOptions) {
		options.Dialer = nil
		if s.delay > 0 {
			options.Dialer = func(ctx context.Context, _, addr string) (net.Conn, error) { return dialDelayed(ctx, addr, s.delay) }
		}
	})
}

// onceward returns a new Client with the zero Config, so every safety default is on.
func (s *site) onceward() *onceward.Client {
	c := must(onceward.New(s.goRedis(), onceward.Config{}))
	s.lab.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *site) rueidisOption() rueidis.ClientOption {
	option := rueidis.ClientOption{InitAddress: s.rig.Addrs}
	if s.delay > 0 {
		option.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return dialDelayed(ctx, addr, s.delay)
		}
	}
	return option
}

// info adds up fields of INFO over all the lab's servers.
func (l *lab) info(fields ...string) (sum float64) {
	for _, server := range l.servers {
		for _, field := range fields {
			sum += must(strconv.ParseFloat(server.Info(field), 64))
		}
	}
	return sum
}

// longestCommand empties each SLOWLOG, and returns the longest time in them.
func (l *lab) longestCommand() (longest time.Duration) {
	for _, server := range l.servers {
		for _, entry := range must(server.Client.SlowLogGet(l.Context(), -1).Result()) {
			if entry.Args[0] != "info" { // ours, mostly
				longest = max(longest, entry.Duration)
			}
		}
		server.Do(l, "slowlog", "reset")
	}
	return longest
}
