package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
)

var verdicts = []error{
	onceward.ErrUnavailable, onceward.ErrClosed, onceward.ErrUnsafeServer, onceward.ErrForeignValue, onceward.ErrInvalidArgument,
	onceward.ErrInProgress, onceward.ErrMismatch, onceward.ErrUnknownOutcome, onceward.ErrResultLost, token.ErrInvalid, token.ErrUsed,
}

func (suite) InnerCallsErrorIsNotTheOuterCallsVerdict(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	for _, verdict := range verdicts {
		cause := &net.OpError{Op: "read", Err: io.EOF}
		inner := fmt.Errorf("sending the receipt: %w: %w", verdict, cause)
		for returned, state := range map[error]onceward.State{inner: onceward.Unknown, onceward.NotDone(inner): onceward.Absent} {
			key := onceward.Key{ID: onceward.NewID()}
			_, err := onceward.Do(t.Context(), a.Client, key, fixture.Return("", returned))
			fixture.Is(t, err, io.EOF, inner.Error())
			found, _ := errors.AsType[*net.OpError](err)
			fixture.Equal(t, "the cause", found, cause)
			fixture.Equal(t, err.Error()+" matches a verdict", slices.ContainsFunc(verdicts, func(v error) bool { return errors.Is(err, v) }), false)
			a.WantState(key, state)
		}
	}
}

func (suite) InnerCallsErrorIsNotTheVerdictOfAReconcileHook(t *testing.T, d *rig.Deployment) {
	_, err := onceward.Do(t.Context(), longUnknown(t, d).Client, order, fixture.Never[string](t), hookThatSays("", onceward.ErrResultLost))
	fixture.Is(t, err, onceward.ErrUnknownOutcome)
	fixture.Equal(t, "it says that the action was done", errors.Is(err, onceward.ErrResultLost), false)
}

func (suite) InnerFinalIsTheOuterRunsAnswer(t *testing.T, d *rig.Deployment) {
	a, k := fixture.New(t, d), numbered(2)
	_, err := onceward.Do(t.Context(), a.Client, k[0], func(ctx context.Context) (string, error) {
		return onceward.Do(ctx, a.Client, k[1], fixture.Return("", onceward.Final("declined", nil)))
	})
	fixture.Equal(t, "the error", err.Error(), "declined")
	fixture.Equal(t, "what is stored", a.StatusOf(k[0]).Err.Error(), "declined")
}

func (suite) RunDoesNotWaitForItself(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	run := a.Begin(t.Context(), order)
	fixture.Is(t, a.GoDo(run.Context, order, fixture.Never[string](t), onceward.WithWait(time.Hour)).Err(), onceward.ErrInProgress)
	run.Succeed("receipt")
}

func TestRunsAndLocksEndWithTheLeaseThatTheyAreNestedIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, rdb := fixture.InBubble(t)
		a, k := fixture.On(t, rdb, onceward.Config{}), numbered(4)
		locks, err := lock.New(a.Client, lock.Config{})
		must.OK(t, err)
		outer, err := locks.Lock(t.Context(), "outer")
		must.OK(t, err)

		run := a.Begin(outer.Context(), k[0])
		wait, stopWaiting := context.WithTimeout(run.Context, time.Second)
		inner, err := locks.Lock(wait, "inner")
		stopWaiting()
		must.OK(t, err)
		cut, cancel := context.WithTimeout(context.WithoutCancel(outer.Context()), time.Hour)
		defer cancel()
		loose := a.Begin(cut, k[1])
		ended := a.Begin(t.Context(), k[2])
		outlasting := a.Begin(ended.Context, k[3])
		ended.Succeed("receipt")

		must.OK(t, m.Set("onceward:lock:outer", "a rival"))
		time.Sleep(5 * time.Second)
		fixture.Is(t, context.Cause(run.Context), lock.ErrLost)
		fixture.Is(t, context.Cause(inner.Context()), lock.ErrLost)
		fixture.Is(t, inner.Unlock(t.Context()), lock.ErrLost)
		must.OK(t, errors.Join(loose.Context.Err(), outlasting.Context.Err()))
		for _, each := range []*fixture.Run{run, loose, outlasting} {
			each.Succeed("receipt")
		}
	})
}
