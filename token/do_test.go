package token_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/token"
)

func (s shop) wantDo(issued string, fn func(context.Context) (string, error), want string, wantErr error, options ...onceward.Option) {
	s.t.Helper()
	got, err := token.Do(s.t.Context(), s.Store, buyer, issued, fn, options...)
	fixture.Is(s.t, err, wantErr)
	fixture.Equal(s.t, "the answer", got, want)
}

func (s shop) begin(issued string) *fixture.Run {
	return fixture.Begin(s.t, func(fn func(context.Context) (string, error)) (string, error) {
		return token.Do(s.t.Context(), s.Store, buyer, issued, fn)
	})
}

func (s shop) wantState(issued string, want onceward.State) {
	s.t.Helper()
	key, err := buyer.Key(issued)
	must.OK(s.t, err)
	status, err := s.Status(s.t.Context(), key)
	must.OK(s.t, err)
	fixture.Equal(s.t, "the state", status.State, want)
}

func TestDoubleClickGetsTheFirstAnswer(t *testing.T) {
	onEach(t, func(t *testing.T, _ *rig.Deployment, a, b shop) {
		issued := a.issue()
		a.wantState(issued, onceward.Issued)
		run := a.begin(issued)
		second := fixture.Go(t, func() (string, error) { return token.Do(t.Context(), b.Store, buyer, issued, fixture.Never[string](t)) })
		b.wantDo(issued, fixture.Never[string](t), "", onceward.ErrInProgress, onceward.WithWait(0))
		b.wantConsume(issued, token.ErrUsed)

		run.Succeed("order-1")
		fixture.Equal(t, "the second click's answer", second.Value(), "order-1")
		b.wantDo(issued, fixture.Never[string](t), "", onceward.ErrMismatch, onceward.WithInput("an edited form"))
		b.wantConsume(issued, token.ErrUsed)
		fixture.Equal(t, "the Observer heard", slices.Contains(a.in.Calls(), "token.do ran"), true)
	})
}

func TestDoRefusesATokenThatIsSpentOrWasNeverIssued(t *testing.T) {
	onEach(t, func(t *testing.T, _ *rig.Deployment, a, _ shop) {
		issued := a.issue()
		a.wantConsume(issued, nil)
		a.wantState(issued, onceward.Consumed)
		a.wantDo(issued, fixture.Never[string](t), "", token.ErrUsed, onceward.WithRerun())
		a.wantDo("ABCDEFGHIJKLMNOPQRSTUVWXYZ", fixture.Never[string](t), "", token.ErrInvalid, onceward.WithRerun())
	})
}

func TestAnswerOutlivesTheTokensTTL(t *testing.T) {
	onFakeClock(t, token.Config{TTL: time.Minute}, func(t *testing.T, a shop) {
		issued := a.issue()
		a.wantDo(issued, fixture.Return("order-1", nil), "order-1", nil)
		time.Sleep(24*time.Hour - time.Second)
		a.wantDo(issued, fixture.Never[string](t), "order-1", nil)
		time.Sleep(2 * time.Second)
		a.wantDo(issued, fixture.Never[string](t), "", token.ErrInvalid)
	})
}

func TestNotDoneGivesTheTokenBackWithItsExpiryAndNoInput(t *testing.T) {
	onFakeClock(t, token.Config{TTL: time.Hour}, func(t *testing.T, a shop) {
		corrected, left := a.issue(), a.issue()
		for range 2 {
			time.Sleep(29 * time.Minute)
			for _, issued := range []string{corrected, left} {
				a.wantDo(issued, fixture.Return("", onceward.NotDone(io.EOF)), "", io.EOF, onceward.WithInput("a typo"))
			}
		}
		a.wantDo(corrected, fixture.Return("order-1", nil), "order-1", nil, onceward.WithInput("corrected"))

		time.Sleep(2*time.Minute - time.Millisecond)
		a.wantState(left, onceward.Issued)
		time.Sleep(2 * time.Millisecond)
		a.wantDo(left, fixture.Never[string](t), "", token.ErrInvalid)
	})
}

func TestTokenThatExpiresDuringItsRunIsNotGivenBack(t *testing.T) {
	onFakeClock(t, token.Config{TTL: time.Second}, func(t *testing.T, a shop) {
		issued := a.issue()
		run := a.begin(issued)
		time.Sleep(2 * time.Second)
		fixture.Is(t, run.End("", onceward.NotDone(io.EOF)).Err(), io.EOF)
		a.wantConsume(issued, token.ErrInvalid)
	})
}

func TestUnknownSubmitIsListedAndResolved(t *testing.T) {
	onEach(t, func(t *testing.T, _ *rig.Deployment, a, b shop) {
		issued := a.issue()
		for _, resolution := range []onceward.Resolution{onceward.DidNotHappen(), onceward.Happened("order-1")} {
			a.wantState(issued, onceward.Issued)
			a.wantDo(issued, fixture.Return("", io.EOF), "", io.EOF)
			a.wantDo(issued, fixture.Never[string](t), "", onceward.ErrUnknownOutcome)
			a.wantConsume(issued, token.ErrUsed)

			for run, err := range b.UnknownRuns(t.Context(), nil) {
				must.OK(t, err)
				must.OK(t, b.Resolve(t.Context(), run.Key, resolution))
			}
		}
		a.wantDo(issued, fixture.Never[string](t), "order-1", nil)
	})
}

func TestObserverHearsOfAMalformedToken(t *testing.T) {
	onFakeClock(t, token.Config{}, func(t *testing.T, a shop) {
		a.wantDo("short", fixture.Never[string](t), "", token.ErrInvalid)
		a.wantDo(strings.Repeat("A", 26), fixture.Never[string](t), "", token.ErrInvalid)
		fixture.Equal(t, "calls", strings.Join(a.in.Calls(), ", "), "token.do refused, token.do refused")
	})
}
