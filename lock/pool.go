package lock

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	redsyncredis "github.com/go-redsync/redsync/v4/redis"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// A pool is what one attempt has on one server. On a quorum it is the Pool that
// redsync is given, and answers it with Onceward's scripts, through the Runner.
type pool struct {
	attempt *attempt
	server  *engine.Engine
	keys    keys.LockKeys

	// On a quorum redsync moves on without the slowest servers, so the fields
	// below may be read only once asked is closed.
	asked         chan struct{}
	granted       bool
	mayHaveLanded bool // the try may have landed unseen, or may land yet
	refusal       string

	mu                 sync.Mutex
	restored, released bool
}

// awaited is a closed channel. It is asked where there is one server.
var awaited = make(chan struct{})

func init() { close(awaited) }

// Get implements redsync's Pool.
func (p *pool) Get(ctx context.Context) (redsyncredis.Conn, error) {
	r, _ := ctx.(*round)
	return conn{pool: p, round: r}, nil
}

func (p *pool) acquire() (bool, error) {
	t := p.attempt
	if p.asked != awaited {
		defer close(p.asked)
	}
	op := p.acquireOp(t.waiter, t.place)
	reply, err := p.server.Runner.Do(t.acquiring.Context, op)
	p.mayHaveLanded = op.MayHaveLanded()

	var digits string
	if digits, p.granted = strings.CutPrefix(reply, "+"); !p.granted {
		p.refusal = reply
		return t.acquiring.note(false, err)
	}
	p.noteLease(op)
	fence, err := strconv.ParseInt(digits, 10, 64)
	for known := t.fence.Load(); known < fence && !t.fence.CompareAndSwap(known, fence); {
		known = t.fence.Load()
	}
	return t.acquiring.note(err == nil, err)
}

func (p *pool) extend(r *round) (bool, error) {
	t := p.attempt
	op := runner.NewOp(t.locker.scripts.Renew, p.keys.Lock, t.value, t.locker.lease, t.locker.limit)
	if r.raiseTo != 0 {
		op = p.raiseOp(r.raiseTo)
	}
	reply, err := p.server.Runner.Do(r.Context, op)
	if reply == "+" {
		p.noteLease(op)
	} else if r.raiseTo == 0 && t.locker.isQuorum() {
		go p.restore(r)
	}
	return r.note(reply == "+", err)
}

func (p *pool) noteLease(granted *runner.Op) {
	p.attempt.until.Store(new(lease.SafeUntil(granted.SentAt(), p.attempt.locker.config.Lease)))
}

// restore puts the lock back on a server of a quorum that may lack it, as after a restart,
// if the renewal r shows that a majority still has it. The next renewal tries again.
func (p *pool) restore(r *round) {
	if !r.awaitMajority() {
		return
	}
	p.mu.Lock()
	wanted := !p.released
	p.restored = p.restored || wanted
	p.mu.Unlock()
	if !wanted {
		return
	}

	t, server := p.attempt, p.server.Runner
	ctx, cancel := context.WithTimeout(server.Life(), t.locker.config.Lease/3)
	defer cancel()
	if _, err := server.Do(ctx, runner.NewOp(lua.LockRestore, p.keys.Lock, p.keys.Queue, t.value, t.locker.lease)); err == nil {
		_, _ = server.Do(ctx, p.raiseOp(t.raisedTo.Load()))
	}
}

func (p *pool) acquireOp(waiter, place string) *runner.Op {
	t, l := p.attempt, p.attempt.locker
	if t.ticket != "" {
		return runner.NewOp(lua.LockResume, p.keys.Lock, p.keys.Queue, p.keys.Fence, t.value, t.ticket, l.lease)
	}
	return runner.NewOp(l.scripts.Acquire, p.keys.Lock, p.keys.Queue, p.keys.Fence, t.value, l.lease, l.limit, waiter, place)
}

func (p *pool) raiseOp(fence int64) *runner.Op {
	return runner.NewOp(lua.LockRaise, p.keys.Lock, p.keys.Fence, p.attempt.value, p.attempt.locker.lease, strconv.FormatInt(fence, 10))
}

func (p *pool) release(r *round) (bool, error) {
	heir, keep := "", ""
	if r.keep > 0 {
		heir, keep = "released "+p.attempt.value, lua.Millis(r.keep)
	}
	op := p.releaseOp(heir, keep)
	if op == nil {
		return r.note(false, nil)
	}
	reply, err := p.server.Runner.DoOrFinishLater(r.Context, op, p.attempt.locker.config.Lease)
	// A resend finds the lock gone because the first send released it.
	return r.note(reply == "+" || (err == nil && op.MayHaveLanded()), err)
}

// undo undoes an attempt that did not win, in the background. A ticket is given back.
func (p *pool) undo() {
	undo := func() {
		if op := p.releaseOp(p.attempt.ticket, ""); op != nil {
			p.server.Runner.FinishLater(op, p.attempt.locker.config.Lease)
		}
	}
	select {
	case <-p.asked:
		undo() // at once, so that a retry waits for it
	default:
		go undo()
	}
}

// dismiss takes a waiter out of the queue, in the background. In the same step it
// leaves a tombstone for the attempt, which might otherwise land afterwards and put the waiter back.
func (p *pool) dismiss(waiter string) {
	p.server.Runner.FinishLater(p.newRelease(waiter, "", "", p.mayHaveLanded), p.attempt.locker.config.Lease)
}

// releaseOp returns nil if the attempt left nothing on this server.
func (p *pool) releaseOp(heir, keep string) *runner.Op {
	<-p.asked
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released = true; !p.granted && !p.mayHaveLanded && !p.restored {
		return nil
	}
	return p.newRelease("", heir, keep, p.mayHaveLanded || p.restored)
}

func (p *pool) newRelease(waiter, heir, keep string, mayLandLater bool) *runner.Op {
	tombstone := ""
	if mayLandLater {
		tombstone = p.attempt.locker.lease
	}
	return runner.NewOp(p.attempt.locker.scripts.Release, p.keys.Lock, p.keys.Queue, p.attempt.value, tombstone, waiter, p.attempt.locker.lease, heir, keep)
}

// conn is redsync's Conn. The name, value and expiry that it is passed are the
// try's own, so only the kind of command matters.
type conn struct {
	pool  *pool
	round *round // nil during redsync's TryLock
}

func (c conn) SetNX(string, string, time.Duration) (bool, error) { return c.pool.acquire() }

// Eval is a release if it has a name and a value, and an extension if it also has an expiry.
func (c conn) Eval(_ *redsyncredis.Script, keysAndArgs ...any) (any, error) {
	var ok bool
	var err error
	switch {
	case c.round == nil:
		// redsync releases after every failed attempt; undo does so where it is needed.
	case len(keysAndArgs) == 2:
		ok, err = c.pool.release(c.round)
	default:
		ok, err = c.pool.extend(c.round)
	}
	if ok {
		return int64(1), nil
	}
	return int64(0), err
}

func (conn) Close() error { return nil }

// redsync needs none of these to lock, extend or unlock.

func (conn) Get(string) (string, error)            { return "", errors.ErrUnsupported }
func (conn) Set(string, string) (bool, error)      { return false, errors.ErrUnsupported }
func (conn) PTTL(string) (time.Duration, error)    { return 0, errors.ErrUnsupported }
func (conn) ScriptLoad(*redsyncredis.Script) error { return errors.ErrUnsupported }
