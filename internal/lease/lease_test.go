package lease_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/lease"
)

const term = 9 * time.Second

var (
	errLost    = errors.New("lost")
	errTooLong = errors.New("too long")
)

// A holder is granted each renewal that answer, given its number from 1, does not fail.
type holder struct {
	answer           func(ctx context.Context, n int32) error
	renewals, losses atomic.Int32
	stalledLog       chan struct{}
}

func (h *holder) Renew(ctx context.Context) (time.Time, error) {
	sent, n := time.Now(), h.renewals.Add(1)
	if h.answer == nil {
		return sent.Add(term), nil
	}
	return sent.Add(term), h.answer(ctx, n)
}

func (h *holder) Lost() {
	h.losses.Add(1)
	if h.stalledLog != nil {
		<-h.stalledLog
	}
}

func (*holder) Overdue() {}

func (h *holder) keep(parent context.Context, longest time.Duration) *lease.Keeper {
	return new(lease.Group).Keep(parent, h, lease.Terms{Lease: term, SafeUntil: time.Now().Add(term), LostErr: errLost, Longest: longest, LongestErr: errTooLong})
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestContextEndsEvenIfTheLossCannotBeLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &holder{answer: func(context.Context, int32) error { return io.EOF }, stalledLog: make(chan struct{})}
		defer close(h.stalledLog)
		k := h.keep(t.Context(), 0)
		select {
		case <-k.Done():
			if synctest.Wait(); k.Err() == nil {
				t.Error("the context is done, and has no error")
			}
		case <-time.After(term + time.Millisecond):
			t.Error("the context outlived its lease")
		}
	})
}

func TestLeaseIsRenewedEveryThirdUntilStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := new(holder)
		k := h.keep(t.Context(), 0)
		for want := range int32(20) {
			time.Sleep(term/3 - time.Nanosecond)
			if got := h.renewals.Load(); got != want || k.Err() != nil {
				t.Fatalf("%d renewals, want %d; the context has %v", got, want, k.Err())
			}
			time.Sleep(time.Nanosecond)
		}
		time.Sleep(time.Nanosecond)
		if err := k.Stop(); err != nil || k.Err() == nil {
			t.Errorf("Stop returned %v, and the context has %v", err, k.Err())
		}
		time.Sleep(2 * term)
		if h.renewals.Load() != 20 || k.Stop() != nil || h.losses.Load() != 0 {
			t.Errorf("after Stop: %d renewals, %d losses", h.renewals.Load(), h.losses.Load())
		}
	})
}

func TestShortWorkIsNeverRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := new(holder)
		err := h.keep(t.Context(), 0).Stop()
		if time.Sleep(2 * term); err != nil || h.renewals.Load() != 0 {
			t.Errorf("Stop returned %v, after %d renewals", err, h.renewals.Load())
		}
	})
}

func TestWhenAndWhyTheContextEnds(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		answer  func(ctx context.Context, n int32) error
		longest time.Duration
		after   time.Duration
		cause   error
	}{
		"every renewal fails": {
			answer: func(context.Context, int32) error { return io.EOF }, after: term, cause: errLost,
		},
		"every renewal hangs": {
			answer: func(ctx context.Context, _ int32) error { return hang(ctx) }, after: term, cause: errLost,
		},
		"the lease is gone": {
			answer: func(context.Context, int32) error { return lease.ErrGone }, after: term / 3, cause: errLost,
		},
		"one renewal fails": {
			answer: func(_ context.Context, n int32) error { return map[int32]error{1: io.EOF}[n] }, after: never,
		},
		"one renewal hangs": {
			answer: func(ctx context.Context, n int32) error {
				if n == 1 {
					return hang(ctx)
				}
				return nil
			},
			after: never,
		},
		"a slow renewal counts from when it was sent": {
			answer: func(_ context.Context, n int32) error {
				if n > 1 {
					return io.EOF
				}
				time.Sleep(term / 4)
				return nil
			},
			after: term/3 + term, cause: errLost,
		},
		"the longest hold is shorter than a third": {longest: time.Second, after: time.Second, cause: errTooLong},
		"the longest hold is one lease":            {longest: term, after: term, cause: errTooLong},
		"the longest hold is many leases":          {longest: 100 * time.Second, after: 100 * time.Second, cause: errTooLong},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, start := &holder{answer: c.answer}, time.Now()
				k := h.keep(t.Context(), c.longest)
				child, cancel := context.WithTimeout(k, never) // which does not read the Keeper's clock
				defer cancel()
				<-child.Done()

				if after, cause := time.Since(start), k.Stop(); after != c.after || !errors.Is(cause, c.cause) {
					t.Errorf("ended after %v with %v, want %v and %v", after, cause, c.after, c.cause)
				}
				if losses := h.losses.Load(); losses > 1 || (losses == 1) != errors.Is(c.cause, errLost) {
					t.Errorf("the holder heard of %d losses", losses)
				}
			})
		})
	}
}

// A renewal that ignores its context stands in for a paused process, whose timers are late.
func TestContextHasEndedAfterAPause(t *testing.T) {
	for name, hasEnded := range map[string]func(*lease.Keeper) bool{
		"Err":  func(k *lease.Keeper) bool { return k.Err() != nil },
		"Stop": func(k *lease.Keeper) bool { return k.Stop() != nil },
		"Done": func(k *lease.Keeper) bool {
			select {
			case <-k.Done():
				return true
			default:
				return false
			}
		},
		"a late renewal": func(k *lease.Keeper) bool {
			time.Sleep(term / 6)
			return k.Err() != nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := &holder{answer: func(context.Context, int32) error {
				time.Sleep(term * 3 / 4)
				return nil
			}}
			k := h.keep(t.Context(), 0)
			if time.Sleep(term); !hasEnded(k) || !errors.Is(context.Cause(k), errLost) {
				t.Errorf("%s shows a live context", name)
			}
			_ = k.Stop()
			time.Sleep(term)
		})
	}
}

func TestStopCutsARenewalShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cut atomic.Bool
		h := &holder{answer: func(ctx context.Context, _ int32) error {
			cut.Store(errors.Is(hang(ctx), context.Canceled))
			return lease.ErrGone
		}}
		k := h.keep(t.Context(), 0)
		time.Sleep(term / 2)
		err := k.Stop()
		if synctest.Wait(); err != nil || !cut.Load() || h.losses.Load() != 0 {
			t.Errorf("Stop returned %v; renewal cut: %v; losses: %d", err, cut.Load(), h.losses.Load())
		}
	})
}

func TestContextHasItsParentsValuesButNotItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type user struct{}
		parent, cancel := context.WithTimeout(context.WithValue(t.Context(), user{}, 7), time.Second)
		k := new(holder).keep(parent, 0)
		cancel()
		if _, has := k.Deadline(); has || k.Err() != nil || k.Value(user{}) != 7 {
			t.Errorf("deadline: %v, error: %v, value: %v", has, k.Err(), k.Value(user{}))
		}
		if lease.Within(parent) || !lease.Within(context.WithoutCancel(k)) {
			t.Error("Within does not tell the Keeper's descendants from its parent")
		}
		_ = k.Stop()
	})
}

func TestSafeUntilComesShortlyBeforeTheLeaseEnds(t *testing.T) {
	sent := time.Now()
	for d := time.Millisecond; d < 24*time.Hour; d *= 10 {
		if safe := lease.SafeUntil(sent, d).Sub(sent); safe > d*99/100 || safe < d*8/10 {
			t.Errorf("a lease of %v is relied on for %v", d, safe)
		}
	}
}
