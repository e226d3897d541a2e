package oncehttp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

var pay = request{key: "k1", body: `{"cents":500}`}

func TestAStormOfDuplicatesRunsOnceAndAllGetTheAnswer(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		for _, kind := range []rig.Kind{rig.Miniredis, rig.Single} {
			s := t.serve(setup{kind: kind})
			var storm sync.WaitGroup
			for range 32 {
				storm.Go(func() {
					if got, err := s.try(t.Context(), pay); err != nil || got.body != "run 1: "+pay.body {
						t.Errorf("got %q, %v", got.body, err)
					}
				})
			}
			storm.Wait()
			s.wantRuns(1)
		}
	})
}

func TestTwoUsersWithOneKeyEachRun(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{})
		fromBob := pay
		fromBob.header = http.Header{"User": {"bob"}}
		ann, bob := s.send(pay).wantFresh(201), s.send(fromBob).wantFresh(201)
		s.send(pay).wantReplayOf(ann)
		s.send(fromBob).wantReplayOf(bob)
		s.wantRuns(2)
	})
}

func TestACallerWithoutANameIsRefusedUnlessUnscoped(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{})
		s.send(request{key: "k", header: http.Header{"User": {""}}}).wantProblem(403, oncehttp.ProblemCallerUnknown, "whose")
		s.send(request{key: "k", header: http.Header{"User": {strings.Repeat("x", 1001)}}}).
			wantProblem(403, oncehttp.ProblemCallerUnknown, "longer than 1000")
		s.wantRuns(0)

		s = t.serve(setup{config: oncehttp.Config{Unscoped: true}})
		first := s.send(request{key: "k"}).wantFresh(201)
		s.send(request{key: "k", header: http.Header{"User": {"bob"}}}).wantReplayOf(first)
	})
}

func TestAClientCannotUseUpTheApplicationsOwnKey(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{})
		s.send(request{key: "late-fee"}).wantFresh(201)
		fee, err := onceward.Do(t.Context(), s.client, onceward.Key{Scope: "ann", ID: "late-fee"},
			func(context.Context) (int, error) { return 25, nil })
		if fee != 25 || err != nil {
			t.Errorf("the application's own run: %d, %v", fee, err)
		}
	})
}

func TestAKeySentWithAnotherRequestIsRefused(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{})
		original := request{key: "k", target: "/pay?cart=7", body: `{"account":1234567890123456789}`}
		first := s.send(original)
		for _, other := range []request{
			{key: "k", target: "/refund?cart=7", body: original.body},
			{key: "k", target: "/pay?cart=8", body: original.body},
			{key: "k", target: original.target, body: original.body, method: http.MethodPut},
			{key: "k", target: original.target, body: `{"account":1234567890123456788}`},
		} {
			s.send(other).wantProblem(422, oncehttp.ProblemKeyReused, "new key")
		}
		s.send(original).wantReplayOf(first)
		s.wantRuns(1)
	})
}

func TestARetrySpelledAnotherWayIsAReplay(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{})
		first := s.send(request{key: "k", target: "/pay?a=1&b=2", body: `{"a":1,"b":"é"}`}).wantFresh(201)
		s.send(request{key: `"k"`, target: "/pay?b=2&a=1", body: "{ \"b\": \"\\u00e9\",\r\n \"a\": 1 }\n"}).wantReplayOf(first)

		upload := func(boundary string) request {
			kind, body := multipartBody(boundary, "note", "hello", "@scan.pdf", "%PDF")
			return request{key: "upload", body: body, header: http.Header{"Content-Type": {kind}}}
		}
		first = s.send(upload("one")).wantFresh(201)
		s.send(upload("another")).wantReplayOf(first)
	})
}

func TestAKeyIsOptionalUnlessRequiredAndSafeMethodsPassThrough(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		optional := t.serve(setup{config: oncehttp.Config{MaxRequestBytes: 1}})
		required := t.serve(setup{config: oncehttp.Config{Required: true}})
		for range 2 {
			optional.send(request{body: pay.body}).wantFresh(201)
			required.send(request{}).wantProblem(400, oncehttp.ProblemKeyMissing, "key")
			for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodOptions} {
				required.send(request{method: method, key: "k"}).wantFresh(201)
			}
		}
		optional.wantRuns(2)
		required.wantRuns(6)
	})
}

func TestMiddlewareMountedTwiceRunsOnce(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{
			core: onceward.Config{Wait: time.Millisecond},
			protect: func(c *onceward.Client, config oncehttp.Config) middleware {
				optional := must.Get(oncehttp.Idempotency(c, config))
				config.Required = true
				required := must.Get(oncehttp.Idempotency(c, config))
				return func(next http.Handler) http.Handler { return optional(required(next)) }
			},
		})
		first := s.send(pay).wantFresh(201)
		s.send(pay).wantReplayOf(first)
		s.send(request{}).wantProblem(400, oncehttp.ProblemKeyMissing, "")
	})
}

func TestAWebhookIsKeyedByItsEvent(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{config: oncehttp.Config{
			Key: func(_ *http.Request, body []byte) (string, error) {
				var event struct{ ID string }
				err := json.Unmarshal(body, &event)
				return event.ID, err
			},
			Fingerprint: func(*http.Request, []byte) ([]byte, error) { return nil, nil },
		}})
		first := s.send(request{body: `{"id":"evt_1","delivery":1}`}).wantFresh(201)
		s.send(request{body: `{"id":"evt_1","delivery":2}`}).wantReplayOf(first)
		if got := s.send(request{body: `{}`}).wantFresh(201); got.body != "run 2: {}" {
			t.Errorf("an event without an ID reached the handler as %q", got.body)
		}
		s.send(request{body: `{"id":"a\u0000"}`}).wantProblem(400, oncehttp.ProblemKeyInvalid, "control")
		s.send(request{body: `{`}).wantProblem(400, oncehttp.ProblemKeyInvalid, "unexpected end")
		s.wantRuns(2)
	})
}

func TestADuplicateOfARunningRequestGets409AfterTheWait(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		gate := t.gate()
		s := t.serve(setup{
			config:  oncehttp.Config{Options: []onceward.Option{onceward.WithWait(20 * time.Millisecond)}},
			handler: func(http.ResponseWriter, *http.Request) { gate.pass() },
		})
		go func() { _, _ = s.try(t.Context(), pay) }()
		<-gate.reached
		s.send(pay).wantProblem(409, oncehttp.ProblemInProgress, "").wantHeader("Retry-After", "1")
		s.wantRuns(1)
	})
}

func TestAClientThatHangsUpDoesNotCancelTheHandler(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		gate, hungUp := t.gate(), make(chan struct{})
		notice := sync.OnceFunc(func() { close(hungUp) })
		chunk := strings.Repeat("x", 64<<10)
		s := t.serve(setup{
			outer: before(func(_ http.ResponseWriter, r *http.Request) { context.AfterFunc(r.Context(), notice) }),
			handler: func(w http.ResponseWriter, r *http.Request) {
				gate.pass()
				for range 8 {
					if _, err := io.WriteString(w, chunk); errors.Join(err, r.Context().Err(), http.NewResponseController(w).Flush()) != nil {
						return
					}
				}
			},
		})
		ctx, hangUp := context.WithCancel(t.Context())
		go func() { _, _ = s.try(ctx, pay) }()
		<-gate.reached
		hangUp()
		<-hungUp
		close(gate.opened)
		if got := s.send(pay); !got.replayed() || len(got.body) != 8*len(chunk) {
			t.Errorf("the retry got %d bytes, replayed %v", len(got.body), got.replayed())
		}
		s.wantRuns(1)
	})
}

func TestRedisAwayIs503AndNothingRuns(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		var relay *rig.Relay
		s := t.serve(setup{rdb: func(d *rig.Deployment) redis.UniversalClient {
			relay = d.Relay(t.T)
			return relay.Client(t.T)
		}})
		relay.Refuse()
		s.send(pay).wantProblem(503, oncehttp.ProblemUnavailable, "not carried out").wantHeader("Retry-After", "1")
		s.wantRuns(0)
		relay.Restore()
		rig.Eventually(t, "the retry to run", func() bool { return s.send(pay).StatusCode == http.StatusCreated })
		s.wantRuns(1)
	})
}

func TestProblemsCanBeReplaced(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{config: oncehttp.Config{WriteProblem: func(w http.ResponseWriter, _ *http.Request, p *oncehttp.Problem) {
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprint(w, p.Type, " ", errors.Is(p.Err, onceward.ErrMismatch))
		}}})
		s.send(pay)
		if got := s.send(request{key: pay.key}).wantFresh(418); got.body != "urn:onceward:key-reused true" {
			t.Errorf("got %q", got.body)
		}
	})
}

func TestTheHandlerCanReadItsKeyAndFingerprint(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			key, ok := oncehttp.KeyFrom(r.Context())
			same := string(oncehttp.FingerprintFrom(r.Context())) == string(must.Get(oncehttp.Fingerprint(r, []byte(pay.body))))
			fmt.Fprint(w, key, ok, same)
		}})
		if got := s.send(pay).body; got != "{http:ann k1} true true" {
			t.Errorf("with a key: %s", got)
		}
		if got := s.send(request{body: pay.body}).body; got != "{ } false false" {
			t.Errorf("without a key: %s", got)
		}
		if status := must.Get(s.client.Status(t.Context(), oncehttp.KeyFor("ann", "k1"))); status.State != onceward.Done {
			t.Errorf("the status under KeyFor is %+v", status)
		}
	})
}

func TestABadConfigIsRefusedByName(t *testing.T) {
	c := lab{t, 1}.serve(setup{}).client
	reconcile := func(*http.Request, onceward.UnknownRun) (oncehttp.Response, error) { return oncehttp.Response{}, nil }
	for name, config := range map[string]oncehttp.Config{
		"Scope is nil":     {},
		"Unscoped exclude": {Scope: user, Unscoped: true},
		"MaxRequestBytes":  {Scope: user, MaxRequestBytes: -1},
		"MaxResponseBytes": {Scope: user, MaxResponseBytes: 5 << 20},
		"WithRetention is": {Scope: user, Options: []onceward.Option{onceward.WithRetention(-1)}},
		"may hold only":    {Scope: user, Options: []onceward.Option{onceward.WithReplayFlag(new(bool))}},
		"Reconcile":        {Scope: user, Options: []onceward.Option{onceward.WithRerun()}, Reconcile: reconcile},
	} {
		if _, err := oncehttp.Idempotency(c, config); !errors.Is(err, onceward.ErrInvalidArgument) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := oncehttp.Idempotency(nil, oncehttp.Config{Scope: user}); !errors.Is(err, onceward.ErrInvalidArgument) {
		t.Errorf("a nil Client: %v", err)
	}
}

// before is middleware that calls step and goes on.
func before(step http.HandlerFunc) middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			step(w, r)
			next.ServeHTTP(w, r)
		})
	}
}

// statusFromQuery answers with the status that the request asks for.
func statusFromQuery(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(must.Get(strconv.Atoi(r.URL.Query().Get("status"))))
}
