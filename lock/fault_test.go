package lock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lua"
)

var longLease = lock.Config{Lease: time.Hour}

func TestUnlockWithACancelledContextReleases(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, longLease)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_ = mustLock(t, l, "a").Unlock(ctx) // on a slow machine it ends in the background
		rig.Eventually(t, "the release", func() bool { return status(t, l, "a").Holder == "" })
	})
}

func TestLostRepliesChangeNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l, relay := relayedLocker(t, d, longLease, "a")

		trap := relay.DropReply(rig.Containing(d.Prefix))
		held, err := l.TryLock(t.Context(), "a")
		if err != nil {
			t.Fatal(err)
		}
		trap.Wait(t)

		trap = relay.DropReply(rig.Containing(d.Prefix))
		unlock(t, held)
		trap.Wait(t)
		if s := status(t, l, "a"); s.Holder != "" {
			t.Fatalf("the lock is still %+v", s)
		}
	})
}

func TestAbandonedTryLeavesNoLock(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l, relay := relayedLocker(t, d, longLease, "a")
		for _, hold := range []func(rig.Match) *rig.Trap{relay.HoldReply, relay.HoldRequest} {
			trap := hold(rig.Containing(d.Prefix))
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-trap.Sprung(); cancel() }()
			if _, err := l.Lock(ctx, "a"); !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v, want the context's error", err)
			}

			held, err := l.TryLock(t.Context(), "a")
			if err != nil {
				t.Fatalf("the retry got %v", err)
			}
			unlock(t, held)
			trap.Release(t)
			if s := status(t, l, "a"); s.Holder != "" {
				t.Fatalf("the abandoned try landed: %+v", s)
			}
		}
	})
}

func TestUndoOutlastsAShortLease(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	const lease = 300 * time.Millisecond
	l, relay := relayedLocker(t, d, lock.Config{Lease: lease}, "a")
	try := relay.HoldRequest(rig.Containing(d.Prefix))
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-try.Sprung(); relay.Refuse(); cancel() }()
	if _, err := l.TryLock(ctx, "a"); err == nil {
		t.Fatal("locked in an outage")
	}

	time.Sleep(3 * lease)
	undo := relay.HoldReply(rig.Containing(d.Prefix + "queue:"))
	relay.Restore()
	undo.Release(t)
}

func TestOutageIsNotTakenForAHolder(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		t.Parallel()
		l, relay := relayedLocker(t, d, longLease, "a")
		held := mustLock(t, l, "a")
		relay.Refuse()
		if _, err := l.Lock(t.Context(), "b"); !errors.Is(err, onceward.ErrUnavailable) || errors.Is(err, lock.ErrHeld) {
			t.Fatalf("Lock got %v", err)
		}
		if err := held.Unlock(t.Context()); !errors.Is(err, onceward.ErrUnavailable) {
			t.Fatalf("Unlock got %v", err)
		}
		relay.Restore()
		mustLock(t, newLocker(t, d, longLease), "a") // released in the background
	})
}

func TestCallThatNeverReachedTheQueueLeavesNothingToUndo(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	l, relay := relayedLocker(t, d, longLease, "a")
	mustLock(t, l, "a")
	lockLater(t.Context(), l, "a")
	awaitWaiters(t, l, "a", 1)

	releases := relay.Count(rig.Containing(lua.Mutex.Release.SHA))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.Lock(ended, "a"); !errors.Is(err, context.Canceled) {
		t.Fatalf("Lock got %v", err)
	}
	// A grant waits for its key's background work.
	if _, err := l.TryLock(t.Context(), "a"); !errors.Is(err, lock.ErrHeld) || releases.Load() > 0 {
		t.Errorf("TryLock got %v, after %d releases", err, releases.Load())
	}
}

func TestOneFailedRenewalKeepsTheLock(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		t.Parallel()
		const lease = 12 * time.Second // the second try has a quarter of it, even on a busy machine
		l, relay := relayedLocker(t, d, lock.Config{Lease: lease}, "a")
		held := mustLock(t, l, "a")
		relay.HoldRequest(rig.Containing(held.ID())).Wait(t) // never answered

		time.Sleep(lease)
		if s := status(t, l, "a"); s.Holder != held.ID() || held.Context().Err() != nil {
			t.Fatalf("the lock is %+v, and its context has %v", s, context.Cause(held.Context()))
		}
		unlock(t, held)
	})
}

func TestContextEndsBeforeAnotherCanLock(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		t.Parallel()
		l, relay := relayedLocker(t, d, lock.Config{Lease: time.Second}, "a")
		err := l.With(t.Context(), "a", func(ctx context.Context, fence int64) error {
			relay.Hang()
			defer relay.Restore()
			next := mustLock(t, newLocker(t, d, longLease), "a")
			if !errors.Is(context.Cause(ctx), lock.ErrLost) || next.Fence() <= fence {
				t.Errorf("the cause is %v, and fence %d followed %d", context.Cause(ctx), next.Fence(), fence)
			}
			return nil
		})
		if !errors.Is(err, lock.ErrLost) || status(t, l, "a").Holder == "" {
			t.Fatalf("With returned %v, and left %+v", err, status(t, l, "a"))
		}
	})
}

func TestDeletedLockIsLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		renewed, unlocked := mustLock(t, newLocker(t, d, lock.Config{Lease: time.Second}), "a"), mustLock(t, newLocker(t, d, longLease), "b")
		d.Admin(t).Del(t.Context(), d.Prefix+"lock:a")
		d.Admin(t).Del(t.Context(), d.Prefix+"lock:b")
		if cause, err := awaitEnd(t, renewed.Context()), unlocked.Unlock(t.Context()); !errors.Is(cause, lock.ErrLost) || !errors.Is(err, lock.ErrLost) {
			t.Fatalf("the renewal found %v, and the unlock %v", cause, err)
		}
	})
}

func TestRenewalThatLandsAfterUnlockRevivesNothing(t *testing.T) {
	rig.Slow(t)
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		other := newLocker(t, d, longLease)
		status(t, other, "a")
		before := goleak.IgnoreCurrent()

		t.Run("race", func(t *testing.T) {
			l, relay := relayedLocker(t, d, lock.Config{Lease: 4 * time.Second}, "a")
			held := mustLock(t, l, "a")
			relay.HoldReply(rig.Containing(held.ID())).Release(t) // the script is loaded
			renewal := relay.HoldRequest(rig.Containing(held.ID()))
			renewal.Wait(t)
			unlock(t, held)
			renewal.Release(t)
		})
		if s := status(t, other, "a"); s.Holder != "" {
			t.Fatalf("the lock is back: %+v", s)
		}
		rig.Eventually(t, "every goroutine to end", func() bool {
			return goleak.Find(before, goleak.IgnoreAnyFunction("github.com/onceward/onceward/internal/runner.(*Runner).send")) == nil
		})
	})
}

func TestShortLeaseWorksFromAfar(t *testing.T) {
	rig.Slow(t)
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		l := lockerOn(t, newClient(t, relay.Client(t), d.Prefix), lock.Config{Lease: 100 * time.Millisecond})
		relay.Delay(10 * time.Millisecond)

		// redsync's own timeout, 5 ms, would fail every time. A busy machine fails only some.
		rig.Eventually(t, "a hold of three leases", func() bool {
			return l.With(t.Context(), "a", func(context.Context, int64) error { time.Sleep(300 * time.Millisecond); return nil }) == nil
		})

		relay.Delay(120 * time.Millisecond)
		if _, err := l.TryLock(t.Context(), "b"); !errors.Is(err, onceward.ErrUnavailable) {
			t.Fatalf("a grant that came after its lease gave %v", err)
		}
	})
}

func TestPrimaryDiesJustAfterAGrant(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	primary, replica := d.Servers[0], d.Servers[1]
	link := rig.NewProxy(t, primary.Addr)
	replica.Follow(t, link.Addr)
	l := newLocker(t, d, longLease)
	rig.Eventually(t, "the replica to follow through the link", func() bool {
		return replica.Info("master_link_status") == "up" && primary.OnlineReplicas() == 1 &&
			l.With(t.Context(), "warm", func(context.Context, int64) error { return nil }) == nil
	})

	confirmed := mustLock(t, l, "confirmed")
	renewing := mustLock(t, newLocker(t, d, lock.Config{Lease: time.Second}), "renewing")
	link.Hang()
	if _, err := l.TryLock(t.Context(), "unconfirmed"); !errors.Is(err, onceward.ErrUnavailable) {
		t.Fatalf("a grant that no replica has gave %v", err)
	}
	if cause := awaitEnd(t, renewing.Context()); !errors.Is(cause, lock.ErrLost) {
		t.Fatalf("renewals that no replica has gave %v", cause)
	}

	primary.Kill()
	replica.Do(t, "replicaof", "no", "one")
	successor := lockerOn(t, newClient(t, replica.Client, d.Prefix), longLease)
	if s := status(t, successor, "confirmed"); s.Holder != confirmed.ID() {
		t.Fatalf("the new primary has %+v", s)
	}
}
