package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

var errDeclined = errors.New("the card was declined")

func (suite) DoReplaysTheFirstValue(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	a.WantRun(order, "receipt")
	a.WantReplay(order, "receipt")
	b.WantReplay(order, "receipt", onceward.WithRerun())
}

func (suite) DoRunsOnceInAStormOfDuplicates(t *testing.T, d *rig.Deployment) {
	instances := []*fixture.Instance{fixture.New(t, d), fixture.New(t, d)}
	var charges atomic.Int32
	var calls []*fixture.Pending[string]
	for i := range 50 {
		calls = append(calls, instances[i%2].GoDo(t.Context(), order, func(context.Context) (string, error) {
			charges.Add(1)
			return strconv.Itoa(i), nil
		}))
	}
	for _, call := range calls {
		fixture.Equal(t, "the answer", call.Value(), calls[0].Value())
	}
	fixture.Equal(t, "charges", charges.Load(), 1)
}

func (suite) DoRunsAgainAfterNotDone(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	for _, ending := range []error{
		onceward.NotDone(errDeclined),
		fmt.Errorf("checkout: %w", onceward.NotDone(errDeclined)),
		errors.Join(onceward.NotDone(errDeclined), onceward.NotDone(nil)),
	} {
		got, err := onceward.Do(t.Context(), a.Client, order, fixture.Return("half", ending), onceward.WithInput(1))
		fixture.Is(t, err, errDeclined)
		fixture.Equal(t, "the value beside an error", got, "")
		a.WantState(order, onceward.Absent)
	}
	a.WantRun(order, "receipt", onceward.WithInput("corrected"))
}

func (suite) DoReplaysAFinalError(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	decline := fmt.Errorf("checkout: %w", onceward.Final("declined", errDeclined))
	for _, fn := range []func(context.Context) (string, error){fixture.Return("half", decline), fixture.Never[string](t)} {
		got, err := onceward.Do(t.Context(), a.Client, order, fn, onceward.WithRerun())
		final, ok := errors.AsType[*onceward.FinalError](err)
		if !ok || got != "" {
			t.Fatalf("got %q, %v, want a FinalError", got, err)
		}
		fixture.Equal(t, "the error", *final, onceward.FinalError{Code: "declined", Message: errDeclined.Error()})
		fixture.Equal(t, "its text", err.Error(), "declined: the card was declined")
		fixture.Equal(t, "it wraps what a replay could not", errors.Is(err, errDeclined), false)
	}
}

func (suite) DoDoesNotChargeAgainAfterADroppedConnection(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	_, err := onceward.Do(t.Context(), a.Client, order, fixture.Return("", io.EOF))
	fixture.Equal(t, "the first caller's error", err, io.EOF)

	_, err = onceward.Do(t.Context(), fixture.New(t, d).Client, order, fixture.Never[string](t))
	fixture.Is(t, err, onceward.ErrUnknownOutcome, "WithReconcile", "WithRerun", "Resolve")
}

func (suite) VerdictJoinedWithABareErrorIsInDoubt(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	for i, verdict := range []error{onceward.NotDone(errDeclined), onceward.Final("declined", nil)} {
		key := numbered(2)[i]
		_, err := onceward.Do(t.Context(), a.Client, key, fixture.Return("", errors.Join(verdict, io.EOF)))
		fixture.Is(t, err, io.EOF)
		a.WantError(key, onceward.ErrUnknownOutcome)
	}
}

func (suite) InnerNotDoneDoesNotReleaseTheOuterRun(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	for i, inner := range []error{onceward.NotDone(errDeclined), fmt.Errorf("step 2: %w", onceward.NotDone(errDeclined))} {
		outer := numbered(2)[i]
		_, err := onceward.Do(t.Context(), a.Client, outer, func(ctx context.Context) (string, error) {
			return onceward.Do(ctx, a.Client, order, fixture.Return("", inner))
		})
		fixture.Is(t, err, errDeclined)
		a.WantState(order, onceward.Absent)
		a.WantState(outer, onceward.Unknown)
	}
}

func (suite) PanicReachesTheCallerAndLeavesTheOutcomeUnknown(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	defer func() {
		fixture.Equal(t, "the panic", recover(), any("out of paper"))
		a.WantError(order, onceward.ErrUnknownOutcome)
	}()
	_, _ = onceward.Do(t.Context(), a.Client, order, func(context.Context) (string, error) { panic("out of paper") })
}

func (suite) GoexitLeavesTheOutcomeUnknown(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	a.GoDo(t.Context(), order, func(context.Context) (string, error) {
		runtime.Goexit()
		return "unreached", nil
	}).Value()
	a.WantError(order, onceward.ErrUnknownOutcome)
}

func (suite) OtherInputIsAMismatchInEveryState(t *testing.T, d *rig.Deployment) {
	a, input := fixture.New(t, d), onceward.WithInput("order-1", 1999)
	wantMismatch := func() {
		t.Helper()
		a.WantError(order, onceward.ErrMismatch, onceward.WithInput("order-1", 2999))
		a.WantError(order, onceward.ErrMismatch, onceward.WithInput("order-1", 2999), onceward.WithRerun())
		a.WantError(order, onceward.ErrMismatch)
	}
	run := a.Begin(t.Context(), order, input)
	wantMismatch()
	fixture.Is(t, run.End("", io.EOF).Err(), io.EOF)
	wantMismatch()
	a.WantRun(order, "receipt", input, onceward.WithRerun())
	wantMismatch()
	a.WantReplay(order, "receipt", onceward.WithInput("order-1", int64(1999)))
}

func (suite) DuplicateWaitsForHoweverTheRunEnds(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	for i, c := range []struct {
		ending, wantErr error
		want            string
	}{
		{ending: nil, want: "first"},
		{ending: onceward.NotDone(nil), want: "second"},
		{ending: io.EOF, wantErr: onceward.ErrUnknownOutcome},
	} {
		key := numbered(3)[i]
		run := a.Begin(t.Context(), key)
		duplicate := b.GoDo(t.Context(), key, fixture.Return("second", nil))
		fixture.AwaitWaiter(t, d, key)
		run.End("first", c.ending)

		got, err := duplicate.Result()
		fixture.Is(t, err, c.wantErr)
		fixture.Equal(t, "the duplicate's answer", got, c.want)
	}
}

func (suite) DuplicateIsInProgressOnceItsWaitIsOver(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	run := a.Begin(t.Context(), order)
	b.WantError(order, onceward.ErrInProgress, onceward.WithWait(0))
	b.WantError(order, onceward.ErrInProgress, onceward.WithWait(20*time.Millisecond), onceward.WithRerun())
	run.Succeed("receipt")
	b.WantReplay(order, "receipt", onceward.WithWait(0))
}

func (suite) WaitingDuplicateReturnsWhenItsContextEnds(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	run := a.Begin(t.Context(), order)
	ctx, hangUp := context.WithCancel(t.Context())
	duplicate := b.GoDo(ctx, order, fixture.Never[string](t))
	fixture.AwaitWaiter(t, d, order)
	hangUp()
	fixture.Is(t, duplicate.Err(), onceward.ErrInProgress)
	fixture.Is(t, duplicate.Err(), context.Canceled)

	must.OK(t, b.Shutdown(t.Context()))
	run.Succeed("receipt")
	a.WantReplay(order, "receipt")
}
