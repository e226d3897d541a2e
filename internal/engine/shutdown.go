package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/lease"
)

// closeGrace lets a program that ends right after a call still save its result.
const closeGrace = 250 * time.Millisecond

// A gate counts the work under way.
type gate struct {
	active  atomic.Int64
	closing atomic.Bool
	closed  context.Context // ends when closing is set
	idle    context.Context // ends once closing is set and nothing is active

	setClosed, setIdle context.CancelFunc
}

func newGate() *gate {
	g := new(gate)
	g.closed, g.setClosed = context.WithCancel(context.Background())
	g.idle, g.setIdle = context.WithCancel(context.Background())
	return g
}

func (g *gate) enter() (open bool) {
	g.active.Add(1)
	return !g.closing.Load()
}

func (g *gate) leave() {
	if g.active.Add(-1) == 0 && g.closing.Load() {
		g.setIdle()
	}
}

func (g *gate) close() {
	g.enter()
	g.closing.Store(true)
	g.setClosed()
	g.leave()
}

// Retain makes Shutdown wait for work that outlasts its call, until Release.
func (e *Engine) Retain() { e.calls.enter() }

// Release undoes Retain.
func (e *Engine) Release() { e.calls.leave() }

// Waiting returns the context for a call that waits for somebody else's run or lock,
// and the function to call when it has left. The context ends with the cause ErrClosed
// at Close, and at Shutdown unless the call is part of a run or lock under way.
func (e *Engine) Waiting(ctx context.Context) (_ context.Context, leave func()) {
	ends := e.calls.closed
	if lease.Within(ctx) {
		ends = e.waits.closed
	}
	e.waits.enter()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(ends, func() { cancel(errs.ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		e.waits.leave()
	}
}

// Shutdown refuses new calls, waits for those under way and for background
// writes, and then closes. It closes even if ctx ends first.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.calls.close()
	defer e.Close(ctx)
	return e.drain(ctx, e.calls)
}

// Close refuses new calls, ends every wait and lease, gives background writes a moment, and closes.
func (e *Engine) Close(ctx context.Context) {
	defer e.Runner.Close()
	e.calls.close()
	e.waits.close()
	e.Leases.Close()
	ctx, cancel := context.WithTimeout(ctx, closeGrace)
	defer cancel()
	_ = e.drain(ctx, e.waits) // what is given up is logged
}

// drain waits until g is idle, and then for what its calls left in the background.
func (e *Engine) drain(ctx context.Context, g *gate) error {
	select {
	case <-g.idle.Done():
		return e.Runner.Drain(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}
