package onceward_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

func (suite) DoRunsAfterLostReplyToItsClaim(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.RecordClaim))
	a.WantRun(order, "receipt", onceward.WithWait(0))
	lost.Wait(t)
	a.WantReplay(order, "receipt")
}

func (suite) DoReplaysAfterLostReplyToItsSave(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.RecordFinish))
	a.WantRun(order, "receipt")
	lost.Wait(t)
	a.WantReplay(order, "receipt")
	fixture.Equal(t, "a false alarm is logged", strings.Contains(a.Log(), "ERROR"), false)
}

func (suite) ResentReleaseLeavesTheNextRun(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	reply := a.Relay.HoldReply(fixture.Script(t, d, lua.RecordRelease))
	released := a.GoDo(t.Context(), order, fixture.Return("", onceward.NotDone(errDeclined)))
	reply.Wait(t)
	next := b.Begin(t.Context(), order)

	a.Relay.Cut()
	fixture.Is(t, released.Err(), errDeclined)
	a.WantError(order, onceward.ErrInProgress, onceward.WithWait(0))
	next.Succeed("receipt")
}

func hangUpOnDo(t *testing.T, in *fixture.Instance, trap *rig.Trap, options ...onceward.Option) {
	t.Helper()
	fixture.HangUp(t, trap, func(ctx context.Context) (string, error) {
		return onceward.Do(ctx, in.Client, order, fixture.Never[string](t), options...)
	})
}

func (suite) DoRetriedAfterHangUpOnItsClaimRuns(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	undo := a.Relay.HoldRequest(fixture.Script(t, d, lua.RecordRelease))
	hangUpOnDo(t, a, a.Relay.HoldReply(fixture.Script(t, d, lua.RecordClaim)))
	b.WantError(order, onceward.ErrInProgress, onceward.WithWait(0))
	undo.Release(t)
	b.WantRun(order, "receipt")
}

func (suite) RunClaimThatLandsAfterItsUndoDoesNothing(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	late := a.Relay.HoldRequest(fixture.Script(t, d, lua.RecordClaim))
	hangUpOnDo(t, a, late)
	fixture.AwaitKey(t, d, fixture.Name(d, keys.Run, order))
	late.Release(t)
	b.WantRun(order, "receipt", onceward.WithWait(0))
}

func (suite) TakeoverThatIsGivenBackLeavesTheOutcomeUnknown(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	b.Fail(order)
	hangUpOnDo(t, a, a.Relay.HoldReply(fixture.Script(t, d, lua.RecordClaim)), onceward.WithRerun())
	must.OK(t, a.Shutdown(t.Context()))
	b.WantError(order, onceward.ErrUnknownOutcome)
}

func (suite) ClaimTakenOverBeforeItsResendDoesNotRun(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	reply := a.Relay.HoldReply(fixture.Script(t, d, lua.RecordClaim))
	slow := a.GoDo(t.Context(), order, fixture.Never[string](t), onceward.WithWait(0))
	reply.Wait(t)
	fixture.Lapse(t, d, order)
	taker := b.Begin(t.Context(), order, onceward.WithRerun())

	a.Relay.Cut()
	fixture.Is(t, slow.Err(), onceward.ErrInProgress)
	taker.Succeed("the taker's")
	a.WantReplay(order, "the taker's")
}

func (suite) ResultIsSavedThoughTheCallerHangsUp(t *testing.T, d *rig.Deployment) {
	type requestID struct{}
	a, b := fixture.New(t, d), fixture.New(t, d)
	ctx, hangUp := context.WithCancel(context.WithValue(t.Context(), requestID{}, 7))
	run := a.Begin(ctx, order)
	hangUp()
	must.OK(t, run.Context.Err())
	fixture.Equal(t, "the caller's value", run.Context.Value(requestID{}), any(7))

	run.Succeed("receipt")
	b.WantReplay(order, "receipt")
}

func (suite) CallerGetsItsResultThoughRedisFailsAfterTheWork(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	run := a.Begin(t.Context(), order)
	a.Relay.Refuse()
	run.Succeed("receipt")
	b.WantError(order, onceward.ErrInProgress, onceward.WithWait(0))

	fixture.Lapse(t, d, order) // the outage outlasts the lease
	b.WantError(order, onceward.ErrUnknownOutcome)

	a.Relay.Restore()
	rig.Eventually(t, "the result is saved", func() bool { return b.StatusOf(order).State == onceward.Done })
	b.WantReplay(order, "receipt")
}

func (suite) ResultIsSavedThoughRedisLostTheRecord(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	run := a.Begin(t.Context(), order)
	must.OK(t, d.Admin(t).Del(t.Context(), fixture.Name(d, keys.Run, order)).Err())
	run.Succeed("receipt")
	a.WantReplay(order, "receipt")
}

func (suite) NothingRunsWhileRedisIsDown(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	a.WantState(order, onceward.Absent)
	a.Relay.Refuse()
	do, first := a.GoDo(t.Context(), order, fixture.Never[string](t)), a.GoFirst(t.Context(), order)
	fixture.Is(t, do.Err(), onceward.ErrUnavailable, "refused")
	yes, err := first.Result()
	fixture.Is(t, err, onceward.ErrUnavailable, "refused")
	fixture.Equal(t, "first", yes, false)

	a.Relay.Restore()
	a.WantRun(order, "receipt")
	a.WantFirst(order, true)
}

func (suite) PausedRunCannotOverwriteItsTaker(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	for i, ending := range []error{nil, onceward.NotDone(nil), onceward.Final("late", nil), io.EOF} {
		afterTaker, duringTaker := numbered(8)[i], numbered(8)[4+i]

		paused := a.Begin(t.Context(), afterTaker)
		fixture.Lapse(t, d, afterTaker)
		b.WantRun(afterTaker, "the taker's", onceward.WithRerun())
		_ = paused.End("stale", ending).Err()
		b.WantReplay(afterTaker, "the taker's")

		paused = a.Begin(t.Context(), duringTaker)
		fixture.Lapse(t, d, duringTaker)
		taker := b.Begin(t.Context(), duringTaker, onceward.WithRerun())
		_ = paused.End("stale", ending).Err()
		b.WantState(duringTaker, onceward.Running)
		taker.Succeed("the taker's")
		b.WantReplay(duringTaker, "the taker's")
	}
	fixture.Equal(t, "it is logged", strings.Contains(a.Log(), "taken over"), true)
}

func (suite) SlowRunStoresItsResultUntilItIsSettled(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	slow := a.Begin(t.Context(), order)
	fixture.Lapse(t, d, order)
	b.WantError(order, onceward.ErrUnknownOutcome)
	b.WantError(order, onceward.ErrUnknownOutcome, hookThatSays("", io.EOF))
	slow.Succeed("receipt")
	b.WantReplay(order, "receipt")
}
