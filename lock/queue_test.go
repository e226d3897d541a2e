package lock_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

// serveInOrder lines callers up across lockers, and checks that they are served in that order.
func serveInOrder(t *testing.T, lockers []*lock.Locker, whileWaiting func()) {
	t.Helper()
	held := mustLock(t, lockers[0], "a")
	var served, want []int
	var wg sync.WaitGroup
	for i := range 12 {
		want = append(want, i)
		wg.Go(func() {
			err := lockers[i*i%len(lockers)].With(t.Context(), "a", func(context.Context, int64) error {
				served = append(served, i)
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
		awaitWaiters(t, lockers[0], "a", i+1)
	}
	whileWaiting()
	unlock(t, held)
	wg.Wait()
	if !slices.Equal(served, want) {
		t.Fatalf("served in the order %v", served)
	}
}

func TestWaitersAreServedInArrivalOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		serveInOrder(t, []*lock.Locker{newLocker(t, d, longLease), newLocker(t, d, longLease), newLocker(t, d, longLease)}, func() {})
		if keys := d.Keys(t); len(keys) != 1 || !strings.Contains(keys[0], "fence:") {
			t.Fatalf("left behind: %q", keys)
		}
	})
}

func TestQueueWorksWhereChannelsAreDenied(t *testing.T) {
	d := rig.Start(t, rig.Single)
	d.Servers[0].Do(t, "acl", "setuser", "mute", "on", ">secret", "~*", "resetchannels", "+@all")
	mute := func() *lock.Locker {
		rdb := d.Client(t, func(o *redis.UniversalOptions) { o.Username, o.Password = "mute", "secret" })
		return lockerOn(t, newClient(t, rdb, d.Prefix), longLease)
	}
	serveInOrder(t, []*lock.Locker{mute(), mute()}, func() {})
}

func TestWaitersKeepTheirOrderWhenTheQueueIsLost(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	l := newLocker(t, d, longLease)
	serveInOrder(t, []*lock.Locker{l}, func() {
		ctx, admin, keys := t.Context(), d.Admin(t), d.Keys(t)
		queue := keys[slices.IndexFunc(keys, func(key string) bool { return strings.Contains(key, "queue:") })]
		// One that is woken for nothing, as all are when the subscription changes, must not lose its place by it.
		second := admin.ZRangeArgs(ctx, redis.ZRangeArgs{Key: queue, Start: 0, Stop: "+inf", ByScore: true}).Val()[1]
		rig.Eventually(t, "the wake-up is heard", func() bool { return admin.Publish(ctx, d.Prefix+"wake:"+second[:12], second).Val() > 0 })
		time.Sleep(100 * time.Millisecond)
		admin.Del(ctx, queue)
	})
}

func TestReleaseWakesOnlyTheNextWaiter(t *testing.T) {
	d := rig.Start(t, rig.Single)
	l := newLocker(t, d, longLease)
	messages := d.Admin(t).PSubscribe(t.Context(), d.Prefix+"wake:*")
	defer messages.Close()
	if _, err := messages.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}

	held := mustLock(t, l, "a")
	first := lockLater(t.Context(), l, "a")
	awaitWaiters(t, l, "a", 1)
	second := lockLater(t.Context(), newLocker(t, d, longLease), "a")
	awaitWaiters(t, l, "a", 2)
	unlock(t, held)
	finish(t, first)
	finish(t, second)

	d.Admin(t).Publish(t.Context(), d.Prefix+"wake:", "end")
	inboxes := map[string]int{}
	for m := range messages.Channel() {
		if m.Payload == "end" {
			break
		}
		inboxes[m.Channel]++
	}
	if len(inboxes) != 2 {
		t.Fatalf("wake-ups by inbox: %v, want one in each of two", inboxes)
	}
}

func TestTryLockDoesNotJumpTheQueue(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, longLease)
		slow, relay := relayedLocker(t, d, longLease, "a")
		held := mustLock(t, l, "a")
		waiting := lockLater(t.Context(), slow, "a")
		awaitWaiters(t, l, "a", 1)

		relay.Hang()
		unlock(t, held)
		if _, err := l.TryLock(t.Context(), "a"); !errors.Is(err, lock.ErrHeld) {
			t.Fatalf("got %v, want ErrHeld", err)
		}
		relay.Restore()
		finish(t, waiting)
	})
}

func TestReleaseBeforeTheWaiterSubscribes(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, longLease)
		late, relay := relayedLocker(t, d, longLease, "a")
		held := mustLock(t, l, "a")

		subscription := relay.HoldRequest(rig.Named("subscribe"))
		waiting := lockLater(t.Context(), late, "a")
		subscription.Wait(t)
		awaitWaiters(t, l, "a", 1)
		unlock(t, held)
		finish(t, waiting)
	})
}

func TestWaiterLeavesWhenItsContextEnds(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, longLease)
		held := mustLock(t, l, "a")
		ctx, cancel := context.WithCancel(t.Context())
		leaving := []<-chan turn{lockLater(ctx, l, "a"), lockLater(ctx, l, "a")}
		awaitWaiters(t, l, "a", 2)
		staying := lockLater(t.Context(), l, "a")
		awaitWaiters(t, l, "a", 3)

		cancel()
		for _, left := range leaving {
			if err := (<-left).err; !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v, want the context's error", err)
			}
		}
		awaitWaiters(t, l, "a", 1)
		unlock(t, held)
		finish(t, staying)
	})
}

func TestAbandonedTryDoesNotRejoinTheQueue(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		l := newLocker(t, d, longLease)
		leaver, relay := relayedLocker(t, d, longLease, "a")
		mustLock(t, l, "a")
		ctx, cancel := context.WithCancel(t.Context())
		waiting := lockLater(ctx, leaver, "a")
		awaitWaiters(t, l, "a", 1)

		try := relay.HoldRequest(rig.Containing(d.Prefix + "fence:"))
		try.Wait(t)
		cancel()
		<-waiting
		awaitWaiters(t, l, "a", 0)
		try.Release(t)
		if s := status(t, l, "a"); s.Waiting != 0 {
			t.Fatalf("the waiter is back: %+v", s)
		}
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	c := newClient(t, d.Client(t), d.Prefix)
	l := lockerOn(t, c, longLease)
	mustLock(t, newLocker(t, d, longLease), "a")
	waiting := []<-chan turn{lockLater(t.Context(), l, "a"), lockLater(t.Context(), l, "a")}
	awaitWaiters(t, l, "a", 2)
	_ = c.Close()
	for _, w := range waiting {
		if err := (<-w).err; !errors.Is(err, onceward.ErrClosed) {
			t.Fatalf("got %v, want ErrClosed", err)
		}
	}
}

// It runs alone, since its hundreds of failing waiters would starve the tests that have short leases.
func TestDeadWaitersAgeOutTogether(t *testing.T) {
	rig.Slow(t)
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		t.Parallel()
		each := 10
		if d.Kind == rig.Miniredis {
			each = 1 // it is slow
		}
		l, relay := newLocker(t, d, longLease), d.Relay(t)
		held := mustLock(t, l, "a")
		rdb := relay.Client(t)
		for range 30 {
			doomed := lockerOn(t, newClient(t, rdb, d.Prefix), longLease)
			for range each {
				lockLater(t.Context(), doomed, "a")
			}
		}
		awaitWaiters(t, l, "a", 30*each)
		waiting := lockLater(t.Context(), l, "a")
		awaitWaiters(t, l, "a", 30*each+1)

		// At 3 s for each dead Client in turn, this would outlast the rig's patience.
		relay.Refuse()
		unlock(t, held)
		finish(t, waiting)
	})
}

func TestCommandsPerGrantDoNotGrowWithTheLine(t *testing.T) {
	rig.Slow(t)
	d := rig.Start(t, rig.Single)
	lockers := []*lock.Locker{newLocker(t, d, longLease), newLocker(t, d, longLease), newLocker(t, d, longLease), newLocker(t, d, longLease)}
	commands := func() float64 {
		n, _ := strconv.ParseFloat(d.Servers[0].Info("total_commands_processed"), 64)
		return n
	}
	perGrant := func(waiters int) float64 {
		const grants = 1600
		before := commands()
		var wg sync.WaitGroup
		for i := range waiters {
			wg.Go(func() {
				for range grants / waiters {
					if err := lockers[i%4].With(t.Context(), "a", func(context.Context, int64) error { return nil }); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		return (commands() - before) / grants
	}
	if few, many := perGrant(8), perGrant(800); many > 1.5*few {
		t.Fatalf("%.1f commands a grant with 8 waiters, and %.1f with 800", few, many)
	}
}

func TestManyNamesLeaveNothingBehind(t *testing.T) {
	rig.Slow(t)
	const names, together = 40_000, 500 // over twice as many names as there are slots
	d := rig.Start(t, rig.Single)
	holder, waiter := newLocker(t, d, longLease), newLocker(t, d, longLease)

	var wg sync.WaitGroup
	for worker := range together {
		wg.Go(func() {
			for i := worker; i < names; i += together {
				if err := waitOnce(t.Context(), holder, waiter, strconv.Itoa(i)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()

	admin := d.Admin(t)
	if channels := admin.PubSubChannels(t.Context(), "*").Val(); len(channels) != 1 {
		t.Errorf("subscriptions: %q", channels)
	}
	keys := d.Keys(t)
	if left := slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, "fence:") }); len(left) > 0 || len(keys) > rig.Slots {
		t.Errorf("%d keys are left, %d of them for a name", len(keys), len(left))
	}
	if lines := waiter.Lines(); lines != 0 {
		t.Errorf("%d lines are left", lines)
	}
}

// waitOnce makes waiter wait for name, and then hold it.
func waitOnce(ctx context.Context, holder, waiter *lock.Locker, name string) error {
	held, err := holder.TryLock(ctx, name)
	if err != nil {
		return err
	}
	waiting := lockLater(ctx, waiter, name)
	for s := (lock.Status{}); s.Waiting == 0 && err == nil; {
		s, err = holder.Status(ctx, name)
	}
	if err := errors.Join(err, held.Unlock(ctx)); err != nil {
		return err
	}
	got := <-waiting
	if got.err != nil {
		return got.err
	}
	return got.held.Unlock(ctx)
}

func TestOrderOutlastsAStallOfRedis(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	d := rig.Start(t, rig.Single)
	patient := func(o *redis.UniversalOptions) { o.ReadTimeout = rig.Patience }
	instance := func() *lock.Locker { return lockerOn(t, newClient(t, d.Client(t, patient), d.Prefix), longLease) }
	holder, early, late := instance(), []*lock.Locker{instance(), instance()}, instance()
	held := mustLock(t, holder, "a")

	served := make(chan int, 30)
	arrive := func(l *lock.Locker, n int) {
		go func() {
			if err := l.With(t.Context(), "a", func(context.Context, int64) error { served <- n; return nil }); err != nil {
				served <- -1
			}
		}()
	}
	for n := range 20 {
		arrive(early[n%2], n)
		awaitWaiters(t, holder, "a", n+1)
	}
	d.Servers[0].Pause(t)
	go func() { _ = held.Unlock(t.Context()) }()
	for range 10 {
		arrive(late, 20)
	}
	time.Sleep(4 * time.Second)
	d.Servers[0].Resume(t)
	for want := range 30 {
		if got := <-served; got != min(want, 20) {
			t.Fatalf("turn %d went to waiter %d", want, got)
		}
	}
}
