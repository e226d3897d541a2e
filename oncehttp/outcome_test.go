package oncehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

func asking(status int) request {
	return request{key: fmt.Sprint(status), target: fmt.Sprint("/?status=", status)}
}

func TestOnlyStatusesThatMeanNotDoneReleaseTheKey(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: statusFromQuery})
		releasing := []int{400, 401, 403, 413, 415, 422, 425, 429}
		for _, status := range append([]int{200, 204, 303, 402, 404, 408, 409, 500, 502, 503}, releasing...) {
			first := s.send(asking(status)).wantFresh(status)
			if slices.Contains(releasing, status) {
				s.send(asking(status)).wantFresh(status)
			} else {
				s.send(asking(status)).wantReplayOf(first)
			}
		}
	})
}

func TestTheStatusesThatReleaseCanBeReplaced(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: statusFromQuery, config: oncehttp.Config{NotDone: func(status int) bool { return status >= 500 }}})
		s.send(asking(500))
		s.send(asking(500)).wantFresh(500)
		first := s.send(asking(400))
		s.send(asking(400)).wantReplayOf(first)
	})
}

func TestAHandlerOverrulesItsStatus(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		marks := map[string]func(context.Context){"422": oncehttp.MarkDone, "503": oncehttp.MarkNotDone, "504": oncehttp.MarkUnknown}
		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			statusFromQuery(w, r)
			marks[r.URL.Query().Get("status")](r.Context())
		}})
		first := s.send(asking(422))
		s.send(asking(422)).wantReplayOf(first)
		s.send(asking(503))
		s.send(asking(503)).wantFresh(503)
		s.send(asking(504)).wantFresh(504)
		s.send(asking(504)).wantProblem(500, oncehttp.ProblemUnknownOutcome, "").wantHeader("Retry-After", "")
		s.wantRuns(4)
		s.send(request{target: "/?status=503"}).wantFresh(503) // a mark without a key does no harm
	})
}

// A client that corrected its request at once would otherwise find the key still bound to the refused one.
func TestARefusalIsSentOnlyOnceTheKeyIsFree(t *testing.T) {
	s := lab{t, 1}.serve(setup{handler: statusFromQuery})
	r := httptest.NewRequest(http.MethodPost, "/?status=422", nil)
	r.Header.Set(oncehttp.KeyHeader, "k")
	var state onceward.State
	w := headerWatcher{httptest.NewRecorder(), func() { state = must.Get(s.client.Status(t.Context(), oncehttp.KeyFor("ann", "k"))).State }}
	s.Config.Handler.ServeHTTP(w, r)
	if w.Code != http.StatusUnprocessableEntity || state != onceward.Absent {
		t.Errorf("%d was sent while the key was %v", w.Code, state)
	}
}

type headerWatcher struct {
	*httptest.ResponseRecorder
	sending func()
}

func (w headerWatcher) WriteHeader(status int) {
	w.sending()
	w.ResponseRecorder.WriteHeader(status)
}

func TestAPanicLeavesTheOutcomeUnknown(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{
			handler: func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, "half of an ans")
				panic("after the charge")
			},
			outer: func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					defer func() {
						if recover() != nil {
							w.WriteHeader(http.StatusBadGateway)
						}
					}()
					next.ServeHTTP(w, r)
				})
			},
		})
		s.send(pay).wantFresh(502)
		s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "may have taken effect")
		s.wantRuns(1)
	})
}

func TestAHandlerThatGivesUpInSilenceIsNotStoredAsSuccess(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{
			config:  oncehttp.Config{Options: []onceward.Option{onceward.WithLongestRun(500 * time.Millisecond)}},
			handler: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		})
		for range 2 {
			s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "")
		}
		s.wantRuns(1)
	})
}

func TestATimeoutInsideNeverLetsARetryRun(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		gate := t.gate()
		s := t.serve(setup{
			inner:   func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Millisecond, "too slow") },
			handler: func(http.ResponseWriter, *http.Request) { gate.pass() },
		})
		first := s.send(pay).wantFresh(503)
		<-gate.reached
		s.send(pay).wantReplayOf(first)
		close(gate.opened)
		s.send(pay).wantReplayOf(first)
		s.wantRuns(1)
	})
}

// doubtOnce leaves the first run's outcome unknown.
func doubtOnce() http.HandlerFunc {
	var ran atomic.Bool
	return func(w http.ResponseWriter, r *http.Request) {
		if !ran.Swap(true) {
			oncehttp.MarkUnknown(r.Context())
			return
		}
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, r.Body)
	}
}

// serveInDoubt serves doubtOnce, with a reconcile hook that is soon asked.
func (t lab) serveInDoubt(hook func(*http.Request, onceward.UnknownRun) (oncehttp.Response, error)) *site {
	return t.serve(setup{core: onceward.Config{SettleDelay: time.Millisecond}, handler: doubtOnce(), config: oncehttp.Config{Reconcile: hook}})
}

func TestAnUnknownOutcomeCanBeRerun(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: doubtOnce(), config: oncehttp.Config{Options: []onceward.Option{onceward.WithRerun()}}})
		s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "")
		second := s.send(pay).wantFresh(201)
		s.send(pay).wantReplayOf(second)
		s.wantRuns(2)
	})
}

func TestReconcileSettlesAnUnknownOutcome(t *testing.T) {
	found := oncehttp.Response{Status: 201, Header: http.Header{"Location": {"/orders/7"}}, Body: []byte(pay.body)}
	overBothProtocols(t, func(t lab) {
		for wantRuns, verdict := range map[int64]error{1: nil, 2: onceward.NotDone(errors.New("no such charge"))} {
			var asked atomic.Int64
			s := t.serveInDoubt(func(r *http.Request, run onceward.UnknownRun) (oncehttp.Response, error) {
				if body := string(must.Get(io.ReadAll(r.Body))); body != pay.body || run.Key != oncehttp.KeyFor("ann", pay.key) {
					t.Errorf("the hook was asked about %q, %v", body, run.Key)
				}
				if asked.Add(1) == 1 {
					return found, fmt.Errorf("the processor's secret: %w", onceward.ErrUnavailable)
				}
				return found, verdict
			})
			rig.Eventually(t, "the hook to be asked", func() bool {
				s.send(pay).wantProblem(500, oncehttp.ProblemUnknownOutcome, "").wantHeader("Retry-After", "1")
				return asked.Load() == 1
			})
			var settled reply
			rig.Eventually(t, "the outcome to be settled", func() bool {
				settled = s.send(pay)
				return settled.StatusCode == http.StatusCreated
			})
			if settled.body != pay.body || (settled.Header.Get("Location") != "") != (verdict == nil) {
				t.Errorf("settled as %q, %v", settled.body, settled.Header)
			}
			s.send(pay).wantReplayOf(settled)
			s.wantRuns(wantRuns)
		}
	})
}
