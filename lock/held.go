package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/observe"
)

// How long Unlock waits for Redis when its context has already ended.
const unlockGrace = 200 * time.Millisecond

// Held is a lock, on one name or several, that the caller must unlock.
type Held struct {
	locker *Locker
	fence  int64
	keeper *lease.Keeper

	mu  sync.Mutex // won grows while its first names are being renewed
	won []*attempt // one for each name

	once sync.Once
	err  error // of Unlock
}

// Fence is larger than that of every earlier holder of the lock. A store that
// refuses a write with a smaller fence than it has seen is safe from stale holders.
func (h *Held) Fence() int64 { return h.fence }

// Context has the values of the context that took the lock, but not its
// cancellation. It ends at Unlock, or with the cause [ErrLost] before anybody
// else can have the lock. If the lock was taken inside a run or lock whose lease is
// lost, it ends with that cause.
func (h *Held) Context() context.Context { return h.keeper }

// ID is what [Status.Holder] shows while this lock is held. With several names it
// is that of the first in sorted order.
func (h *Held) ID() string { return h.won[0].value }

// Unlock releases the lock, even if ctx has ended. It returns [ErrLost] if the
// lock was not held throughout. After [onceward.ErrUnavailable] the release goes
// on in the background. A second Unlock returns what the first did.
func (h *Held) Unlock(ctx context.Context) error {
	h.once.Do(func() {
		e := h.locker.engine()
		defer e.Release()
		lost := h.keeper.Stop()

		ctx, current, _ := e.Begin(ctx, observe.Unlock) // an unlock is always admitted
		defer current.End()
		if ctx.Err() != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), unlockGrace)
			defer cancel()
		}
		if h.err = h.release(ctx, h.locker.config.ShortestHold); lost != nil {
			if h.err = lost; !errors.Is(lost, ErrLost) {
				h.err = fmt.Errorf("%w: %w", ErrLost, lost)
			}
		} else if errors.Is(h.err, ErrLost) {
			(*renewer)(h).Lost()
		}
		h.err = current.Conclude(true, h.err)
	})
	return h.err
}

// gather takes the names and settles on a fence, or takes nothing.
func (h *Held) gather(ctx context.Context, names []string, wait bool) error {
	err := h.takeEach(ctx, names, wait)
	if err == nil && (len(names) > 1 || h.locker.isQuorum()) {
		// Each counter must reach the chosen fence while its lock is still held.
		if err = h.extend(ctx, h.fence); err != nil {
			err = fmt.Errorf("%w: the lock could not be confirmed: %w", onceward.ErrUnavailable, err)
		}
	}
	if err != nil && len(h.won) > 0 {
		_ = h.release(ctx, 0) // or else in the background
	}
	return err
}

// takeEach renews the names that it has while it waits for the next.
func (h *Held) takeEach(ctx context.Context, names []string, wait bool) error {
	for i, name := range names {
		won, err := h.locker.take(ctx, name, wait)
		if err != nil {
			return err
		}
		h.mu.Lock()
		h.won, h.fence = append(h.won, won), max(h.fence, won.fence.Load())
		h.mu.Unlock()

		if i == 0 && len(names) > 1 {
			interim := h.locker.engine().Leases.Keep(ctx, (*renewer)(h), lease.Terms{Lease: h.locker.config.Lease, SafeUntil: won.safeUntil(), LostErr: ErrLost})
			defer interim.Stop() //nolint:errcheck // gather's extension tests whether all are still held.
		}
	}
	return nil
}

// keep starts the hold.
func (h *Held) keep(ctx context.Context) {
	config := h.locker.config
	h.locker.engine().Retain()
	h.keeper = h.locker.engine().Leases.Keep(ctx, (*renewer)(h), lease.Terms{
		Lease:      config.Lease,
		SafeUntil:  h.safeUntil(),
		LostErr:    ErrLost,
		Longest:    config.LongestHold,
		LongestErr: ErrHeldTooLong,
	})
}

func (h *Held) attempts() []*attempt {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.won
}

// covers reports whether h holds the Redis key that name is for l.
func (h *Held) covers(l *Locker, name string) bool {
	key := l.keys(l.engine(), name).Lock
	return h.locker.engine() == l.engine() && slices.ContainsFunc(h.attempts(), func(t *attempt) bool { return t.pools[0].keys.Lock == key })
}

func (h *Held) safeUntil() time.Time {
	return slices.MinFunc(h.attempts(), func(a, b *attempt) int { return a.safeUntil().Compare(b.safeUntil()) }).safeUntil()
}

// extend renews every name, and raises its counter to fence unless that is zero.
func (h *Held) extend(ctx context.Context, fence int64) error {
	return h.each(func(t *attempt) error { return t.extend(ctx, fence) })
}

func (h *Held) release(ctx context.Context, shortest time.Duration) error {
	return h.each(func(t *attempt) error { return t.release(ctx, shortest) })
}

// each calls act for every name at once, so that they share a round trip.
func (h *Held) each(act func(*attempt) error) error {
	attempts := h.attempts()
	if len(attempts) == 1 {
		return act(attempts[0])
	}
	errs := make([]error, len(attempts))
	var wg sync.WaitGroup
	for i, t := range attempts {
		wg.Go(func() { errs[i] = act(t) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// renewer is a Held as its lease sees it.
type renewer Held

func (r *renewer) Renew(ctx context.Context) (time.Time, error) {
	err := (*Held)(r).extend(ctx, 0)
	return (*Held)(r).safeUntil(), err
}

func (r *renewer) Lost() {
	e := r.locker.engine()
	e.Logger.Warn("onceward: a lock was lost before it was released")
	e.Notify(observe.LockLeaseLost)
}

// Overdue frees a lock that its holder has not unlocked in time.
func (r *renewer) Overdue() {
	for _, t := range (*Held)(r).attempts() {
		t.undo()
	}
}
