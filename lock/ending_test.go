package lock_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

func TestShutdownAndCloseSendWaitersAwayQuietly(t *testing.T) {
	for name, stop := range map[string]func(*onceward.Client) error{
		"Close": (*onceward.Client).Close, "Shutdown": func(c *onceward.Client) error { return c.Shutdown(context.Background()) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, rdb := fixture.InBubble(t)
				leader, standby := lockerOn(t, fixture.On(t, rdb, onceward.Config{}).Client, lock.Config{}), fixture.On(t, rdb, onceward.Config{})
				held, waiting := mustLock(t, leader, "a"), lockerOn(t, standby.Client, lock.Config{})
				turns := []<-chan turn{lockLater(t.Context(), waiting, "a"), lockLater(t.Context(), waiting, "a")}
				awaitWaiters(t, leader, "a", 2)

				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				stopped := fixture.Go(t, func() (bool, error) { return true, stop(standby.Client) })
				for _, waiter := range turns {
					select {
					case got := <-waiter:
						fixture.Is(t, got.err, onceward.ErrClosed)
					case <-ctx.Done():
						t.Fatal("a waiter stayed")
					}
				}
				must.OK(t, stopped.Err())
				fixture.Equal(t, "waiters", status(t, leader, "a").Waiting, 0)
				unlock(t, held)
				again, err := leader.TryLock(t.Context(), "a")
				must.OK(t, err)
				unlock(t, again)
				fixture.Equal(t, "the log", standby.Log(), "")
			})
		})
	}
}

func TestWaitWithinAHeldLockOutlastsShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		leaving := fixture.On(t, rdb, onceward.Config{})
		l, other := lockerOn(t, leaving.Client, lock.Config{}), lockerOn(t, fixture.On(t, rdb, onceward.Config{}).Client, lock.Config{})
		outer, rival := mustLock(t, l, "outer"), mustLock(t, other, "inner")
		inner := lockLater(outer.Context(), l, "inner")
		awaitWaiters(t, other, "inner", 1)
		stopped := fixture.Go(t, func() (bool, error) { return true, leaving.Shutdown(t.Context()) })
		time.Sleep(time.Second)
		unlock(t, rival)
		finish(t, inner)
		unlock(t, outer)
		must.OK(t, stopped.Err())
	})
}

func TestCloseEndsTheContextOfAHeldLock(t *testing.T) {
	in := fixture.New(t, rig.Shared(t, rig.Miniredis))
	held := mustLock(t, lockerOn(t, in.Client, lock.Config{}), "a")
	must.OK(t, in.Close())
	fixture.Is(t, context.Cause(held.Context()), lock.ErrLost)
}

func TestLockIsFreeWhenItsLongestHoldIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		l := lockerOn(t, fixture.On(t, rdb, onceward.Config{}).Client, lock.Config{LongestHold: 2 * time.Second})
		began, forgotten := time.Now(), mustLock(t, l, "a")
		next := mustLock(t, l, "a")
		fixture.Equal(t, "the wait", time.Since(began).Round(100*time.Millisecond), 2*time.Second)
		fixture.Is(t, forgotten.Unlock(t.Context()), lock.ErrHeldTooLong)
		unlock(t, next)
	})
}

func TestErrorOfAnInnerCallIsNotTheOuterLocksVerdict(t *testing.T) {
	in := fixture.New(t, rig.Shared(t, rig.Miniredis))
	l := lockerOn(t, in.Client, lock.Config{})
	for _, verdict := range []error{lock.ErrHeld, onceward.ErrUnavailable, onceward.ErrClosed} {
		err := l.TryWith(t.Context(), "a", func(context.Context, int64) error { return fmt.Errorf("%w: %w", verdict, io.EOF) })
		fixture.Is(t, err, io.EOF, verdict.Error())
		fixture.Equal(t, "it says that the function did not run", errors.Is(err, verdict), false)
	}

	// A lock is no run, so what its function says of its effect reaches the run around it.
	key := onceward.Key{ID: "order"}
	_, err := onceward.Do(t.Context(), in.Client, key, func(ctx context.Context) (bool, error) {
		return false, l.With(ctx, "a", func(context.Context, int64) error { return onceward.NotDone(onceward.ErrUnavailable) })
	})
	fixture.Equal(t, "the error", err.Error(), onceward.ErrUnavailable.Error())
	in.WantState(key, onceward.Absent)
}
