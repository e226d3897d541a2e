package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lua"
)

func newSemaphore(t *testing.T, d *rig.Deployment, limit int, config lock.Config) (*lock.Semaphore, *fixture.Instance) {
	in := fixture.New(t, d)
	return must.Get(lock.NewSemaphore(in.Client, limit, config)), in
}

func awaitShared(t *testing.T, read func(context.Context, string) (lock.SharedStatus, error), holders, waiting int) {
	t.Helper()
	rig.Eventually(t, "the holders and waiters", func() bool {
		s := must.Get(read(t.Context(), "a"))
		return len(s.Holders) == holders && s.Waiting == waiting
	})
}

func TestHeavyAcquirerIsServedInItsTurn(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		s, _ := newSemaphore(t, d, 5, lock.Config{Label: "web 1*9"})
		other, _ := newSemaphore(t, d, 5, lock.Config{})
		first, second := must.Get(s.Acquire(t.Context(), "a", 2)), must.Get(s.TryAcquire(t.Context(), "a", 1))
		status := must.Get(other.Status(t.Context(), "a"))
		if status.Free != 2 || status.Holders[0].Label != "web 1*9" || second.Fence() <= first.Fence() {
			t.Errorf("%+v, with fences %d and %d", status, first.Fence(), second.Fence())
		}
		heavy := fixture.Go(t, func() (*lock.Held, error) { return other.Acquire(t.Context(), "a", 5) })
		awaitShared(t, s.Status, 2, 1)
		fixture.Is(t, fixture.Err(s.TryAcquire(t.Context(), "a", 1)), lock.ErrHeld)
		var light []*fixture.Pending[*lock.Held]
		for range 5 {
			light = append(light, fixture.Go(t, func() (*lock.Held, error) { return s.Acquire(t.Context(), "a", 1) }))
		}
		awaitShared(t, s.Status, 2, 6)

		unlock(t, first)
		unlock(t, second)
		heavy.Value()
		awaitShared(t, s.Status, 1, 5)
		unlock(t, heavy.Value())
		awaitShared(t, s.Status, 5, 0)
		for _, pending := range light {
			unlock(t, pending.Value())
		}
		fixture.Equal(t, "the free permits", must.Get(s.Status(t.Context(), "a")).Free, 5)
		fixture.Is(t, fixture.Err(s.Acquire(t.Context(), "a", 6)), onceward.ErrInvalidArgument, "limit of 5")
	})
}

func TestPermitsAreCountedOnceAndComeBackFromTheDead(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		s, in := newSemaphore(t, d, 5, lock.Config{Lease: 2 * time.Second})
		other, _ := newSemaphore(t, d, 5, lock.Config{})
		trap := in.Relay.DropReply(fixture.Script(t, d, lua.Semaphore.Acquire))
		dead := must.Get(s.Acquire(t.Context(), "a", 3))
		trap.Wait(t)
		living := must.Get(other.TryAcquire(t.Context(), "a", 2))
		in.Relay.Hang()
		heir := must.Get(other.Acquire(t.Context(), "a", 3))
		fixture.Is(t, context.Cause(dead.Context()), lock.ErrLost)
		fixture.Is(t, fixture.Err(other.TryAcquire(t.Context(), "a", 1)), lock.ErrHeld)
		unlock(t, living)
		unlock(t, heir)
	})
}

func TestWriterWaitsForReadersAndLaterReadersForIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		rw := must.Get(lock.NewRW(fixture.New(t, d).Client, lock.Config{}))
		readers := []*lock.Held{must.Get(rw.RLock(t.Context(), "a")), must.Get(rw.TryRLock(t.Context(), "a"))}
		fixture.Is(t, fixture.Err(rw.TryLock(t.Context(), "a")), lock.ErrHeld)
		writer := fixture.Go(t, func() (*lock.Held, error) { return rw.Lock(t.Context(), "a") })
		awaitShared(t, rw.Status, 2, 1)
		fixture.Is(t, fixture.Err(rw.TryRLock(t.Context(), "a")), lock.ErrHeld)
		for _, reader := range readers {
			unlock(t, reader)
		}
		writer.Value()
		fixture.Is(t, fixture.Err(rw.TryRLock(t.Context(), "a")), lock.ErrHeld)
		unlock(t, writer.Value())
		unlock(t, must.Get(rw.TryRLock(t.Context(), "a")))
	})
}

func TestRevokedPermitsStayTakenUntilTheirHolderLetsGo(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		s, _ := newSemaphore(t, d, 2, lock.Config{})
		held := must.Get(s.Acquire(t.Context(), "a", 2))
		must.OK(t, s.Revoke(t.Context(), "a", held.ID()))
		fixture.Is(t, s.Revoke(t.Context(), "a", "used"), lock.ErrNotHeld)
		fixture.Is(t, fixture.Err(s.TryAcquire(t.Context(), "a", 1)), lock.ErrHeld)
		fixture.Is(t, held.Unlock(t.Context()), lock.ErrLost)
		unlock(t, must.Get(s.TryAcquire(t.Context(), "a", 2)))
	})
}
