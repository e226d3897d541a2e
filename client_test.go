package onceward_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

func (suite) CheckPassesOnASoundDeployment(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	must.OK(t, a.Check(t.Context()))
	a.Relay.Refuse()
	fixture.Is(t, a.Check(t.Context()), onceward.ErrUnavailable)
}

func (suite) EveryCallReturnsWhenItsContextEnds(t *testing.T, d *rig.Deployment) {
	cold, warm := fixture.New(t, d), fixture.New(t, d)
	wantEachFirst(t, warm, numbered(20))

	for _, in := range []*fixture.Instance{cold, warm} {
		in.Relay.Hang()
		for name, call := range allCalls(t, in.Client) {
			t.Run(name, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context()) // go-redis can honour only a deadline
				time.AfterFunc(20*time.Millisecond, cancel)
				fixture.Is(t, fixture.Go(t, func() (bool, error) { return true, call(ctx) }).Err(), context.Canceled)
			})
		}
		in.Relay.Restore()
	}
}

func (suite) RunReturnsWhenItsContextEndsDuringTheSave(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	save := a.Relay.HoldRequest(fixture.Script(t, d, lua.RecordFinish))
	ctx, hangUp := context.WithCancel(t.Context())
	call := a.GoDo(ctx, order, fixture.Return("receipt", nil))
	save.Wait(t)
	hangUp()
	fixture.Equal(t, "the result", call.Value(), "receipt")
	b.WantReplay(order, "receipt")
}

func TestCallWithAnEndedContextSendsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, call := range keyedCalls(t, offline(t).Client, order) {
		t.Run(name, func(t *testing.T) { fixture.Is(t, call(ctx), context.Canceled) })
	}
}

func TestClosedClientRefusesEveryCall(t *testing.T) {
	closed, shut := offline(t), offline(t)
	for range 2 {
		must.OK(t, closed.Close())
		must.OK(t, shut.Shutdown(t.Context()))
	}
	for _, in := range []*fixture.Instance{closed, shut} {
		for name, call := range allCalls(t, in.Client) {
			t.Run(name, func(t *testing.T) {
				fixture.Is(t, call(t.Context()), onceward.ErrClosed)
				fixture.Is(t, call(t.Context()), onceward.ErrUnavailable)
			})
		}
	}
}

// beginShutdown returns once the instance refuses new calls.
func beginShutdown(ctx context.Context, t *testing.T, in *fixture.Instance) *fixture.Pending[bool] {
	shutdown := fixture.Go(t, func() (bool, error) { return true, in.Shutdown(ctx) })
	rig.Eventually(t, "new calls are refused", func() bool {
		return errors.Is(fixture.Err(in.Status(ctx, onceward.Key{})), onceward.ErrClosed)
	})
	return shutdown
}

func (suite) ShutdownLetsRunsFinishAndSavesThem(t *testing.T, d *rig.Deployment) {
	a, b, k := fixture.New(t, d), fixture.New(t, d), numbered(3)
	ctx, hangUp := context.WithCancel(t.Context())
	attended, deserted := a.Begin(t.Context(), k[0]), a.Begin(ctx, k[1])
	hangUp()
	shutdown := beginShutdown(t.Context(), t, a)

	a.WantError(order, onceward.ErrClosed)
	_, err := onceward.Do(attended.Context, a.Client, k[2], fixture.Return("a step of a run", nil))
	must.OK(t, err)
	attended.Succeed("attended")

	save := a.Relay.HoldRequest(fixture.Script(t, d, lua.RecordFinish))
	deserted.Succeed("deserted")
	save.Wait(t)
	b.WantState(k[1], onceward.Running)
	fixture.Equal(t, "Shutdown returned before a save", shutdown.Returned(), false)
	save.Release(t)
	must.OK(t, shutdown.Err())

	b.WantReplay(k[0], "attended", onceward.WithWait(0))
	b.WantReplay(k[1], "deserted", onceward.WithWait(0))
}

func (suite) ShutdownReturnsWhenItsContextEnds(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	run := a.Begin(t.Context(), order)
	ctx, cancel := context.WithCancel(t.Context())
	shutdown := beginShutdown(ctx, t, a)
	cancel()
	fixture.Is(t, shutdown.Err(), context.Canceled)

	run.Succeed("receipt")
	rig.Eventually(t, "the unsaved result is logged", func() bool { return strings.Contains(a.Log(), "gave up") })
	fixture.New(t, d).WantError(order, onceward.ErrInProgress, onceward.WithWait(0))
}

func (suite) CloseEndsAWait(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	a.Begin(t.Context(), order)
	duplicate := b.GoDo(t.Context(), order, fixture.Never[string](t))
	fixture.AwaitWaiter(t, d, order)
	must.OK(t, b.Close())
	fixture.Is(t, duplicate.Err(), onceward.ErrClosed)
}

func TestCloseLeavesNoGoroutineAndRedisOpen(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		rdb := d.Client(t)
		must.OK(t, rdb.Ping(t.Context()).Err())
		before := goleak.IgnoreCurrent()

		a := fixture.On(t, rdb, onceward.Config{Prefix: d.Prefix, Wait: rig.Patience})
		wantEachFirst(t, a, numbered(100))
		ctx, hangUp := context.WithCancel(t.Context())
		run := a.Begin(ctx, order)
		duplicate := a.GoDo(t.Context(), order, fixture.Never[string](t))
		fixture.AwaitWaiter(t, d, order)
		hangUp()
		run.Succeed("saved in the background")
		duplicate.Value()
		must.OK(t, a.Close())

		rig.Eventually(t, "Onceward's goroutines have ended", func() bool {
			left := goleak.Find(before)
			return left == nil || !strings.Contains(left.Error(), "github.com/onceward/") // go-redis and miniredis have their own
		})
		must.OK(t, rdb.Ping(t.Context()).Err())
	})
}
