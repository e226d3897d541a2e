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
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// A site is one try's dealings with one server. It is the Pool that redsync is
// given, and answers it with Onceward's scripts, through the Runner.
type site struct {
	try    *try
	server *engine.Engine
	keys   keys.LockKeys

	// On a quorum redsync moves on without the slowest servers, so the fields
	// below may be read only once asked is closed.
	asked     chan struct{}
	granted   bool
	unsettled bool // the try may have landed unseen, or may land yet
	refusal   string

	mu                 sync.Mutex
	restored, released bool
}

// awaited stands for asked on one server, which redsync always waits for.
var awaited = make(chan struct{})

func init() { close(awaited) }

// Get implements redsync's Pool.
func (s *site) Get(ctx context.Context) (redsyncredis.Conn, error) {
	r, _ := ctx.(*round)
	return conn{site: s, round: r}, nil
}

func (s *site) acquire() (bool, error) {
	t := s.try
	if s.asked != awaited {
		defer close(s.asked)
	}
	op := s.acquireOp(t.waiter, t.place)
	reply, err := s.server.Runner.Do(t.acquiring.Context, op)
	s.unsettled = op.Unsettled()

	var digits string
	if digits, s.granted = strings.CutPrefix(reply, "+"); !s.granted {
		s.refusal = reply
		return t.acquiring.note(false, err)
	}
	fence, err := strconv.ParseInt(digits, 10, 64)
	for known := t.fence.Load(); known < fence && !t.fence.CompareAndSwap(known, fence); {
		known = t.fence.Load()
	}
	return t.acquiring.note(err == nil, err)
}

func (s *site) extend(r *round) (bool, error) {
	t := s.try
	op := runner.NewOp(lua.LockRenew, s.keys.Lock, t.value, t.locker.lease)
	if r.raiseTo != 0 {
		op = s.raiseOp(r.raiseTo)
	}
	reply, err := s.server.Runner.Do(r.Context, op)
	if reply == "-" && r.raiseTo == 0 && t.locker.isQuorum() {
		go s.restore(r)
	}
	return r.note(reply == "+", err)
}

// restore puts the lock back on a server of a quorum that lacks it, as after a restart,
// if the renewal r shows that a majority still has it. The next renewal tries again.
func (s *site) restore(r *round) {
	if !r.awaitMajority() {
		return
	}
	s.mu.Lock()
	wanted := !s.released
	s.restored = s.restored || wanted
	s.mu.Unlock()
	if !wanted {
		return
	}

	t, server := s.try, s.server.Runner
	ctx, cancel := context.WithTimeout(server.Life(), t.locker.config.Lease/3)
	defer cancel()
	if _, err := server.Do(ctx, s.acquireOp("", "")); err == nil {
		_, _ = server.Do(ctx, s.raiseOp(t.raisedTo.Load()))
	}
}

func (s *site) acquireOp(waiter, place string) *runner.Op {
	return runner.NewOp(lua.LockAcquire, s.keys.Lock, s.keys.Queue, s.keys.Fence, s.try.value, s.try.locker.lease, waiter, place)
}

func (s *site) raiseOp(fence int64) *runner.Op {
	return runner.NewOp(lua.LockRaise, s.keys.Lock, s.keys.Fence, s.try.value, s.try.locker.lease, strconv.FormatInt(fence, 10))
}

func (s *site) release(r *round) (bool, error) {
	op := s.releaseOp()
	if op == nil {
		return r.note(false, nil)
	}
	reply, err := s.server.Runner.DoOrInsist(r.Context, op, s.try.locker.config.Lease)
	// A resend finds the lock gone because the first send released it.
	return r.note(reply == "+" || (err == nil && op.Unsettled()), err)
}

// giveBack undoes a try that did not win, in the background.
func (s *site) giveBack() {
	undo := func() {
		if op := s.releaseOp(); op != nil {
			s.server.Runner.Insist(op, s.try.locker.config.Lease)
		}
	}
	select {
	case <-s.asked:
		undo() // at once, so that a retry waits for it
	default:
		go undo()
	}
}

// dismiss takes a waiter out of the queue, in the background. It marks the try in
// the same step, which might otherwise land afterwards and put the waiter back.
func (s *site) dismiss(waiter string) {
	s.server.Runner.Insist(s.newRelease(waiter, s.unsettled), s.try.locker.config.Lease)
}

// releaseOp returns nil if the try left nothing on this server.
func (s *site) releaseOp() *runner.Op {
	<-s.asked
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released = true; !s.granted && !s.unsettled && !s.restored {
		return nil
	}
	return s.newRelease("", s.unsettled || s.restored)
}

func (s *site) newRelease(waiter string, mayLandLater bool) *runner.Op {
	mark := ""
	if mayLandLater {
		mark = s.try.locker.lease
	}
	return runner.NewOp(lua.LockRelease, s.keys.Lock, s.keys.Queue, s.try.value, mark, waiter)
}

// conn is redsync's Conn. The name, value and expiry that it is passed are the
// try's own, so only the kind of command matters.
type conn struct {
	site  *site
	round *round // nil during redsync's TryLock
}

func (c conn) SetNX(string, string, time.Duration) (bool, error) { return c.site.acquire() }

// Eval is a release if it has a name and a value, and an extension if it also has an expiry.
func (c conn) Eval(_ *redsyncredis.Script, keysAndArgs ...any) (any, error) {
	var ok bool
	var err error
	switch {
	case c.round == nil:
		// redsync releases after every failed try; giveBack does so where it is needed.
	case len(keysAndArgs) == 2:
		ok, err = c.site.release(c.round)
	default:
		ok, err = c.site.extend(c.round)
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
