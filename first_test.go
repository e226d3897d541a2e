package onceward_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

func (suite) FirstHasOneWinnerAKey(t *testing.T, d *rig.Deployment) {
	instances := []*fixture.Instance{fixture.New(t, d), fixture.New(t, d)}
	var wins [20]atomic.Int32
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() {
			for k, key := range numbered(len(wins)) {
				if first, err := instances[i%2].First(t.Context(), key, time.Hour); err != nil {
					t.Error(err)
				} else if first {
					wins[k].Add(1)
				}
			}
		})
	}
	callers.Wait()
	for k := range wins {
		fixture.Equal(t, "winners", wins[k].Load(), 1)
	}
}

func (suite) FirstIsTrueAfterLostReply(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.GuardClaim))
	a.WantFirst(order, true)
	lost.Wait(t)
	a.WantFirst(order, false)
}

func (suite) RepeatIsFalseAfterLostReply(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	a.WantFirst(order, true)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.GuardClaim))
	a.WantFirst(order, false)
	lost.Wait(t)
	a.WantFirst(order, false) // what the resend gave back was not the winner's guard
}

// The fault that First is there to mend.
func TestPlainSetNXIsFalseAfterLostReply(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	relay := d.Relay(t)
	relay.DropReply(rig.Containing(d.Prefix))
	won, err := relay.Client(t).SetNX(t.Context(), d.Prefix+"plain", 1, time.Hour).Result()
	must.OK(t, err)
	fixture.Equal(t, "what the only caller hears", won, false)
}

func hangUpOnFirst(t *testing.T, in *fixture.Instance, trap *rig.Trap) {
	t.Helper()
	fixture.HangUp(t, trap, func(ctx context.Context) (bool, error) { return in.First(ctx, order, time.Hour) })
}

func (suite) FirstRetriedAfterHangUpIsNoRepeat(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	undo := a.Relay.HoldRequest(fixture.Script(t, d, lua.GuardUndo))
	hangUpOnFirst(t, a, a.Relay.HoldReply(fixture.Script(t, d, lua.GuardClaim)))

	retry := a.GoFirst(t.Context(), order)
	a.WantFirst(onceward.Key{ID: "another key is not held up"}, true)
	undo.Release(t)
	fixture.Equal(t, "first", retry.Value(), true)
}

func (suite) FirstGivesBackForOtherInstances(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	hangUpOnFirst(t, a, a.Relay.HoldReply(fixture.Script(t, d, lua.GuardClaim)))
	must.OK(t, a.Shutdown(t.Context()))
	b.WantFirst(order, true)
}

func (suite) GuardClaimThatLandsAfterItsUndoDoesNothing(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	late := a.Relay.HoldRequest(fixture.Script(t, d, lua.GuardClaim))
	hangUpOnFirst(t, a, late)
	fixture.AwaitKey(t, d, fixture.Name(d, keys.Guard, order))
	late.Release(t)
	b.WantFirst(order, true)
}

func (suite) UndoLeavesTheWinnersGuard(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	b.WantFirst(order, true)
	hangUpOnFirst(t, a, a.Relay.HoldReply(fixture.Script(t, d, lua.GuardClaim)))
	must.OK(t, a.Shutdown(t.Context()))
	b.WantFirst(order, false)
	if ttl := d.Admin(t).PTTL(t.Context(), fixture.Name(d, keys.Guard, order)).Val(); ttl < 30*time.Minute {
		t.Errorf("a guard of an hour has %v left", ttl)
	}
}

func (suite) ForgetMakesTheNextCallFirst(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	for range 3 {
		must.OK(t, b.Forget(t.Context(), order))
		a.WantFirst(order, true)
		b.WantFirst(order, false)
	}
}

func (suite) ResentForgetLeavesTheNextGuard(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	a.WantFirst(order, true)
	reply := a.Relay.HoldReply(fixture.Script(t, d, lua.GuardForget))
	forget := fixture.Go(t, func() (bool, error) { return true, a.Forget(t.Context(), order) })
	reply.Wait(t)
	b.WantFirst(order, true)

	a.Relay.Cut()
	must.OK(t, forget.Err())
	b.WantFirst(order, false)
}

func (suite) ResentClaimDoesNotUndoForget(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	reply := a.Relay.HoldReply(fixture.Script(t, d, lua.GuardClaim))
	claim := a.GoFirst(t.Context(), order)
	reply.Wait(t)
	must.OK(t, b.Forget(t.Context(), order))

	a.Relay.Cut()
	fixture.Equal(t, "what the first send got", claim.Value(), true)
	b.WantFirst(order, true)
}

func (suite) FirstEachAnswersInOrder(t *testing.T, d *rig.Deployment) {
	a, k := fixture.New(t, d), numbered(3)
	a.WantFirst(k[1], true)
	first, err := a.FirstEach(t.Context(), []onceward.Key{k[0], k[1], k[2], k[0], k[1]}, time.Hour)
	must.OK(t, err)
	fixture.Equal(t, "answers", fmt.Sprint(first), "[true false true false false]")
	a.WantFirst(k[2], false)

	first, err = a.FirstEach(t.Context(), nil, time.Hour)
	must.OK(t, err)
	fixture.Equal(t, "answers for no keys", len(first), 0)
}

func wantEachFirst(t *testing.T, in *fixture.Instance, each []onceward.Key) {
	t.Helper()
	first, err := in.FirstEach(t.Context(), each, time.Hour)
	must.OK(t, err)
	for i := range each {
		fixture.Equal(t, "first", first[i], true)
	}
}

func (suite) FirstEachIsTrueAfterLostReply(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.GuardClaim))
	wantEachFirst(t, a, numbered(20))
	lost.Wait(t)
}

func (suite) FirstEachClaimsNothingAfterHangUp(t *testing.T, d *rig.Deployment) {
	a, each := fixture.New(t, d), numbered(10)
	fixture.HangUp(t, a.Relay.HoldReply(fixture.Script(t, d, lua.GuardClaim)), func(ctx context.Context) ([]bool, error) {
		return a.FirstEach(ctx, each, time.Hour)
	})
	must.OK(t, a.Shutdown(t.Context()))
	wantEachFirst(t, fixture.New(t, d), each)
}

func (suite) FirstEachClaimsNothingWhenOneKeyFails(t *testing.T, d *rig.Deployment) {
	a, each := fixture.New(t, d), numbered(10)
	must.OK(t, d.Admin(t).Set(t.Context(), fixture.Name(d, keys.Guard, each[9]), "theirs", time.Hour).Err())
	_, err := a.FirstEach(t.Context(), each, time.Hour)
	fixture.Is(t, err, onceward.ErrForeignValue)
	must.OK(t, a.Shutdown(t.Context()))
	wantEachFirst(t, fixture.New(t, d), each[:9])
}

func (suite) AbandonedForgetThatLandsLateLeavesTheNextGuard(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	a.WantFirst(order, true)
	late := a.Relay.HoldRequest(fixture.Script(t, d, lua.GuardForget))
	fixture.HangUp(t, late, func(ctx context.Context) (bool, error) { return true, a.Forget(ctx, order) })
	must.OK(t, a.Forget(t.Context(), order))
	a.WantFirst(order, true)

	late.Release(t)
	a.WantFirst(order, false)
}
