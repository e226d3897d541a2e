package record

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/internal/wake"
)

// Waiters are one Client's callers that wait for runs under way. Of those that
// make the same request, one at a time asks Redis, and they all share its answer.
type Waiters struct {
	runner *runner.Runner
	hub    *wake.Hub

	mu     sync.Mutex
	groups map[Request]*waitGroup
}

// NewWaiters returns Waiters that are woken through hub.
func NewWaiters(r *runner.Runner, hub *wake.Hub) *Waiters {
	return &Waiters{runner: r, hub: hub, groups: make(map[Request]*waitGroup)}
}

type waitGroup struct {
	members int // guarded by Waiters.mu
	answer  atomic.Pointer[sharedAnswer]

	turn     chan struct{} // full while a member is the one that asks; it guards the rest
	listener *wake.Listener
	pollAt   time.Time
}

type sharedAnswer struct {
	ready chan struct{}
	asked time.Time
	seen  Seen
	err   error
}

// UnderWay reports whether seen is a run whose end is worth waiting for.
func (request Request) UnderWay(seen Seen) bool {
	return seen.State == Running && request.Input.Matches(seen.Input)
}

// Await is [Claim] for a caller that has seen the record running. It returns once
// that is no longer so. If wait passes or ctx ends first, it returns running itself.
func (w *Waiters) Await(ctx context.Context, request Request, running Seen, wait time.Duration) (*Run, Seen, error) {
	request.Inbox = w.hub.Inbox()
	joined, g := time.Now(), w.join(request)
	defer w.leave(request, g)
	patience, cancel := context.WithTimeout(ctx, wait)
	defer cancel()

	for answer := g.answer.Load(); patience.Err() == nil; {
		select {
		case <-answer.ready:
			// What was asked before this caller came may be about an earlier run.
			if !answer.asked.Before(joined) {
				return nil, answer.seen, answer.err
			}
			answer = g.answer.Load()
		case g.turn <- struct{}{}:
			var run *Run
			if answer == g.answer.Load() {
				run = w.poll(ctx, patience, g, request)
			}
			if <-g.turn; run != nil {
				return run, Seen{}, nil
			}
			if answer != g.answer.Load() && !answer.asked.Before(joined) {
				return nil, answer.seen, answer.err
			}
		case <-patience.Done():
		}
	}
	return nil, running, nil
}

// poll asks Redis whenever that is due, until the caller is granted the run, has
// an answer to share, or runs out of patience.
func (w *Waiters) poll(ctx, patience context.Context, g *waitGroup, request Request) *Run {
	for patience.Err() == nil {
		select {
		case <-g.listener.Woken():
		case <-time.After(time.Until(g.pollAt)):
		case <-patience.Done():
			return nil
		}
		asked := time.Now()
		g.pollAt = asked // if this member leaves without an answer, the next asks at once
		run, seen, err := Claim(ctx, w.runner, request)
		switch {
		case run != nil || (err != nil && ctx.Err() != nil):
			return run
		case request.UnderWay(seen):
			g.pollAt = time.Now().Add(min(g.listener.NextPoll(), time.Millisecond-seen.Lapsed))
		default:
			answer := g.answer.Load()
			answer.asked, answer.seen, answer.err = asked, seen, err
			g.answer.Store(&sharedAnswer{ready: make(chan struct{})})
			close(answer.ready)
			return nil
		}
	}
	return nil
}

func (w *Waiters) join(request Request) *waitGroup {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := w.groups[request]
	if g == nil {
		g = &waitGroup{turn: make(chan struct{}, 1), listener: w.hub.Listen(request.Key)}
		g.answer.Store(&sharedAnswer{ready: make(chan struct{})})
		w.groups[request] = g
	}
	g.members++
	return g
}

func (w *Waiters) leave(request Request, g *waitGroup) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if g.members--; g.members == 0 {
		g.listener.Close()
		delete(w.groups, request)
	}
}
