package lease

import "context"

type keeperKey struct{}

// Value has the parent's values, and lets this package find the Keeper.
func (k *Keeper) Value(key any) any {
	if key == (keeperKey{}) {
		return k
	}
	return k.Context.Value(key)
}

// Within reports whether ctx descends from that of a run or a lock.
func Within(ctx context.Context) bool { return ctx.Value(keeperKey{}) != nil }

// Enclosing returns the holder of type H, among those that a call with ctx is
// nested in and that still have their lease, for which match is true.
func Enclosing[H Holder](ctx context.Context, match func(H) bool) (holder H, found bool) {
	for k := enclosing(ctx); k != nil; k = k.outer {
		if holder, ok := k.holder.(H); ok && k.Err() == nil && match(holder) {
			return holder, true
		}
	}
	return holder, false
}

// enclosing returns the Keeper that a call with ctx may be nested in. There is none
// if ctx can never end, as after context.WithoutCancel.
func enclosing(ctx context.Context) *Keeper {
	k, _ := ctx.Value(keeperKey{}).(*Keeper)
	if k == nil || ctx.Done() == nil {
		return nil
	}
	return k
}

// inherited returns the failure of the lease around k, if that has reached the context
// that k was made with. It does not reach one that was cut loose and then given a timeout.
func (k *Keeper) inherited() error {
	// Unlike Err, Cause waits until the contexts made from outer have ended too.
	if k.outer == nil || k.outer.Err() == nil || context.Cause(k.outer.Context) == nil || k.parent.Err() == nil {
		return nil
	}
	return k.outer.failure
}
