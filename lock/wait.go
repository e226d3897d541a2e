package lock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/lease"
)

// Stock redsync wakes nobody when it unlocks.
const barePoll = 50 * time.Millisecond

// willWait stands in a first attempt for the waiter that its caller may become.
const willWait = "?"

var quorumPolls = backoff.Schedule{First: time.Millisecond, Longest: 50 * time.Millisecond}

// waiters numbers them, so that those who arrive in one batch keep their order.
var waiters atomic.Uint64

// take returns the attempt that won name.
func (l *Locker) take(ctx context.Context, name string, wait bool) (*attempt, error) {
	if _, own := lease.Enclosing(ctx, func(r *renewer) bool { return (*Held)(r).covers(l, name) }); own {
		if wait {
			return nil, ErrAlreadyHeld
		}
		return nil, fmt.Errorf("%w: %w", ErrHeld, ErrAlreadyHeld)
	}
	if !wait {
		return l.try(ctx, name, "", "")
	}
	if !l.localQueues.has(name) {
		// Most locks are free, and then waiting's costs are never paid.
		if t, err := l.try(ctx, name, willWait, ""); !errors.Is(err, ErrHeld) {
			return t, err
		}
	}

	waiting, stopWaiting := l.engine().Waiting(ctx)
	defer stopWaiting()
	first, leave := l.localQueues.join(name)
	defer leave()
	await := l.queueUp
	if l.isQuorum() {
		await = l.poll
	}
	switch t, err := await(waiting, name, first); {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("%w: %w", ErrHeld, ctx.Err()) // whether it caught an attempt on the wire or not
	case err != nil && waiting.Err() != nil:
		return nil, onceward.ErrClosed
	default:
		return t, err
	}
}

// queueUp waits in the queue that Redis keeps, until it is woken for its turn.
// It returns its last attempt.
func (l *Locker) queueUp(ctx context.Context, name string, first <-chan struct{}) (t *attempt, err error) {
	e := l.engine()
	id := fmt.Sprintf("%s%016x", e.Wake.Inbox(), waiters.Add(1))
	listener := e.Wake.Listen(id)
	place := ""
	defer func() {
		listener.Close()
		// In an outage most calls never reach the queue, and undoing them would pile up.
		if err != nil && (place != "" || t.pools[0].mayHaveLanded) {
			t.pools[0].dismiss(id)
		}
	}()

	// A waiter that Redis took for dead, or forgot in a failover, rejoins at its place.
	for {
		if t, err = l.try(ctx, name, id, place); !errors.Is(err, ErrHeld) {
			return t, err
		}
		refused := parseRefusal(t.pools[0].refusal)
		place = refused.place

		// The lock may be kept for one of ours that has missed its message, or has left.
		if strings.HasPrefix(refused.keptFor, e.Wake.Inbox()) && !e.Wake.Wake(refused.keptFor) {
			t.pools[0].dismiss(refused.keptFor)
		}

		var due <-chan time.Time
		if first == nil {
			due = time.After(min(l.nextPoll(refused.askAfter), listener.NextPoll()))
		}
		select {
		case <-first:
			first = nil // from now on it polls for all in its local queue
		case <-due:
		case <-listener.Woken():
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return t, ctx.Err()
		}
	}
}

// nextPoll is soon enough to stay alive in the queue, and to see a lease end.
func (l *Locker) nextPoll(askAfter time.Duration) time.Duration {
	next := l.config.Lease / 3
	if l.config.BareNames {
		next = min(next, barePoll)
	}
	if askAfter >= 0 { // a key that somebody set by hand may never expire
		next = min(next, askAfter+time.Millisecond)
	}
	return next
}

// A refusal is what lua/lock_acquire.lua tells a waiter.
type refusal struct {
	place    string
	askAfter time.Duration
	keptFor  string
}

func parseRefusal(reply string) refusal {
	place, rest, _ := strings.Cut(strings.TrimPrefix(reply, "-"), " ")
	digits, keptFor, _ := strings.Cut(rest, " ")
	ms, _ := strconv.Atoi(digits) // at worst it asks again too soon
	return refusal{place, time.Duration(ms) * time.Millisecond, keptFor}
}

// poll waits on a quorum. A queue on each server could put a different waiter
// first on each, and then nobody would win.
func (l *Locker) poll(ctx context.Context, name string, first <-chan struct{}) (*attempt, error) {
	select {
	case <-first:
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	for polls := 1; ; polls++ {
		if err := backoff.Sleep(ctx, quorumPolls.Delay(polls)); err != nil {
			return nil, err
		}
		if t, err := l.try(ctx, name, "", ""); !errors.Is(err, ErrHeld) {
			return t, err
		}
	}
}
