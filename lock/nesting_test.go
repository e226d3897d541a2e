package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

func TestHolderCannotWaitForItsOwnLock(t *testing.T) {
	in := fixture.New(t, rig.Shared(t, rig.Miniredis))
	l, other := lockerOn(t, in.Client, lock.Config{}), lockerOn(t, in.Client, lock.Config{Label: "other"})
	held := mustLock(t, l, "a", "b")
	run := in.Begin(held.Context(), onceward.Key{ID: "order"})
	ctx, cancel := context.WithTimeout(run.Context, 5*time.Second)
	defer cancel()

	fixture.Is(t, other.With(ctx, "c", func(ctx context.Context, _ int64) error {
		return other.With(ctx, "b", func(context.Context, int64) error { return nil })
	}), lock.ErrAlreadyHeld)
	fixture.Is(t, fixture.Err(l.TryLock(ctx, "a")), lock.ErrAlreadyHeld)
	fixture.Is(t, fixture.Err(l.TryLock(ctx, "a")), lock.ErrHeld)

	unlock(t, held)
	finish(t, lockLater(ctx, l, "a"))
	run.Succeed("receipt")
}
