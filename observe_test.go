package onceward_test

import (
	"context"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/observe"
)

func TestObserverHearsOnceHowEachCallEnded(t *testing.T) {
	d := rig.Start(t, rig.Miniredis)
	a, k, ctx := fixture.New(t, d), numbered(5), t.Context()
	fixture.New(t, d).Begin(ctx, k[4])

	for i, step := range []struct {
		want string
		call func()
	}{
		{"first ok", func() { a.WantFirst(order, true) }},
		{"first refused", func() { a.WantFirst(order, false) }},
		{"first failed", func() { _, _ = a.First(ctx, order, 0) }},
		{"first_each ok", func() { wantEachFirst(t, a, k) }},
		{"forget ok", func() { _ = a.Forget(ctx, order) }},
		{"status ok", func() { a.StatusOf(order) }},
		{"do not_done", func() { _, _ = onceward.Do(ctx, a.Client, k[0], fixture.Return(0, onceward.NotDone(nil))) }},
		{"do ran", func() { a.WantRun(k[0], "receipt") }},
		{"do replayed", func() { a.WantReplay(k[0], "receipt") }},
		{"do mismatch", func() { a.WantError(k[0], onceward.ErrMismatch, onceward.WithInput(1)) }},
		{"do in_progress", func() { a.WantError(k[4], onceward.ErrInProgress, onceward.WithWait(0)) }},
		{"do unknown", func() { a.Fail(k[1]) }},
		{"do unknown", func() { a.WantError(k[1], onceward.ErrUnknownOutcome) }},
		{"resolve ok", func() { _ = a.Resolve(ctx, k[1], onceward.HappenedWithoutResult()) }},
		{"resolve refused", func() { _ = a.Resolve(ctx, k[1], onceward.DidNotHappen()) }},
		{"do result_lost", func() { a.WantError(k[1], onceward.ErrResultLost) }},
		{"do unknown", func() { a.Fail(k[2]); fixture.Lapse(t, d, k[2]) }},
		{"do unknown", func() { a.WantError(k[2], onceward.ErrUnknownOutcome, hookThatSays("", io.EOF)) }},
		{"do reconciled", func() { a.WantReplay(k[2], "found", hookThatSays("found", nil)) }},
		{"do failed", func() { a.WantError(onceward.Key{}, onceward.ErrInvalidArgument) }},
		{"do unavailable", func() { d.Mini.SetError("OOM no room"); a.WantError(k[3], onceward.ErrUnavailable) }},
		{"first unavailable", func() { _ = a.GoFirst(ctx, order).Err() }},
	} {
		step.call()
		fixture.Equal(t, "what the Observer heard", strings.Join(a.Calls()[i:], ", "), step.want)
	}
}

// tracer puts the operation in the context, as a tracing Observer would its span.
type tracer struct{}

func (tracer) Event(observe.Event) {}
func (tracer) Call(ctx context.Context, op observe.Operation) (context.Context, func(observe.Outcome)) {
	return context.WithValue(ctx, tracer{}, op), func(observe.Outcome) {}
}

func TestObserversContextReachesTheFunction(t *testing.T) {
	a := fixture.New(t, rig.Start(t, rig.Miniredis), func(c *onceward.Config) { c.Observer = tracer{} })
	fixture.Equal(t, "the span", a.Begin(t.Context(), order).Context.Value(tracer{}), any(observe.Do))
}

func TestLogHoldsNoKeyAndNoResult(t *testing.T) {
	d := rig.Start(t, rig.Miniredis)
	a, key := fixture.New(t, d), onceward.Key{Scope: "secret-scope", ID: "secret-id"}

	superseded := a.Begin(t.Context(), key)
	fixture.Lapse(t, d, key)
	unsaved := a.Begin(t.Context(), key, onceward.WithRerun())
	superseded.Succeed("secret-result")
	_, _ = onceward.Do(t.Context(), a.Client, order, fixture.Return(map[string]float64{"secret-field": math.NaN()}, nil))
	must.OK(t, a.Close())
	unsaved.Succeed("secret-result")

	for _, text := range []string{"taken over", "cannot be kept", "not saved yet", "gave up"} {
		rig.Eventually(t, "the log says "+text, func() bool { return strings.Contains(a.Log(), text) })
	}
	if strings.Contains(a.Log(), "secret") {
		t.Error(a.Log())
	}
}
