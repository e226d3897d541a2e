package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

func startFive(t *testing.T) (five []*rig.Deployment) {
	t.Helper()
	for range 5 {
		five = append(five, rig.Start(t, rig.Single))
	}
	return five
}

func newQuorum(t *testing.T, servers []*rig.Deployment, config lock.Config, tweaks ...rig.Tweak) *lock.Locker {
	t.Helper()
	var clients []*onceward.Client
	for _, d := range servers {
		clients = append(clients, newClient(t, d.Client(t, tweaks...), d.Prefix))
	}
	l, err := lock.NewQuorum(clients, config)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestQuorumDoesNotWaitForAMinority(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	five := startFive(t)
	// With no timeout, any wait for the hanging server would never end.
	l := newQuorum(t, five, longLease, func(o *redis.UniversalOptions) { o.ReadTimeout = -1 })
	unlock(t, mustLock(t, l, "a"))
	five[0].Servers[0].Pause(t)
	five[1].Servers[0].Kill()

	held := mustLock(t, l, "b")
	if s := status(t, l, "b"); s.Holder != held.ID() {
		t.Fatalf("got %+v", s)
	}
	if _, err := l.TryLock(t.Context(), "b"); !errors.Is(err, lock.ErrHeld) {
		t.Fatalf("got %v, want ErrHeld", err)
	}
	unlock(t, held)

	// A split vote is given back.
	five[2].Admin(t).Set(t.Context(), five[2].Prefix+"lock:c", "a rival", time.Hour)
	if _, err := l.TryLock(t.Context(), "c"); !errors.Is(err, lock.ErrHeld) {
		t.Fatalf("got %v, want ErrHeld", err)
	}
	five[2].Admin(t).Del(t.Context(), five[2].Prefix+"lock:c")
	unlock(t, mustLock(t, l, "c"))

	five[0].Servers[0].Kill()
	five[2].Servers[0].Kill()
	if _, err := l.TryLock(t.Context(), "d"); !errors.Is(err, onceward.ErrUnavailable) {
		t.Fatalf("with a majority away got %v", err)
	}
}

func TestQuorumFenceOutlivesTheServerThatChoseIt(t *testing.T) {
	five := startFive(t)
	l := newQuorum(t, five, longLease)
	five[3].Servers[0].Kill()
	five[4].Servers[0].Kill()
	unlock(t, mustLock(t, l, "a"))
	for _, key := range five[0].Keys(t) {
		if strings.Contains(key, "fence:") {
			five[0].Admin(t).Set(t.Context(), key, 4_000_000_000_000_000, time.Hour) // its clock ran ahead
		}
	}
	first := mustLock(t, l, "a")
	unlock(t, first)

	five[3].Servers[0].Restart(t)
	five[4].Servers[0].Restart(t)
	five[0].Servers[0].Kill()
	if next := mustLock(t, l, "a"); first.Fence() < 4e15 || next.Fence() <= first.Fence() {
		t.Fatalf("fence %d followed %d", next.Fence(), first.Fence())
	}
}

func TestQuorumHasOneHolderWhileAChangingTwoAreDown(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	const lease = time.Second
	five := startFive(t)
	ctx, stop := context.WithCancel(t.Context())

	account := guarded{hold: 20 * time.Millisecond} // longer than a rival takes to lock
	var wg sync.WaitGroup
	for range 4 {
		l := newQuorum(t, five, lock.Config{Lease: lease})
		wg.Go(func() {
			for ctx.Err() == nil {
				_ = l.With(ctx, "a", func(held context.Context, fence int64) error {
					if err := account.use(held, fence); err != nil {
						t.Error(err)
					}
					return nil
				})
				time.Sleep(time.Millisecond)
			}
		})
	}

	random := rand.New(rand.NewPCG(1, 0))
	for range 5 {
		down := random.Perm(5)[:2]
		for _, i := range down {
			five[i].Servers[0].Kill()
		}
		uses := account.uses.Load()
		time.Sleep(lease)
		rig.Eventually(t, "grants with two servers down", func() bool { return account.uses.Load() > uses+10 })
		for _, i := range down {
			five[i].Servers[0].Restart(t) // empty
		}
	}
	stop()
	wg.Wait()
}

func TestQuorumLockOutlivesARollingRestart(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	three := []*rig.Deployment{rig.Start(t, rig.Single), rig.Start(t, rig.Single), rig.Start(t, rig.Single)}
	slowest := rig.NewProxy(t, three[0].Addrs[0]) // so that renewals end before it has answered
	slowest.Delay(10 * time.Millisecond)
	three[0].Addrs = []string{slowest.Addr}
	l := newQuorum(t, three, lock.Config{Lease: 3 * time.Second})
	held := mustLock(t, l, "a")
	for _, d := range three {
		d.Servers[0].Restart(t)
		rig.Eventually(t, "the lock is put back", func() bool {
			return held.Context().Err() != nil || d.Servers[0].Client.Get(t.Context(), d.Prefix+"lock:a").Val() == held.ID()
		})
	}
	unlock(t, held)
	if next := mustLock(t, l, "a"); next.Fence() <= held.Fence() {
		t.Errorf("the fence went from %d to %d", held.Fence(), next.Fence())
	}
}

func TestQuorumLockIsNotPutBackWithoutAMajority(t *testing.T) {
	t.Parallel()
	three := []*rig.Deployment{rig.Start(t, rig.Single), rig.Start(t, rig.Single), rig.Start(t, rig.Single)}
	held := mustLock(t, newQuorum(t, three, lock.Config{Lease: 3 * time.Second}), "a")
	for _, d := range three[:2] {
		d.Servers[0].Do(t, "set", d.Prefix+"lock:a", "a rival that comes and goes", "px", 1500)
	}
	if err := awaitEnd(t, held.Context()); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("got %v, want ErrLost", err)
	}
}
