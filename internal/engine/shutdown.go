package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// closeGrace lets a program that ends right after a call still save its result.
const closeGrace = 250 * time.Millisecond

// A gate counts the work under way.
type gate struct {
	active  atomic.Int64
	closing atomic.Bool
	idle    chan struct{} // closed once closing and nothing is active
	once    sync.Once
}

func (g *gate) enter() (open bool) {
	g.active.Add(1)
	return !g.closing.Load()
}

func (g *gate) leave() {
	if g.active.Add(-1) == 0 && g.closing.Load() {
		g.once.Do(func() { close(g.idle) })
	}
}

func (g *gate) close() {
	g.enter()
	g.closing.Store(true)
	g.leave()
}

// Retain makes Shutdown wait for work that outlasts its call, until Release.
func (e *Engine) Retain() { e.gate.enter() }

// Release undoes Retain.
func (e *Engine) Release() { e.gate.leave() }

// Shutdown refuses new calls, waits for those under way and for background
// writes, and then closes. It closes even if ctx ends first.
func (e *Engine) Shutdown(ctx context.Context) error {
	defer e.Runner.Close()
	e.gate.close()
	select {
	case <-e.gate.idle:
		return e.Runner.Drain(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close refuses new calls, gives background writes a moment, and closes.
func (e *Engine) Close() {
	defer e.Runner.Close()
	e.gate.close()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = e.Runner.Drain(ctx) // what is given up is logged
}
