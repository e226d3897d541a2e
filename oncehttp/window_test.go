package oncehttp_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/window"
)

func onceAnHour(c *onceward.Client, _ oncehttp.Config) middleware {
	hourly := must.Get(window.New(c, window.Config{Name: "apply", Limit: 1, Per: time.Hour}))
	return must.Get(oncehttp.Window(hourly, oncehttp.WindowConfig{Subject: user}))
}

func TestAWindowRefusesEachSubjectsRepeat(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{protect: onceAnHour})
		s.send(request{method: http.MethodOptions}).wantFresh(201)
		s.send(request{}).wantFresh(201)
		s.send(request{}).wantProblem(429, oncehttp.ProblemTooSoon, "")
		s.send(request{header: http.Header{"User": {"bob"}}}).wantFresh(201)
		s.send(request{header: http.Header{"User": {""}}}).wantProblem(403, oncehttp.ProblemCallerUnknown, "")
		s.client.Close()
		s.send(request{header: http.Header{"User": {"cy"}}}).wantProblem(503, oncehttp.ProblemUnavailable, "")
		s.wantRuns(3)
		if !strings.Contains(s.witness.Log(), "could not be checked") {
			t.Errorf("the Client's log has %q", s.witness.Log())
		}
	})
}

func TestWaitingForRetryAfterIsEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		local := must.Get(window.NewLocal(window.Config{Limit: 1, Per: 2500 * time.Millisecond}))
		handler := must.Get(oncehttp.Window(local, oncehttp.WindowConfig{Subject: user}))(http.NotFoundHandler())
		send := func() reply {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
			return reply{w.Result(), t, w.Body.String()}
		}
		send().wantFresh(404)
		send().wantFresh(429).wantHeader("Retry-After", "3")
		time.Sleep(3 * time.Second)
		send().wantFresh(404)
	})
}

func TestAnInnerWindowsOutageIsNotStored(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		closed := t.serve(setup{}).client
		s := t.serve(setup{inner: onceAnHour(closed, oncehttp.Config{})})
		closed.Close()
		s.send(pay).wantFresh(503)
		s.send(pay).wantFresh(503)
	})
}

func TestAWindowNeedsASubject(t *testing.T) {
	local := must.Get(window.NewLocal(window.Config{Limit: 1, Per: time.Second}))
	if _, err := oncehttp.Window(local, oncehttp.WindowConfig{}); !errors.Is(err, onceward.ErrInvalidArgument) {
		t.Errorf("no Subject: %v", err)
	}
	if _, err := oncehttp.Window(nil, oncehttp.WindowConfig{Subject: user}); !errors.Is(err, onceward.ErrInvalidArgument) {
		t.Errorf("a nil Window: %v", err)
	}
}

func TestARefusedPartOfABatchDoesNotReleaseItsKey(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		for _, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
			charge := onceAnHour(t.serve(setup{}).client, oncehttp.Config{})(http.NotFoundHandler())
			s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
				charge.ServeHTTP(httptest.NewRecorder(), r)
				if status != http.StatusOK {
					oncehttp.MarkDone(r.Context())
				}
				charge.ServeHTTP(httptest.NewRecorder(), r)
				w.WriteHeader(status)
			}})
			first := s.send(pay).wantFresh(status)
			s.send(pay).wantReplayOf(first)
		}
	})
}
