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

// enclosing returns the Keeper that a call with ctx is nested in. There is none
// if the caller has cut ctx loose from it, as context.WithoutCancel does.
func enclosing(ctx context.Context) *Keeper {
	k, _ := ctx.Value(keeperKey{}).(*Keeper)
	// Unlike Err, Cause waits until the contexts made from k have ended too.
	if k == nil || ctx.Done() == nil || (context.Cause(k.Context) != nil && ctx.Err() == nil) {
		return nil
	}
	return k
}
