package lock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

// A guarded is a resource that fails the test when it has two holders at once,
// or a fence that does not rise.
type guarded struct {
	hold time.Duration // beyond a moment
	uses atomic.Int64

	mu     sync.Mutex
	inside context.Context
	fence  int64
}

func (g *guarded) use(held context.Context, fence int64) error {
	if err := g.enter(held, fence); err != nil {
		return err
	}
	time.Sleep(g.hold + 100*time.Microsecond)
	g.uses.Add(1)

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inside == held {
		g.inside = nil
	}
	return nil
}

// enter does not count a holder whose lease ended while the machine stalled.
func (g *guarded) enter(held context.Context, fence int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case held.Err() != nil:
		return nil
	case g.inside != nil && g.inside.Err() == nil:
		return errors.New("two holders")
	case fence <= g.fence:
		return fmt.Errorf("fence %d came after %d", fence, g.fence)
	}
	g.inside, g.fence = held, fence
	return nil
}

func TestOneHolderAtATimeWithRisingFences(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		var account guarded
		var wg sync.WaitGroup
		for range 3 {
			l := newLocker(t, d, lock.Config{})
			for range 4 {
				wg.Go(func() {
					for range 8 {
						if err := l.With(t.Context(), "a", account.use); err != nil {
							t.Error(err)
						}
					}
				})
			}
		}
		wg.Wait()
		if account.uses.Load() != 96 {
			t.Fatalf("%d uses, want 96", account.uses.Load())
		}
	})
}

func TestTryLockAndStatus(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, lock.Config{Lease: time.Hour, Label: "web 1"})
		held := mustLock(t, l, "a")
		if err := l.TryWith(t.Context(), "a", func(context.Context, int64) error { return errors.New("ran") }); !errors.Is(err, lock.ErrHeld) {
			t.Fatalf("got %v, want ErrHeld", err)
		}
		if s := status(t, l, "a"); s.Holder != held.ID() || !strings.HasSuffix(s.Holder, " web 1") || s.Lease < 58*time.Minute || s.Waiting != 0 {
			t.Fatalf("got %+v", s)
		}

		mustLock(t, l, "b")
		var names []string
		for s, err := range l.All(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			names = append(names, s.Name)
		}
		if slices.Sort(names); !slices.Equal(names, []string{"a", "b"}) {
			t.Fatalf("All listed %q", names)
		}

		unlock(t, held)
		unlock(t, held)
		if s := status(t, l, "a"); s != (lock.Status{Name: "a"}) || held.Context().Err() == nil {
			t.Fatalf("after Unlock got %+v, and the context has %v", s, held.Context().Err())
		}
	})
}

func TestUncontendedLockIsOneRoundTripEachWay(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l, relay := relayedLocker(t, d, lock.Config{Lease: time.Hour}, "a")
		before := relay.RoundTrips()
		held := mustLock(t, l, "a")
		locked := relay.RoundTrips()
		unlock(t, held)
		if locked-before != 1 || relay.RoundTrips()-locked != 1 {
			t.Fatalf("%d round trips to lock and %d to unlock", locked-before, relay.RoundTrips()-locked)
		}
	})
}

func TestFenceRisesThroughAFlushAndAClockStep(t *testing.T) {
	d := rig.Start(t, rig.Miniredis)
	l := newLocker(t, d, lock.Config{})
	var account guarded
	for _, upset := range []func(){func() {}, d.Mini.FlushAll, func() { d.Mini.SetTime(time.Now().Add(-time.Hour)) }, func() {}} {
		upset()
		if err := l.With(t.Context(), "a", account.use); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFenceKeepsEveryDigitOfItsCounter(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, lock.Config{})
		unlock(t, mustLock(t, l, "a"))
		const ahead = 4_000_000_000_000_001
		d.Admin(t).Set(t.Context(), d.Keys(t)[0], ahead, time.Hour)
		if got := mustLock(t, l, "a").Fence(); got != ahead+1 {
			t.Fatalf("got the fence %d, want %d", got, ahead+1)
		}
	})
}

func TestAnyNameWorks(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, lock.Config{})
		for _, name := range []string{"{", "}", "{}", "}{", "a{b}c", "{}{x}", "{{x}}", "\x00\xff\r\n", "名前", strings.Repeat("n", 1024)} {
			held := mustLock(t, l, name)
			waiting := lockLater(t.Context(), l, name)
			awaitWaiters(t, l, name, 1)
			unlock(t, held)
			finish(t, waiting)
		}
	})
}

func TestWithReleasesAfterAPanic(t *testing.T) {
	l := newLocker(t, rig.Shared(t, rig.Miniredis), lock.Config{})
	defer func() {
		if got := recover(); got != "boom" || status(t, l, "a").Holder != "" {
			t.Fatalf("recovered %v, and the lock is %+v", got, status(t, l, "a"))
		}
	}()
	_ = l.With(t.Context(), "a", func(context.Context, int64) error { panic("boom") })
}

func TestHoldOutlivesTheCallersContextButKeepsItsValues(t *testing.T) {
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
	err := newLocker(t, rig.Shared(t, rig.Miniredis), lock.Config{}).With(ctx, "a", func(ctx context.Context, _ int64) error {
		if cancel(); ctx.Value(key{}) != "value" {
			t.Error("the value is gone")
		}
		return ctx.Err()
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLongestHoldEndsTheContextAndTheRenewal(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, lock.Config{Lease: time.Second, LongestHold: 50 * time.Millisecond})
		held := mustLock(t, l, "a")
		if cause := awaitEnd(t, held.Context()); !errors.Is(cause, lock.ErrHeldTooLong) {
			t.Fatalf("the cause is %v", cause)
		}
		mustLock(t, newLocker(t, d, lock.Config{}), "a")
		if err := held.Unlock(t.Context()); !errors.Is(err, lock.ErrLost) || status(t, l, "a").Holder == "" {
			t.Fatalf("Unlock returned %v, and left %+v", err, status(t, l, "a"))
		}
	})
}

func TestStockRedsyncAndOncewardExcludeEachOther(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := lockerOn(t, newClient(t, d.Client(t), d.Prefix+"own:"), lock.Config{BareNames: true})
		name := d.Prefix + "account:7"
		stock := redsync.New(goredis.NewPool(d.Admin(t))).NewMutex(name, redsync.WithExpiry(time.Hour))

		held := mustLock(t, l, name)
		if stock.TryLock() == nil {
			t.Fatal("redsync took a lock that Onceward holds")
		}
		unlock(t, held)

		if err := stock.TryLock(); err != nil {
			t.Fatal(err)
		}
		waiting := lockLater(t.Context(), l, name)
		awaitWaiters(t, l, name, 1)
		if s := status(t, l, name); s.Holder != stock.Value() || len(s.Holder) != len(held.ID()) {
			t.Fatalf("got %+v, and Onceward's value was %q", s, held.ID())
		}
		if _, err := stock.Unlock(); err != nil {
			t.Fatal(err)
		}
		finish(t, waiting)
	})
}

func TestShutdownWaitsForHeldLocks(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	c := newClient(t, d.Client(t), d.Prefix)
	l := lockerOn(t, c, lock.Config{})
	held := mustLock(t, l, "a")

	done := make(chan error, 1)
	go func() { done <- c.Shutdown(t.Context()) }()
	rig.Eventually(t, "new calls to be refused", func() bool {
		_, err := l.TryLock(t.Context(), "a")
		return errors.Is(err, onceward.ErrClosed)
	})
	if err := l.With(held.Context(), "b", func(context.Context, int64) error { return nil }); err != nil || len(done) > 0 {
		t.Fatalf("a call within the lock got %v, and Shutdown has returned: %v", err, len(done) > 0)
	}
	unlock(t, held)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	c, ctx := newClient(t, d.Client(t), d.Prefix), t.Context()
	l := lockerOn(t, c, lock.Config{BareNames: true})
	for cause, err := range map[string]error{
		"Client is nil":   second(lock.New(nil, lock.Config{})),
		"no Client":       second(lock.NewQuorum(nil, lock.Config{})),
		"twice":           second(lock.NewQuorum([]*onceward.Client{c, c}, lock.Config{})),
		"Lease is -1s":    second(lock.New(c, lock.Config{Lease: -time.Second})),
		"LongestHold":     second(lock.New(c, lock.Config{LongestHold: time.Microsecond})),
		"name is empty":   second(l.Lock(ctx, "")),
		"1025 bytes":      second(l.TryLock(ctx, strings.Repeat("n", 1025))),
		"0 lock names":    second(l.LockAll(ctx)),
		"65 lock names":   second(l.LockAll(ctx, make([]string, 65)...)),
		"Client's Prefix": second(l.Lock(ctx, d.Prefix+"run:0::7")),
		"function is nil": l.With(ctx, "a", nil),
	} {
		if !errors.Is(err, onceward.ErrInvalidArgument) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an invalid argument that names %q", err, cause)
		}
	}

	d.Admin(t).HSet(ctx, d.Prefix+"lock:hash", "field", "value")
	d.Admin(t).Expire(ctx, d.Prefix+"lock:hash", time.Hour)
	if _, err := lockerOn(t, c, lock.Config{}).Lock(ctx, "hash"); !errors.Is(err, onceward.ErrForeignValue) {
		t.Errorf("got %v, want ErrForeignValue", err)
	}
}

func second[T any](_ T, err error) error { return err }
