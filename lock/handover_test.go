package lock_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lua"
)

func wantHeld(t *testing.T, l *lock.Locker) {
	t.Helper()
	fixture.Is(t, fixture.Err(l.TryLock(t.Context(), "a")), lock.ErrHeld)
}

func TestTicketWorksOnceThoughRepliesAreLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		in := fixture.New(t, d)
		l, other := lockerOn(t, in.Client, lock.Config{}), newLocker(t, d, longLease)
		held := mustLock(t, l, "a")
		in.Relay.DropReply(fixture.Script(t, d, lua.LockHandOver))
		ticket := must.Get(held.HandOver(t.Context(), time.Hour))
		fixture.Is(t, held.Context().Err(), context.Canceled)
		unlock(t, held)
		wantHeld(t, other)

		resume := fixture.Script(t, d, lua.LockResume)
		fixture.HangUp(t, in.Relay.HoldReply(resume), func(ctx context.Context) (*lock.Held, error) { return l.Resume(ctx, ticket) })
		wantHeld(t, other)
		in.Relay.DropReply(resume)
		resumed := must.Get(l.Resume(t.Context(), ticket+"\n"))
		fixture.Equal(t, "whether the fence has risen", resumed.Fence() > held.Fence(), true)
		fixture.Is(t, fixture.Err(other.Resume(t.Context(), ticket)), lock.ErrNotHeld)
		unlock(t, resumed)
		fixture.Is(t, fixture.Err(other.Resume(t.Context(), ticket)), lock.ErrNotHeld)
		fixture.Is(t, fixture.Err(other.Resume(t.Context(), "a")), onceward.ErrInvalidArgument)

		held = mustLock(t, l, "a")
		fixture.HangUp(t, in.Relay.HoldReply(fixture.Script(t, d, lua.LockHandOver)), func(ctx context.Context) (string, error) {
			return held.HandOver(ctx, time.Hour)
		})
		unlock(t, mustLock(t, other, "a"))
	})
}

func inBubble(t *testing.T, test func(t *testing.T, m *miniredis.Miniredis, instance func(lock.Config) (*lock.Locker, *onceward.Client))) {
	synctest.Test(t, func(t *testing.T) {
		m, rdb := fixture.InBubble(t)
		test(t, m, func(config lock.Config) (*lock.Locker, *onceward.Client) {
			c := fixture.On(t, rdb, onceward.Config{}).Client
			return lockerOn(t, c, config), c
		})
	})
}

func TestRevokedHolderIsToldBeforeItsLockIsFree(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *miniredis.Miniredis, instance func(lock.Config) (*lock.Locker, *onceward.Client)) {
		l, _ := instance(lock.Config{Label: "web-1"})
		stuck := mustLock(t, l, "a")
		fixture.Is(t, l.Revoke(t.Context(), "a", "another"), lock.ErrNotHeld)
		must.OK(t, l.Revoke(t.Context(), "a", status(t, l, "a").Holder))
		fixture.Equal(t, "the label", status(t, l, "a").Label, "web-1")
		time.Sleep(4 * time.Second)
		fixture.Is(t, context.Cause(stuck.Context()), lock.ErrLost)
		wantHeld(t, l)
		time.Sleep(6100 * time.Millisecond)
		unlock(t, must.Get(l.TryLock(t.Context(), "a")))
	})
}

func TestShortestHoldKeepsAReleasedLockTaken(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *miniredis.Miniredis, instance func(lock.Config) (*lock.Locker, *onceward.Client)) {
		l, _ := instance(lock.Config{ShortestHold: time.Minute})
		began := time.Now()
		must.OK(t, l.TryWithAll(t.Context(), []string{"a", "b"}, func(ctx context.Context, _ int64) error {
			_, holdsB := lock.Holding(ctx, "b")
			_, holdsC := lock.Holding(ctx, "c")
			fixture.Equal(t, "what is held", [2]bool{holdsB, holdsC}, [2]bool{true, false})
			time.Sleep(20 * time.Second)
			return nil
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := l.Lock(ctx, "a")
		fixture.Is(t, err, lock.ErrHeld)
		fixture.Is(t, err, context.DeadlineExceeded)
		unlock(t, mustLock(t, l, "a"))
		fixture.Equal(t, "when it was free", time.Since(began).Round(time.Second), time.Minute)
	})
}

func TestLeaderCampaignsThroughAnOutageAndStepsDownAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, m *miniredis.Miniredis, instance func(lock.Config) (*lock.Locker, *onceward.Client)) {
		var leaders, terms atomic.Int32
		lead := func(ctx context.Context, l *lock.Locker) *fixture.Pending[bool] {
			return fixture.Go(t, func() (bool, error) {
				return true, l.Lead(ctx, "a", func(ctx context.Context, _ int64) error {
					terms.Add(1)
					leaders.Add(1)
					defer leaders.Add(-1)
					<-ctx.Done()
					return ctx.Err()
				})
			})
		}
		after := func(d time.Duration, want [2]int32) {
			t.Helper()
			time.Sleep(d)
			fixture.Equal(t, "leaders and terms", [2]int32{leaders.Load(), terms.Load()}, want)
		}
		first, _ := instance(lock.Config{})
		second, secondClient := instance(lock.Config{})
		ctx, resign := context.WithCancel(t.Context())
		firstCampaign := lead(ctx, first)
		after(time.Second, [2]int32{1, 1})
		m.SetError("LOADING Redis is loading the dataset in memory")
		after(30*time.Second, [2]int32{0, 1})
		m.SetError("")
		after(2*time.Second, [2]int32{1, 2})

		secondCampaign := lead(t.Context(), second)
		after(time.Minute, [2]int32{1, 2})
		resign()
		after(5*time.Millisecond, [2]int32{1, 3})
		fixture.Is(t, firstCampaign.Err(), context.Canceled)
		must.OK(t, secondClient.Shutdown(t.Context()))
		fixture.Is(t, secondCampaign.Err(), onceward.ErrClosed)
		fixture.Is(t, first.Lead(t.Context(), "a", func(context.Context, int64) error { return io.EOF }), io.EOF)
	})
}

func TestQuorumSaysWhatItDoesNotSupport(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	l := must.Get(lock.NewQuorum([]*onceward.Client{newClient(t, d.Client(t), d.Prefix+"1"), newClient(t, d.Client(t), d.Prefix+"2")}, longLease))
	held := mustLock(t, l, "a")
	fixture.Is(t, fixture.Err(held.HandOver(t.Context(), time.Minute)), onceward.ErrInvalidArgument, "one server")
	fixture.Is(t, l.Revoke(t.Context(), "a", held.ID()), onceward.ErrInvalidArgument, "quorum")
	must.OK(t, held.Context().Err())
}
