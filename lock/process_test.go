package lock_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

const childLease = 5 * time.Second

// holder locks, prints its fence, and when asked prints why its context has ended.
var holder = rig.NewRole("holder", func(d *rig.Deployment, _ []string) error {
	c, err := onceward.New(d.NewClient(), quiet(d.Prefix))
	if err != nil {
		return err
	}
	l, err := lock.New(c, lock.Config{Lease: childLease})
	if err != nil {
		return err
	}
	held, err := l.Lock(context.Background(), "a")
	if err != nil {
		return err
	}
	fmt.Println(held.Fence())
	_, _ = fmt.Scanln()
	fmt.Println(context.Cause(held.Context()))
	return nil
})

func TestKilledHolderFreesTheLockWithinItsLease(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		t.Parallel()
		l, child := newLocker(t, d, longLease), holder.Start(t, d)
		child.Line(t)
		waiting := lockLater(t.Context(), l, "a")
		awaitWaiters(t, l, "a", 1)
		dead := status(t, l, "a").Holder

		child.Kill()
		time.Sleep(childLease + 100*time.Millisecond)
		if s := status(t, l, "a"); s.Holder == dead {
			t.Fatalf("a lease after its death, the lock is %+v", s)
		}
		finish(t, waiting)
	})
}

func TestPausedHolderWakesToACancelledContext(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		t.Parallel()
		child := holder.Start(t, d)
		stale, _ := strconv.ParseInt(child.Line(t), 10, 64)
		child.Pause(t)
		successor := mustLock(t, newLocker(t, d, longLease), "a")

		child.Send(t, "") // read in its first instant awake
		child.Resume(t)
		if cause := child.Line(t); cause != lock.ErrLost.Error() || stale == 0 || successor.Fence() <= stale {
			t.Fatalf("the cause is %q, and fence %d followed %d", cause, successor.Fence(), stale)
		}
	})
}
