package onceward_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/observe"
)

const (
	day          = 24 * time.Hour
	defaultLease = 10 * time.Second
)

// onFakeClock runs test with two instances that have the default Config.
func onFakeClock(t *testing.T, test func(t *testing.T, m *miniredis.Miniredis, a, b *fixture.Instance)) {
	synctest.Test(t, func(t *testing.T) {
		m, rdb := fixture.InBubble(t)
		test(t, m, fixture.On(t, rdb, onceward.Config{}), fixture.On(t, rdb, onceward.Config{}))
	})
}

// across checks what holds just before d has passed, and just after.
func across(d time.Duration, before, after func()) {
	time.Sleep(d - time.Millisecond)
	before()
	time.Sleep(2 * time.Millisecond)
	after()
}

func TestGuardLastsItsTTLFromTheFirstCall(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		a.WantFirst(order, true)
		across(time.Hour, func() { b.WantFirst(order, false) }, func() { b.WantFirst(order, true) })
	})
}

func TestResultIsReplayedForItsRetention(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		a.WantRun(order, "1")
		across(day, func() { b.WantReplay(order, "1") }, func() { b.WantRun(order, "2", onceward.WithRetention(time.Minute)) })
		across(time.Minute, func() { a.WantReplay(order, "2") }, func() { a.WantRun(order, "3") })
	})
}

func TestUnknownOutcomeIsKeptForAWeekOrTheRetention(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		for retention, kept := range map[time.Duration]time.Duration{time.Minute: 7 * day, 30 * day: 30 * day} {
			a.Fail(order, onceward.WithRetention(retention))
			across(kept, func() { b.WantError(order, onceward.ErrUnknownOutcome) }, func() { b.WantState(order, onceward.Absent) })
		}
	})
}

func TestNobodyElseStartsWorkThatTakesFiveLeases(t *testing.T) {
	onFakeClock(t, func(t *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		run := a.Begin(t.Context(), order)
		for range 20 {
			time.Sleep(defaultLease / 4)
			b.WantError(order, onceward.ErrInProgress, onceward.WithRerun(), onceward.WithWait(0))
		}
		must.OK(t, run.Context.Err())
		run.Succeed("receipt")
		b.WantReplay(order, "receipt")
	})
}

func TestDuplicateWaitsTenSeconds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		a.Begin(t.Context(), order)
		start := time.Now()
		b.WantError(order, onceward.ErrInProgress)
		fixture.Equal(t, "the wait", time.Since(start), 10*time.Second)
	})
}

func TestDuplicateIsWokenAtOnce(t *testing.T) {
	onFakeClock(t, func(t *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		for i, ending := range []error{nil, onceward.NotDone(nil), io.EOF} {
			key := numbered(3)[i]
			run := a.Begin(t.Context(), key)
			duplicate := b.GoDo(t.Context(), key, fixture.Return("second", nil))
			time.Sleep(4321 * time.Millisecond) // past a renewal, which must keep the request to be woken

			ended := time.Now()
			run.End("first", ending)
			_ = duplicate.Err()
			fixture.Equal(t, "the delay", time.Since(ended), 0)
		}
	})
}

func TestRunIsCancelledBeforeAnybodyCanTakeItOver(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m *miniredis.Miniredis, a, b *fixture.Instance) {
		start := time.Now()
		run := a.Begin(t.Context(), order)
		m.SetError("LOADING")
		<-run.Context.Done()
		synctest.Wait() // the event follows the cancellation
		m.SetError("")
		fixture.Is(t, context.Cause(run.Context), onceward.ErrLeaseLost)
		fixture.Equal(t, "events", len(a.Events(observe.RunLeaseLost)), 1)

		b.WantState(order, onceward.Running)
		b.WantRun(order, "the taker's", onceward.WithRerun())
		fixture.Equal(t, "the takeover came after", time.Since(start).Round(10*time.Millisecond), defaultLease)
	})
}

func TestRunOutlastsAnOutageShorterThanItsLease(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m *miniredis.Miniredis, a, b *fixture.Instance) {
		run := a.Begin(t.Context(), order)
		m.SetError("LOADING")
		time.Sleep(8 * time.Second)
		m.SetError("")
		time.Sleep(defaultLease)
		must.OK(t, run.Context.Err())
		b.WantState(order, onceward.Running)
	})
}

func TestRunIsCancelledWhenItsRecordIsAnothers(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m *miniredis.Miniredis, a, b *fixture.Instance) {
		run := a.Begin(t.Context(), order)
		m.FlushAll()
		b.Begin(t.Context(), order)
		time.Sleep(defaultLease / 2)
		fixture.Is(t, context.Cause(run.Context), onceward.ErrLeaseLost)
	})
}

func TestRunThatGoesOnTooLongIsCancelledAndTurnsUnknown(t *testing.T) {
	onFakeClock(t, func(t *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		for longest, options := range map[time.Duration][]onceward.Option{
			5 * time.Minute: nil,
			time.Second:     {onceward.WithLongestRun(time.Second)},
		} {
			start, key := time.Now(), onceward.Key{ID: longest.String()}
			run := a.Begin(t.Context(), key, options...)
			<-run.Context.Done()
			fixture.Equal(t, "cancelled after", time.Since(start), longest)
			fixture.Is(t, context.Cause(run.Context), onceward.ErrRunTooLong)

			time.Sleep(defaultLease)
			b.WantError(key, onceward.ErrUnknownOutcome)
			run.Succeed("late")
			b.WantReplay(key, "late")
		}
	})
}

func TestHookIsNotAskedBeforeTheSettleDelay(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		a.Fail(order)
		across(10*time.Second,
			func() { b.WantError(order, onceward.ErrUnknownOutcome, hookThatSays("", onceward.NotDone(nil))) },
			func() { b.WantReplay(order, "found", hookThatSays("found", nil)) })
	})
}

func TestFunctionDoesNotStartAfterAHookThatLostTheLease(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, m *miniredis.Miniredis, a, b *fixture.Instance) {
		a.Fail(order)
		time.Sleep(time.Minute)
		a.WantError(order, onceward.ErrLeaseLost, onceward.WithReconcile(func(ctx context.Context, _ onceward.UnknownRun) (string, error) {
			m.SetError("LOADING")
			<-ctx.Done()
			m.SetError("")
			return "", onceward.NotDone(nil)
		}))
		b.WantState(order, onceward.Unknown)
	})
}

func TestRunCutOffByCloseTurnsUnknown(t *testing.T) {
	onFakeClock(t, func(t *testing.T, _ *miniredis.Miniredis, a, b *fixture.Instance) {
		run := a.Begin(t.Context(), order)
		must.OK(t, a.Close())
		across(defaultLease, func() { b.WantState(order, onceward.Running) }, func() { b.WantState(order, onceward.Unknown) })
		fixture.Is(t, context.Cause(run.Context), onceward.ErrLeaseLost)

		time.Sleep(7*day - time.Second)
		b.WantError(order, onceward.ErrUnknownOutcome)
	})
}

func TestCloseSavesAResultThatIsInTheBackground(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m *miniredis.Miniredis, a, b *fixture.Instance) {
		ctx, hangUp := context.WithCancel(t.Context())
		run := a.Begin(ctx, order)
		m.SetError("LOADING")
		time.AfterFunc(50*time.Millisecond, func() { m.SetError("") })
		hangUp()
		run.Succeed("receipt")
		must.OK(t, a.Close())
		b.WantState(order, onceward.Done)
	})
}

func TestCallWithNoDeadlineGivesUpOnAnOutage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, m *miniredis.Miniredis, a, _ *fixture.Instance) {
		m.SetError("LOADING")
		start := time.Now()
		a.WantError(order, onceward.ErrUnavailable)
		fixture.Equal(t, "it tried for", time.Since(start).Round(time.Second), 2*time.Second)
	})
}
