package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

func TestTransfersInAnyOrderDoNotDeadlock(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		accounts := map[string]*guarded{"a": {}, "b": {}, "c": {}}
		var wg sync.WaitGroup
		for seed := range uint64(6) {
			l, random := newLocker(t, d, lock.Config{}), rand.New(rand.NewPCG(seed, 0))
			wg.Go(func() {
				for range 8 {
					order := random.Perm(3)
					from, to := "abc"[order[0]:][:1], "abc"[order[1]:][:1]
					err := l.WithAll(ctx, []string{from, to, from}, func(held context.Context, fence int64) error {
						return errors.Join(accounts[from].use(held, fence), accounts[to].use(held, fence))
					})
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
	})
}

func TestSeveralNamesAreAllOrNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, longLease)
		mustLock(t, l, "c")
		if _, err := l.TryLockAll(t.Context(), "c", "a", "b"); !errors.Is(err, lock.ErrHeld) {
			t.Fatalf("got %v, want ErrHeld", err)
		}

		ctx, cancel := context.WithCancel(t.Context())
		waiting := lockLater(ctx, l, "c", "a", "b")
		awaitWaiters(t, l, "c", 1)
		cancel()
		if err := (<-waiting).err; !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v, want the context's error", err)
		}
		mustLock(t, l, "a", "b")
	})
}

func TestFirstNameIsRenewedWhileWaitingForTheNext(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		t.Parallel()
		const lease = 6 * time.Second
		l := newLocker(t, d, lock.Config{Lease: lease})
		held := mustLock(t, newLocker(t, d, longLease), "b")
		waiting := lockLater(t.Context(), l, "a", "b")
		awaitWaiters(t, l, "b", 1)
		time.Sleep(2 * lease)
		unlock(t, held)
		finish(t, waiting)
	})
}

func TestOneFenceIsGoodForEveryName(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, longLease)
		unlock(t, mustLock(t, l, "a"))
		if counter := d.Keys(t)[0]; strings.Contains(counter, "fence:") {
			d.Admin(t).Set(t.Context(), counter, 4_000_000_000_000_000, time.Hour) // a server whose clock ran ahead
		}
		both := mustLock(t, l, "a", "b")
		unlock(t, both)
		if next := mustLock(t, l, "b"); both.Fence() < 4e15 || next.Fence() <= both.Fence() {
			t.Fatalf("fence %d followed %d", next.Fence(), both.Fence())
		}
	})
}
