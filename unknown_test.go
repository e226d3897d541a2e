package onceward_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/token"
)

func hookThatSays(value string, err error) onceward.Option {
	return onceward.WithReconcile(func(context.Context, onceward.UnknownRun) (string, error) { return value, err })
}

// longUnknown returns an instance for which order has been unknown for an hour.
func longUnknown(t *testing.T, d *rig.Deployment) *fixture.Instance {
	t.Helper()
	in := fixture.New(t, d)
	in.Fail(order)
	fixture.Lapse(t, d, order)
	return in
}

func (suite) RedeliveredMessageRunsUnderRerun(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	a.Fail(order, onceward.WithRerun())
	b.Fail(order, onceward.WithRerun())
	a.WantRun(order, "handled", onceward.WithRerun())
	b.WantReplay(order, "handled", onceward.WithRerun())
}

func (suite) RerunThatDoesNothingLeavesTheOutcomeUnknown(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	for range 2 { // after a first run, and after a rerun
		a.Fail(order, onceward.WithRerun())
		_, err := onceward.Do(t.Context(), a.Client, order, fixture.Return("", onceward.NotDone(errDeclined)), onceward.WithRerun())
		fixture.Is(t, err, errDeclined)
		a.WantError(order, onceward.ErrUnknownOutcome)
	}
}

func (suite) TwoRerunsThatDoNothingLeaveTheOutcomeUnknown(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	paused := a.Begin(t.Context(), order, onceward.WithRerun())
	fixture.Lapse(t, d, order)
	for _, rerun := range []*fixture.Run{a.Begin(t.Context(), order, onceward.WithRerun()), paused} {
		fixture.Is(t, rerun.End("", onceward.NotDone(errDeclined)).Err(), errDeclined)
		a.WantError(order, onceward.ErrUnknownOutcome)
	}
}

func (suite) HookIsNotAskedAboutAFirstRun(t *testing.T, d *rig.Deployment) {
	fixture.New(t, d).WantRun(order, "receipt", hookThatSays("looked up", nil))
}

func (suite) HookFindsTheResult(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	want := onceward.UnknownRun{Key: order, Began: a.StatusOf(order).Began, Attempt: a.StatusOf(order).Attempt,
		Cause: a.StatusOf(order).Cause, Instance: a.Config().Instance}
	a.WantReplay(order, "looked up", onceward.WithReconcile(func(_ context.Context, run onceward.UnknownRun) (string, error) {
		fixture.Equal(t, "the run that the hook is told of", run, want)
		return "looked up", nil
	}))
	a.WantReplay(order, "looked up")
}

func (suite) HookIsAskedAfterLostReplyToTheTakeover(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.RecordClaim))
	a.WantReplay(order, "looked up", hookThatSays("looked up", nil), onceward.WithWait(0))
	lost.Wait(t)
}

func (suite) HookFindsADecline(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	_, err := onceward.Do(t.Context(), a.Client, order, fixture.Never[string](t), hookThatSays("", onceward.Final("declined", nil)))
	fixture.Equal(t, "the error", err.Error(), "declined")
	fixture.Equal(t, "what is stored", a.StatusOf(order).Err.Error(), "declined")
}

func (suite) HookFindsThatNothingHappened(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	a.WantRun(order, "receipt", hookThatSays("", onceward.NotDone(nil)))
	a.WantReplay(order, "receipt")
}

func (suite) KeyIsFreeWhenNeitherRunDidAnything(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	_, err := onceward.Do(t.Context(), a.Client, order, fixture.Return("", onceward.NotDone(errDeclined)), hookThatSays("", onceward.NotDone(nil)))
	fixture.Is(t, err, errDeclined)
	a.WantRun(order, "receipt")
}

func (suite) OutcomeIsStillUnknownWhenTheHookFails(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	before := a.StatusOf(order)
	a.WantError(order, onceward.ErrUnknownOutcome, hookThatSays("half", io.EOF))
	a.WantError(order, io.EOF, hookThatSays("", io.EOF))
	a.WantError(order, onceward.ErrUnknownOutcome)
	fixture.Equal(t, "when it began", a.StatusOf(order).Began, before.Began)
	a.WantReplay(order, "looked up", hookThatSays("looked up", nil))
}

func (suite) OutcomeIsStillUnknownWhenTheHookPanics(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	defer func() {
		fixture.Equal(t, "the panic", recover(), any("no ledger"))
		a.WantError(order, onceward.ErrUnknownOutcome)
	}()
	a.WantError(order, nil, onceward.WithReconcile(func(context.Context, onceward.UnknownRun) (string, error) { panic("no ledger") }))
}

func (suite) HookRunsInOneCallerAtATime(t *testing.T, d *rig.Deployment) {
	a, b := longUnknown(t, d), fixture.New(t, d)
	lookup := fixture.Begin(t, func(fn func(context.Context) (string, error)) (string, error) {
		hook := func(ctx context.Context, _ onceward.UnknownRun) (string, error) { return fn(ctx) }
		return onceward.Do(t.Context(), a.Client, order, fixture.Never[string](t), onceward.WithReconcile(hook))
	})
	b.WantError(order, onceward.ErrInProgress, hookThatSays("a second lookup", nil), onceward.WithWait(0))
	lookup.Succeed("looked up")
	b.WantReplay(order, "looked up", hookThatSays("a second lookup", nil))
}

func (suite) ResolveSaysWhatRetriesGet(t *testing.T, d *rig.Deployment) {
	a, k, input := fixture.New(t, d), numbered(5), onceward.WithInput(1999)
	for i, resolution := range []onceward.Resolution{
		onceward.Happened("receipt"),
		onceward.Happened("coded", onceward.WithCodec(plainText{}), onceward.WithRetention(30*24*time.Hour)),
		onceward.HappenedWithoutResult(),
		onceward.Failed("declined", "by the bank"),
		onceward.DidNotHappen(),
	} {
		a.Fail(k[i], input)
		must.OK(t, a.Resolve(t.Context(), k[i], resolution))
	}
	a.WantReplay(k[0], "receipt", input)
	a.WantError(k[0], onceward.ErrMismatch)
	a.WantReplay(k[1], "coded", input, onceward.WithCodec(plainText{}))
	fixture.Equal(t, "days kept", a.StatusOf(k[1]).TTL.Round(24*time.Hour), 30*24*time.Hour)
	a.WantError(k[2], onceward.ErrResultLost, input)
	_, err := onceward.Do(t.Context(), a.Client, k[3], fixture.Never[string](t), input)
	final, _ := errors.AsType[*onceward.FinalError](err)
	fixture.Equal(t, "the error", *final, onceward.FinalError{Code: "declined", Message: "by the bank"})
	a.WantRun(k[4], "receipt")
}

func (suite) ResolveTouchesOnlyAnUnknownOutcome(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	wantRefusal := func(state onceward.State) {
		t.Helper()
		fixture.Is(t, a.Resolve(t.Context(), order, onceward.DidNotHappen()), onceward.ErrNotUnknown)
		fixture.Is(t, a.Resolve(t.Context(), order, onceward.Happened("forged")), onceward.ErrNotUnknown)
		a.WantState(order, state)
	}
	wantRefusal(onceward.Absent)
	run := a.Begin(t.Context(), order)
	wantRefusal(onceward.Running)
	run.Succeed("receipt")
	wantRefusal(onceward.Done)
	a.WantReplay(order, "receipt")
}

func (suite) SlowRunCannotOverwriteAResolution(t *testing.T, d *rig.Deployment) {
	a, k := fixture.New(t, d), numbered(2)
	for i, resolution := range []onceward.Resolution{onceward.Happened("resolved"), onceward.DidNotHappen()} {
		slow := a.Begin(t.Context(), k[i])
		fixture.Lapse(t, d, k[i])
		must.OK(t, a.Resolve(t.Context(), k[i], resolution))
		slow.Succeed("stale")
	}
	a.WantReplay(k[0], "resolved")
	a.WantState(k[1], onceward.Absent)
}

func (suite) ResolveSucceedsAfterLostReply(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.RecordResolve))
	must.OK(t, a.Resolve(t.Context(), order, onceward.Happened("receipt")))
	lost.Wait(t)
	a.WantReplay(order, "receipt")
}

func (suite) ResentResolveLeavesALaterRun(t *testing.T, d *rig.Deployment) {
	a, b := longUnknown(t, d), fixture.New(t, d)
	reply := a.Relay.HoldReply(fixture.Script(t, d, lua.RecordResolve))
	resolve := fixture.Go(t, func() (bool, error) { return true, a.Resolve(t.Context(), order, onceward.DidNotHappen()) })
	reply.Wait(t)
	b.Fail(order)

	a.Relay.Cut()
	must.OK(t, resolve.Err())
	b.WantError(order, onceward.ErrUnknownOutcome)
}

func (suite) AbandonedResolveThatLandsLateLeavesALaterRun(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	late := a.Relay.HoldRequest(fixture.Script(t, d, lua.RecordResolve))
	fixture.HangUp(t, late, func(ctx context.Context) (bool, error) { return true, a.Resolve(ctx, order, onceward.DidNotHappen()) })
	must.OK(t, a.Resolve(t.Context(), order, onceward.DidNotHappen()))
	a.Fail(order) // this run may have charged

	late.Release(t)
	a.WantError(order, onceward.ErrUnknownOutcome)
}

func (suite) DoubtIsWrittenBackWhenRedisHasLostTheRecord(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	flush := func() { must.OK(t, d.Admin(t).Del(t.Context(), fixture.Name(d, keys.Run, order)).Err()) }
	run := a.Begin(t.Context(), order, onceward.WithInput(1))
	flush()
	fixture.Is(t, run.End("", io.EOF).Err(), io.EOF)
	a.WantError(order, onceward.ErrUnknownOutcome, onceward.WithInput(1))

	// A rerun that does nothing stands for the doubt that it took over.
	rerun := a.Begin(t.Context(), order, onceward.WithInput(1), onceward.WithRerun())
	flush()
	fixture.Is(t, rerun.End("", onceward.NotDone(errDeclined)).Err(), errDeclined)
	a.WantError(order, onceward.ErrUnknownOutcome, onceward.WithInput(1))
}

func TestSlowRunCannotStoreItsResultLongAfterDidNotHappen(t *testing.T) {
	env := oncetest.New(t)
	store, err := token.New(env.Client, token.Config{TTL: time.Hour})
	must.OK(t, err)
	owner := token.Owner{Subject: "ann"}
	issued, err := store.Issue(t.Context(), owner)
	must.OK(t, err)
	tokenKey, _ := owner.Key(issued)
	slow := []*fixture.Run{
		fixture.Begin(t, func(fn func(context.Context) (string, error)) (string, error) {
			return onceward.Do(t.Context(), env.Client, order, fn)
		}),
		fixture.Begin(t, func(fn func(context.Context) (string, error)) (string, error) {
			return token.Do(t.Context(), store, owner, issued, fn)
		}),
	}

	env.Advance(time.Minute)
	must.OK(t, errors.Join(env.Client.Resolve(t.Context(), order, onceward.DidNotHappen()), store.Resolve(t.Context(), tokenKey, onceward.DidNotHappen())))
	env.Advance(24 * time.Hour)
	for _, run := range slow {
		run.Succeed("late")
	}
	got, err := onceward.Do(t.Context(), env.Client, order, fixture.Return("new", nil))
	must.OK(t, err)
	fixture.Equal(t, "the answer", got, "new")
	fixture.Is(t, store.Consume(t.Context(), owner, issued), token.ErrInvalid)
}

func TestLateCorrectionLeavesALaterOne(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	a, b := fixture.New(t, d), fixture.New(t, d)
	a.WantRun(order, "wrong")
	resolve, sends := fixture.Script(t, d, lua.RecordResolve), new(atomic.Int32)
	late := a.Relay.HoldRequest(func(command []byte) bool { return resolve(command) && sends.Add(1) == 2 }) // the first only looks
	first := fixture.Go(t, func() (bool, error) {
		return true, a.Resolve(t.Context(), order, onceward.Happened("first").Correcting())
	})
	late.Wait(t)
	must.OK(t, b.Resolve(t.Context(), order, onceward.Happened("second").Correcting()))
	late.Release(t)
	fixture.Is(t, first.Err(), onceward.ErrNotUnknown)
	a.WantReplay(order, "second")
}
