package oncehttp_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/window"
)

func (t lab) otherGuard() middleware {
	otherKey := func(*http.Request) string { return "the other guard's" }
	return must.Get(oncehttp.Idempotency(t.serve(setup{}).client, oncehttp.Config{Scope: otherKey}))
}

// dispatch serves one part of the batch r, as a handler does that calls its own router.
func dispatch(part http.Handler, r *http.Request, method, key string) {
	part.ServeHTTP(httptest.NewRecorder(), partRequest(r, method, key))
}

func partRequest(r *http.Request, method, key string) *http.Request {
	sub := httptest.NewRequestWithContext(r.Context(), method, "/part", nil)
	if key != "" {
		sub.Header.Set(oncehttp.KeyHeader, key)
	}
	return sub
}

func marking(mark func(context.Context)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		mark(r.Context())
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func TestAPartThatDidNothingDoesNotReleaseItsBatch(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		for _, part := range []request{{method: "POST", key: "part-1"}, {method: "POST"}, {method: "GET"}} {
			idle := t.otherGuard()(marking(oncehttp.MarkNotDone))
			s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
				dispatch(idle, r, part.method, part.key)
				w.WriteHeader(http.StatusServiceUnavailable)
			}})
			first := s.send(pay).wantFresh(503)
			s.send(pay).wantReplayOf(first)
		}

		idle := t.otherGuard()(marking(oncehttp.MarkNotDone))
		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			idle.ServeHTTP(headerSharingWriter{w}, r)
			w.WriteHeader(http.StatusMultiStatus)
		}})
		first := s.send(pay).wantFresh(207)
		s.send(pay).wantReplayOf(first)
	})
}

func TestAPartInDoubtLeavesItsBatchInDoubt(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		guard := t.otherGuard()
		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			dispatch(guard(marking(oncehttp.MarkUnknown)), r, "POST", "part-1")
			dispatch(guard(marking(oncehttp.MarkDone)), r, "POST", "part-2")
			w.WriteHeader(http.StatusCreated)
		}})
		s.send(pay).wantFresh(201)
		s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "")

		s = t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			guard(marking(oncehttp.MarkUnknown)).ServeHTTP(headerSharingWriter{w}, partRequest(r, "POST", "part-3"))
			guard(marking(oncehttp.MarkNotDone)).ServeHTTP(headerSharingWriter{w}, partRequest(r, "POST", "part-4"))
			w.WriteHeader(http.StatusServiceUnavailable)
		}})
		s.send(pay).wantFresh(503)
		s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "")
	})
}

type wrappedWriter struct{ http.ResponseWriter }

func TestMarkNotDoneReleasesEveryGuardOfItsRequest(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		onSecondThoughts := func(ctx context.Context) {
			oncehttp.MarkUnknown(ctx)
			oncehttp.MarkNotDone(ctx)
		}
		s := t.serve(setup{handler: marking(onSecondThoughts), inner: func(next http.Handler) http.Handler {
			guarded := t.otherGuard()(next)
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { guarded.ServeHTTP(wrappedWriter{w}, r) })
		}})
		s.send(pay).wantFresh(503)
		s.send(pay).wantFresh(503)
		s.wantRuns(2)
	})
}

func TestAReconcileHooksMarkSaysNothingOfTheRunAfterIt(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serveInDoubt(func(r *http.Request, _ onceward.UnknownRun) (oncehttp.Response, error) {
			oncehttp.MarkNotDone(r.Context())
			return oncehttp.Response{}, onceward.NotDone(errors.New("no such charge"))
		})
		var second reply
		rig.Eventually(t, "the handler runs again", func() bool {
			second = s.send(pay)
			return second.StatusCode == http.StatusCreated
		})
		s.send(pay).wantReplayOf(second)
		s.wantRuns(2)
	})
}

func TestAFailingReconcileHookIsLogged(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serveInDoubt(func(*http.Request, onceward.UnknownRun) (oncehttp.Response, error) {
			return oncehttp.Response{}, errors.New("the ledger is away")
		})
		rig.Eventually(t, "the hook's error is logged", func() bool {
			s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "")
			return strings.Contains(s.witness.Log(), "the ledger is away")
		})
	})
}

func TestABatchWithARefusedPartIsNotRunAgain(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		closed := t.serve(setup{}).client
		unavailable := must.Get(oncehttp.Idempotency(closed, oncehttp.Config{Scope: user}))(http.NotFoundHandler())
		closed.Close()
		for _, serve := range []http.HandlerFunc{
			func(w http.ResponseWriter, r *http.Request) {
				dispatch(unavailable, r, "POST", "part-2")
				w.WriteHeader(http.StatusServiceUnavailable)
			},
			func(w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(http.StatusServiceUnavailable) // the parts' answers follow in one stream
				r.Header.Set(oncehttp.KeyHeader, "part-2")
				unavailable.ServeHTTP(w, r)
			},
		} {
			s := t.serve(setup{handler: serve})
			first := s.send(pay).wantFresh(503)
			s.send(pay).wantReplayOf(first)
		}

		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set(oncehttp.KeyHeader, "part-2")
			unavailable.ServeHTTP(headerSharingWriter{w}, r)
			w.WriteHeader(http.StatusMultiStatus)
		}})
		first := s.send(pay).wantFresh(207)
		s.send(pay).wantReplayOf(first)

		s = t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set(oncehttp.KeyHeader, "part-2")
			unavailable.ServeHTTP(streamingPartWriter{w}, r)
		}})
		first = s.send(pay).wantFresh(200)
		s.send(pay).wantReplayOf(first)
	})
}

// headerSharingWriter keeps a part's status and body from the client, but not its headers.
type headerSharingWriter struct{ http.ResponseWriter }

func (headerSharingWriter) WriteHeader(int)             {}
func (headerSharingWriter) Write(p []byte) (int, error) { return len(p), nil }

// streamingPartWriter puts a part's body in its batch's, and drops its status.
type streamingPartWriter struct{ http.ResponseWriter }

func (streamingPartWriter) WriteHeader(int) {}

func TestARefusalIsNotStoredWhateverStatusItIsWrittenWith(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		hourly := must.Get(window.NewLocal(window.Config{Limit: 1, Per: time.Hour}))
		must.Get(hourly.Allow(t.Context(), "ann"))
		s := t.serve(setup{inner: must.Get(oncehttp.Window(hourly, oncehttp.WindowConfig{
			Subject:      user,
			WriteProblem: func(w http.ResponseWriter, _ *http.Request, _ *oncehttp.Problem) { w.WriteHeader(http.StatusSeeOther) },
		}))})
		s.send(pay).wantFresh(303)
		must.Do(hourly.Reset(t.Context(), "ann"))
		s.send(pay).wantFresh(201)
	})
}

func TestAMarkOfAnUnguardedPartDoesNotReleaseItsBatch(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		batch := func(mark func(context.Context)) *site {
			return t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
				marking(mark)(w, oncehttp.Part(r))
				marking(oncehttp.MarkNotDone)(httptest.NewRecorder(), oncehttp.Part(r))
			}})
		}
		s := batch(oncehttp.MarkNotDone)
		first := s.send(pay).wantFresh(503)
		s.send(pay).wantReplayOf(first)

		s = batch(oncehttp.MarkUnknown)
		s.send(pay).wantFresh(503)
		s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "")
	})
}
