// Package lease keeps a lease alive, for runs and locks alike, and is the
// context that ends before the lease can.
package lease

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/backoff"
)

// ErrGone is what a [Holder] returns when the lease is somebody else's, or
// nobody's. Any other failure to renew is tried again.
var ErrGone = errors.New("the lease is gone")

// A Holder is the run or lock that a lease belongs to.
type Holder interface {
	// Renew extends the lease and returns until when it is now safe to rely on.
	Renew(ctx context.Context) (time.Time, error)
	// Lost is called at most once, after the context has ended with Terms.LostErr.
	Lost()
	// Overdue is called instead if it has ended with Terms.LongestErr.
	Overdue()
}

// Terms say how long a lease is and may be kept.
type Terms struct {
	Lease      time.Duration
	SafeUntil  time.Time     // of the first grant
	LostErr    error         // the cause when the lease is lost
	Longest    time.Duration // zero for no limit
	LongestErr error         // the cause when Longest is over
}

// SafeUntil is until when a lease that was asked for at sent can be relied on,
// allowing for clocks that run apart and for Redis's whole milliseconds.
func SafeUntil(sent time.Time, lease time.Duration) time.Time {
	return sent.Add(lease - lease/100 - min(lease/10, 2*time.Millisecond))
}

// A Keeper renews one lease. As a context it has its parent's values but not its
// cancellation, and ends when the Keeper is stopped or the lease fails: it is lost,
// outlasts Longest, or was taken inside another lease that fails.
type Keeper struct {
	context.Context
	cancel context.CancelCauseFunc

	holder Holder
	terms  Terms
	began  time.Time

	group      *Group
	prev, next *Keeper // in group

	parent context.Context
	outer  *Keeper
	unlink func() bool // from outer

	safeFor atomic.Int64 // since began
	timer   *time.Timer

	ending  sync.Once
	ended   atomic.Bool
	failure error  // set by ending
	report  func() // set by ending
	telling sync.Once
}

// Keep starts to keep a lease. Work that ends before the first renewal, at a
// third of the lease, costs one timer and no goroutine.
func (g *Group) Keep(parent context.Context, holder Holder, terms Terms) *Keeper {
	k := &Keeper{holder: holder, terms: terms, began: time.Now(), group: g, parent: parent, outer: enclosing(parent)}
	k.Context, k.cancel = context.WithCancelCause(context.WithoutCancel(parent))
	k.extendTo(terms.SafeUntil)
	if k.outer != nil {
		k.unlink = context.AfterFunc(k.outer.Context, k.checkClock)
	}
	if !g.add(k) {
		k.lose()
	}
	k.timer = time.AfterFunc(k.untilRenewal(), k.renewUntilEnd)
	return k
}

// Stop ends renewal and the context. It returns the cause if the lease failed
// before that, and nil otherwise.
func (k *Keeper) Stop() error {
	k.timer.Stop()
	k.checkClock()
	k.end(nil, nil)
	if k.unlink != nil {
		k.unlink()
	}
	k.tell()
	return k.failure
}

// Err reads the clock itself: a process that wakes from a pause must not see a
// live context just because its timers have yet to fire.
func (k *Keeper) Err() error {
	k.checkClock()
	return k.Context.Err()
}

// Done reads the clock as Err does.
func (k *Keeper) Done() <-chan struct{} {
	k.checkClock()
	return k.Context.Done()
}

func (k *Keeper) checkClock() {
	if k.ended.Load() {
		return
	}
	if failure := k.inherited(); failure != nil {
		k.end(failure, nil)
	}
	held, safeFor := time.Since(k.began), time.Duration(k.safeFor.Load())
	switch {
	case held < safeFor:
	case safeFor == k.terms.Longest && safeFor > 0:
		k.end(k.terms.LongestErr, k.holder.Overdue)
	default:
		k.lose()
	}
}

func (k *Keeper) lose() { k.end(k.terms.LostErr, k.holder.Lost) }

func (k *Keeper) end(failure error, report func()) {
	k.ending.Do(func() {
		k.failure, k.report = failure, report
		k.cancel(failure)
		k.ended.Store(true)
		k.group.remove(k)
		if report != nil {
			go k.tell()
		}
	})
}

// tell can block on a log, so the context does not wait for it. Stop does, so
// that a loss is reported before the call that it belongs to ends.
func (k *Keeper) tell() {
	if k.report != nil {
		k.telling.Do(k.report)
	}
}

func (k *Keeper) extendTo(safeUntil time.Time) {
	safeFor := safeUntil.Sub(k.began)
	if k.terms.Longest > 0 {
		safeFor = min(safeFor, k.terms.Longest)
	}
	k.safeFor.Store(int64(safeFor))
}

func (k *Keeper) timeLeft() time.Duration {
	return time.Duration(k.safeFor.Load()) - time.Since(k.began)
}

// untilRenewal is the time until two thirds of the lease are left, or until
// Longest is over if the lease already reaches that far.
func (k *Keeper) untilRenewal() time.Duration {
	if time.Duration(k.safeFor.Load()) == k.terms.Longest {
		return k.timeLeft()
	}
	return k.timeLeft() - 2*k.terms.Lease/3
}

func (k *Keeper) renewUntilEnd() {
	for k.Err() == nil {
		// A renewal that hangs leaves time for another, and never outlasts the lease.
		ctx, cancel := context.WithTimeout(k.Context, min(k.timeLeft(), k.terms.Lease/3))
		safeUntil, err := k.holder.Renew(ctx)
		cancel()

		rest := min(k.timeLeft(), k.terms.Lease/20)
		if errors.Is(err, ErrGone) {
			k.lose()
		} else if err == nil && k.Err() == nil {
			k.extendTo(safeUntil)
			rest = k.untilRenewal()
		}
		_ = backoff.Sleep(k.Context, rest)
	}
}
