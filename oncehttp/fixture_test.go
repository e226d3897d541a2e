package oncehttp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

func TestMain(m *testing.M) { rig.Main(m) }

type middleware = func(http.Handler) http.Handler

// A lab is one test on one version of HTTP.
type lab struct {
	*testing.T
	major int
}

func overBothProtocols(t *testing.T, test func(t lab)) {
	t.Parallel()
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			t.Parallel()
			test(lab{t, major})
		})
	}
}

// A site is a real server, and a count of how often its handler ran.
type site struct {
	*httptest.Server
	t       lab
	client  *onceward.Client
	runs    atomic.Int64
	witness *fixture.Witness
}

type setup struct {
	config       oncehttp.Config // scoped by the User header unless it says otherwise
	core         onceward.Config
	rdb          func(*rig.Deployment) redis.UniversalClient
	kind         rig.Kind         // miniredis by default
	handler      http.HandlerFunc // by default, one that numbers its answers and echoes the body
	outer, inner middleware
	protect      func(*onceward.Client, oncehttp.Config) middleware // Idempotency by default
}

func user(r *http.Request) string {
	if names, ok := r.Header["User"]; ok {
		return names[0]
	}
	return "ann"
}

func (t lab) serve(with setup) *site {
	d := rig.Shared(t.T, cmp.Or(with.kind, rig.Miniredis))
	if with.rdb == nil {
		with.rdb = func(d *rig.Deployment) redis.UniversalClient { return d.Client(t.T) }
	}
	witness := new(fixture.Witness)
	with.core.Prefix, with.core.Logger = d.Prefix, slog.New(slog.NewTextHandler(witness, nil))
	with.core.Wait = cmp.Or(with.core.Wait, rig.Patience)
	s := &site{t: t, witness: witness, client: must.Get(onceward.New(with.rdb(d), with.core))}
	t.Cleanup(func() { s.client.Close() })

	if with.config.Scope == nil && !with.config.Unscoped {
		with.config.Scope = user
	}
	if with.protect == nil {
		with.protect = func(c *onceward.Client, config oncehttp.Config) middleware {
			return must.Get(oncehttp.Idempotency(c, config))
		}
	}
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		run := s.runs.Add(1)
		if with.handler != nil {
			with.handler(w, r)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "run %d: %s", run, must.Get(io.ReadAll(r.Body)))
	})
	for _, wrap := range []middleware{with.inner, with.protect(s.client, with.config), with.outer} {
		if wrap != nil {
			handler = wrap(handler)
		}
	}
	s.Server = httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if s.EnableHTTP2 = t.major == 2; s.EnableHTTP2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

// A request is by default a POST of JSON to /pay.
type request struct {
	method, target, key, body string
	header                    http.Header
}

type reply struct {
	*http.Response
	t    *testing.T
	body string
}

func (s *site) try(ctx context.Context, r request) (reply, error) {
	url := s.URL + cmp.Or(r.target, "/pay")
	req := must.Get(http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodPost), url, strings.NewReader(r.body)))
	req.GetBody = nil // or the client would resend by itself
	req.Header.Set("Content-Type", "application/json")
	if r.key != "" {
		req.Header.Set(oncehttp.KeyHeader, r.key)
	}
	for name, values := range r.header {
		req.Header[name] = values
	}
	resp, err := s.Client().Transport.RoundTrip(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	if resp.ProtoMajor != s.t.major {
		s.t.Errorf("the response came over %s", resp.Proto)
	}
	body, err := io.ReadAll(resp.Body)
	return reply{resp, s.t.T, string(body)}, err
}

func (s *site) send(r request) reply {
	s.t.Helper()
	got, err := s.try(s.t.Context(), r)
	if err != nil {
		s.t.Fatal(err)
	}
	return got
}

func (s *site) wantRuns(n int64) {
	s.t.Helper()
	if got := s.runs.Load(); got != n {
		s.t.Fatalf("the handler ran %d times, want %d", got, n)
	}
}

func (r reply) replayed() bool { return r.Header.Get(oncehttp.ReplayedHeader) == "true" }

func (r reply) wantFresh(status int) reply {
	r.t.Helper()
	if r.StatusCode != status || r.replayed() {
		r.t.Fatalf("got %d %.200q, replayed %v; want a fresh %d", r.StatusCode, r.body, r.replayed(), status)
	}
	return r
}

func (r reply) wantReplayOf(first reply) reply {
	r.t.Helper()
	if r.StatusCode != first.StatusCode || r.body != first.body || !r.replayed() {
		r.t.Fatalf("got %d %.200q, replayed %v; want a replay of %d %.200q", r.StatusCode, r.body, r.replayed(), first.StatusCode, first.body)
	}
	return r
}

func (r reply) wantProblem(status int, kind oncehttp.ProblemType, cause string) reply {
	r.t.Helper()
	var p oncehttp.Problem
	err := json.Unmarshal([]byte(r.body), &p)
	if err != nil || r.StatusCode != status || p.Status != status || p.Type != kind || p.Title == "" || p.Detail == "" ||
		!strings.Contains(p.Detail, cause) {
		r.t.Fatalf("got %d %.300q; want %d %s about %q", r.StatusCode, r.body, status, kind, cause)
	}
	return r.wantHeader("Content-Type", "application/problem+json").wantHeader("Cache-Control", "no-store")
}

func (r reply) wantHeader(name, want string) reply {
	r.t.Helper()
	if got := strings.Join(r.Header.Values(name), "; "); got != want {
		r.t.Fatalf("%s is %q, want %q", name, got, want)
	}
	return r
}

// A gate stops a handler half-way until the test opens it, or ends.
type gate struct {
	t       lab
	reached chan struct{}
	opened  chan struct{}
}

func (t lab) gate() gate { return gate{t, make(chan struct{}, 100), make(chan struct{})} }

func (g gate) pass() {
	g.reached <- struct{}{}
	select {
	case <-g.opened:
	case <-g.t.Context().Done():
	}
}
