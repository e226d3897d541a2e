package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
)

// restartAfter leaves the other instance time to finish what a killed one began.
const restartAfter = 6 * time.Second

// A machine runs an instance, and starts another when that has been killed.
type machine struct {
	name string
	url  *url.URL
	rdb  *redis.Client
	bank *bank

	running atomic.Pointer[instance] // nil while it is dead
}

func (m *machine) start(ctx context.Context) error {
	// The defaults are 10 seconds each, which is long to watch.
	c, err := onceward.New(m.rdb, onceward.Config{Instance: m.name, Lease: 2 * time.Second, SettleDelay: 200 * time.Millisecond})
	if err != nil {
		return err
	}
	in, err := newInstance(m.name, c, m.bank)
	if err := errors.Join(err, c.Check(ctx)); err != nil {
		return errors.Join(err, c.Close())
	}
	in.die = func() {
		if m.running.CompareAndSwap(in, nil) {
			_ = c.Close() // Redis hears no more from it, as if its process were gone
			time.AfterFunc(restartAfter, func() { _ = m.start(ctx) })
		}
	}
	m.running.Store(in)
	go func() { _ = in.checkouts.Recover(ctx) }() // until the Client is closed
	return nil
}

func (m *machine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in := m.running.Load()
	if in != nil {
		w.Header().Set(instanceHeader, m.name)
		in.ServeHTTP(w, r)
	}
	if in == nil || m.running.Load() != in {
		panic(http.ErrAbortHandler)
	}
}

func (m *machine) stop(ctx context.Context) error {
	if in := m.running.Load(); in != nil {
		return in.once.Shutdown(ctx)
	}
	return nil
}
