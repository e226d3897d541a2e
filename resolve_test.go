package onceward_test

import (
	"io"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func (suite) ResolutionCannotFreeALaterAttempt(t *testing.T, d *rig.Deployment) {
	a := longUnknown(t, d)
	resolve := func(r onceward.Resolution) error { return a.Resolve(t.Context(), order, r) }
	wantRefused := func(examined string) {
		t.Helper()
		fixture.Is(t, resolve(onceward.DidNotHappen()), onceward.ErrLaterAttempt)
		fixture.Is(t, resolve(onceward.DidNotHappen().OfAttempt(examined)), onceward.ErrLaterAttempt)
		fixture.Is(t, resolve(onceward.Failed("declined", "").OfAttempt(examined)), onceward.ErrLaterAttempt)
		a.WantState(order, onceward.Unknown)
	}

	first := a.StatusOf(order).Attempt
	a.Fail(order, hookThatSays("", onceward.NotDone(nil))) // a retry reconciles, charges, and hears nothing
	wantRefused(first)

	second := a.StatusOf(order).Attempt
	fixture.Lapse(t, d, order)
	a.WantError(order, onceward.ErrUnknownOutcome, hookThatSays("", io.EOF)) // a hook that cannot tell is no attempt
	wantRefused(first)
	must.OK(t, resolve(onceward.DidNotHappen().OfAttempt(second)))

	a.Fail(order) // and a second operator has looked at the same attempt
	wantRefused(second)
	fixture.Is(t, resolve(onceward.DidNotHappen().OfAttempt("7")), onceward.ErrInvalidArgument, "attempt")
}
