package lock

import (
	"context"
	"errors"
	"slices"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

const maxNames = 64

// Lock waits for its turn and takes the lock. ctx bounds the wait, not the hold:
// the lock is renewed until [Held.Unlock].
func (l *Locker) Lock(ctx context.Context, name string) (*Held, error) {
	return l.acquire(ctx, observe.Lock, name)
}

// TryLock takes the lock if it is free and nobody is in line, and otherwise
// returns [ErrHeld].
func (l *Locker) TryLock(ctx context.Context, name string) (*Held, error) {
	return l.acquire(ctx, observe.TryLock, name)
}

// LockAll is [Locker.Lock] for up to 64 names: all of them, or after an error
// none. It takes them in sorted order, so no two calls can deadlock. The one
// fence is good for every name.
func (l *Locker) LockAll(ctx context.Context, names ...string) (*Held, error) {
	return l.acquire(ctx, observe.Lock, names...)
}

// TryLockAll is [Locker.TryLock] for several names, as [Locker.LockAll] takes them.
func (l *Locker) TryLockAll(ctx context.Context, names ...string) (*Held, error) {
	return l.acquire(ctx, observe.TryLock, names...)
}

// With calls fn while holding the lock, and releases it even if fn panics. fn's
// context is [Held.Context]. If the lock was lost, the error is an [ErrLost],
// even when fn returned nil.
//
// [ErrHeld] and [onceward.ErrUnavailable] always mean that fn did not run. If fn returns
// one from an inner call, the caller gets its text and its other causes, but it does not match.
func (l *Locker) With(ctx context.Context, name string, fn func(ctx context.Context, fence int64) error) error {
	return l.with(ctx, observe.Lock, fn, name)
}

// TryWith is [Locker.With], but returns [ErrHeld] rather than wait.
func (l *Locker) TryWith(ctx context.Context, name string, fn func(ctx context.Context, fence int64) error) error {
	return l.with(ctx, observe.TryLock, fn, name)
}

// WithAll is [Locker.With] for several names, as [Locker.LockAll] takes them.
func (l *Locker) WithAll(ctx context.Context, names []string, fn func(ctx context.Context, fence int64) error) error {
	return l.with(ctx, observe.Lock, fn, names...)
}

// TryWithAll is [Locker.WithAll], but returns [ErrHeld] rather than wait.
func (l *Locker) TryWithAll(ctx context.Context, names []string, fn func(ctx context.Context, fence int64) error) error {
	return l.with(ctx, observe.TryLock, fn, names...)
}

// Holding returns the lock on name that ctx was made under, as by [Locker.With], if that is still held.
func Holding(ctx context.Context, name string) (*Held, bool) {
	r, ok := lease.Enclosing(ctx, func(r *renewer) bool {
		return r.locker.scripts == lua.Mutex && slices.ContainsFunc((*Held)(r).attempts(), func(t *attempt) bool { return t.name == name })
	})
	return (*Held)(r), ok
}

func (l *Locker) with(ctx context.Context, how observe.Operation, fn func(context.Context, int64) error, names ...string) (err error) {
	if fn == nil {
		return errs.Invalid("the function is nil")
	}
	held, err := l.acquire(ctx, how, names...)
	if err != nil {
		return err
	}
	defer func() {
		// A release that is merely late does not undo fn's work, and is not its error.
		if lost := held.Unlock(ctx); errors.Is(lost, ErrLost) && !errors.Is(err, ErrLost) {
			err = errors.Join(lost, err)
		}
	}()
	return errs.Mask(fn(held.Context(), held.Fence()), ErrHeld, errs.ErrUnavailable, errs.ErrForeignValue, errs.ErrInvalidArgument)
}

func (l *Locker) acquire(parent context.Context, how observe.Operation, names ...string) (*Held, error) {
	ctx, current, err := l.engine().Begin(parent, how)
	if err != nil {
		return nil, err
	}
	defer current.End()

	if len(names) == 0 || len(names) > maxNames {
		return nil, errs.Invalid("%d lock names were given, and there must be from 1 to %d", len(names), maxNames)
	}
	if len(names) > 1 {
		names = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	for _, name := range names {
		if err := l.checkName(name); err != nil {
			return nil, err
		}
	}

	held := &Held{locker: l}
	if err := held.gather(ctx, names, how == observe.Lock); err != nil {
		if current.Outcome = observe.Refused; !errors.Is(err, ErrHeld) {
			err = current.Conclude(false, err)
		}
		return nil, err
	}
	current.Outcome = observe.OK
	held.keep(parent)
	return held, nil
}
