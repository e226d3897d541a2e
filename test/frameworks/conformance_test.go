package frameworks_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	echo4 "github.com/labstack/echo/v4"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/contrib/oncegin"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

type site struct {
	*testing.T
	env  *oncetest.Env
	url  string
	runs atomic.Int32
}

func open(t *testing.T, stack string, env *oncetest.Env, config oncehttp.Config, act func(context.Context) answer) *site {
	s := &site{T: t, env: env}
	s.url = stacks[stack](t, app{
		env.Client, config, must.Get(token.New(env.Client, token.Config{})), must.Get(window.NewLocal(window.Config{Limit: 3, Per: time.Hour})),
		func(ctx context.Context) answer {
			s.runs.Add(1)
			return act(ctx)
		},
	})
	return s
}

type reply struct {
	*http.Response
	body string
}

func (s *site) post(path, body string, headers ...string) reply {
	r := must.Get(http.NewRequestWithContext(s.Context(), http.MethodPost, s.url+path, strings.NewReader(body)))
	r.Close, r.Header = true, http.Header{"User": {"ann"}, "Content-Type": {"application/json"}}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response := must.Get(http.DefaultClient.Do(r))
	defer response.Body.Close()
	return reply{response, string(must.Get(io.ReadAll(response.Body)))}
}

func (s *site) pay() reply { return s.post("/pay?x=1", `{"a":1,"b":2}`, oncehttp.KeyHeader, "k") }

func (s *site) want(got reply, status int, text string, runs int32) {
	s.Helper()
	if got.StatusCode != status || !strings.Contains(got.body, text) || s.runs.Load() != runs {
		s.Errorf("got %d %.200q after %d runs; want %d %.200q after %d", got.StatusCode, got.body, s.runs.Load(), status, text, runs)
	}
}

func always(a answer) func(context.Context) answer { return func(context.Context) answer { return a } }

func marking(mark func(context.Context), a answer) func(context.Context) answer {
	return func(ctx context.Context) answer {
		mark(ctx)
		return a
	}
}

func onEachStack(t *testing.T, test func(t *testing.T, stack string)) {
	for stack := range stacks {
		t.Run(stack, func(t *testing.T) { test(t, stack) })
	}
}

var paid = answer{status: 201, body: "receipt"}

func TestHowAHandlerEndsDecidesWhatARetryGets(t *testing.T) {
	const unknown = string(oncehttp.ProblemUnknownOutcome)
	onEachStack(t, func(t *testing.T, stack string) {
		for name, test := range map[string]struct {
			act          func(context.Context) answer
			first, retry int
			text         string
			runs         int32
		}{
			"an answer":          {always(paid), 201, 201, "receipt", 1},
			"silence":            {always(answer{}), 200, 200, "", 1},
			"a stream":           {always(answer{status: 200, body: "events", stream: true}), 200, 200, "events", 1},
			"too large":          {always(answer{status: 200, body: strings.Repeat("x", 5000)}), 200, 410, "response-lost", 1},
			"an error":           {always(answer{status: 402, fails: true}), 402, 402, "", 1},
			"a refusal":          {always(answer{status: 400, fails: true}), 400, 400, "", 2},
			"a panic":            {func(context.Context) answer { panic("bug") }, 500, 500, unknown, 1},
			"MarkDone":           {marking(oncehttp.MarkDone, answer{status: 400}), 400, 400, "", 1},
			"MarkNotDone":        {marking(oncehttp.MarkNotDone, answer{status: 503}), 503, 503, "", 2},
			"MarkUnknown":        {marking(oncehttp.MarkUnknown, answer{status: 504}), 504, 500, unknown, 1},
			"silent MarkUnknown": {marking(oncehttp.MarkUnknown, answer{}), 500, 500, unknown, 1},
		} {
			t.Run(name, func(t *testing.T) {
				s := open(t, stack, oncetest.New(t), oncehttp.Config{MaxResponseBytes: 4000}, test.act)
				s.want(s.pay(), test.first, "", 1)
				s.want(s.pay(), test.retry, test.text, test.runs)
			})
		}
	})
}

func TestKeyFirstUsedInOneStackReplaysInEveryOther(t *testing.T) {
	onEachStack(t, func(t *testing.T, stack string) {
		env := oncetest.New(t)
		first := open(t, stack, env, oncehttp.Config{}, always(paid)).pay()
		fixture.Equal(t, "the first caller's cookies", len(first.Cookies()), 1)
		for other := range stacks {
			s := open(t, other, env, oncehttp.Config{}, always(paid))
			got := s.post("/pay?x=1", `{ "b":2, "a":1 }`, oncehttp.KeyHeader, `"k"`)
			if s.want(got, 201, "receipt", 0); got.Header.Get("Receipt") != "7" || got.Header.Get(oncehttp.ReplayedHeader) != "true" || len(got.Cookies()) > 0 {
				t.Errorf("%s replayed %v", other, got.Header)
			}
			s.want(s.post("/pay?x=2", `{"a":1,"b":2}`, oncehttp.KeyHeader, "k"), 422, "key-reused", 0)
			s.want(s.post("/pay", "", oncehttp.KeyHeader, "k", "User", other), 201, "receipt", 1)
		}
	})
}

func TestCrashIsReconciled(t *testing.T) {
	onEachStack(t, func(t *testing.T, stack string) {
		s := open(t, stack, oncetest.New(t), oncehttp.Config{Reconcile: func(_ *http.Request, run onceward.UnknownRun) (oncehttp.Response, error) {
			return oncehttp.Response{Status: 202, Body: []byte(run.Note)}, nil
		}}, always(paid))
		s.env.AbandonRuns(func() { s.pay() })
		s.want(s.pay(), 202, "POST /pay", 1)
	})
}

func TestFlowGoesOnInARetry(t *testing.T) {
	onEachStack(t, func(t *testing.T, stack string) {
		env := oncetest.New(t)
		var charges atomic.Int32
		checkout := must.Get(flow.New(env.Client, flow.Config{Name: "checkout"}, func(ctx context.Context, _ int) (int32, error) {
			return flow.Step(ctx, "charge", func(context.Context) (int32, error) { return charges.Add(1), nil })
		}))
		s := open(t, stack, env, oncehttp.Config{Options: []onceward.Option{onceward.WithRerun()}}, func(ctx context.Context) answer {
			key, _ := oncehttp.KeyFrom(ctx)
			if _, err := checkout.Run(ctx, key, 1); err != nil {
				return answer{status: 503, fails: true}
			}
			return paid
		})
		env.CrashFlow(oncetest.After, "charge", func() { s.want(s.pay(), 503, "", 1) })
		s.want(s.pay(), 201, "receipt", 2)
		s.want(s.pay(), 201, "receipt", 2)
		fixture.Equal(t, "charges", charges.Load(), 1)
	})
}

func TestTokensAndWindows(t *testing.T) {
	onEachStack(t, func(t *testing.T, stack string) {
		s := open(t, stack, oncetest.New(t), oncehttp.Config{}, always(paid))
		for i, path := range []string{"/tokens", "/field"} {
			issued := regexp.MustCompile(`[A-Z2-7]{20,}`).FindString(s.post(path, "").body)
			for range 2 {
				s.want(s.post("/form", "onceward_token="+issued, "Content-Type", "application/x-www-form-urlencoded"), 201, "receipt", int32(i+1))
			}
		}
		for i := range int32(3) {
			got := s.post("/pay", "")
			s.want(got, 201, "receipt", 3+i)
			fixture.Equal(t, "the policy", got.Header.Get("RateLimit-Policy"), `"3-in-3600s";q=3;w=3600`)
		}
		s.want(s.pay(), 429, "too-soon", 5)
	})
}

func TestGinErrorThatIsAnsweredFurtherOutIsNotReplayedAsASuccess(t *testing.T) {
	router := gin.New()
	router.POST("/pay", func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			c.String(http.StatusPaymentRequired, "declined")
		}
	}, must.Get(oncegin.Idempotency(oncetest.New(t).Client, oncegin.Config{Config: oncehttp.Config{Unscoped: true}})),
		func(c *gin.Context) { _ = c.Error(errors.New("declined")) })
	s := &site{T: t, url: listen(t, router)}
	s.want(s.pay(), 402, "declined", 0)
	s.want(s.pay(), 500, "unknown-outcome", 0)
}

func TestEcho4Recipe(t *testing.T) {
	e, runs := echo4.New(), 0
	mountInEcho4(e, must.Get(oncehttp.Idempotency(oncetest.New(t).Client, oncehttp.Config{Unscoped: true})), func(echo4.Context) error {
		runs++
		return echo4.NewHTTPError(http.StatusPaymentRequired, runs)
	})
	s := &site{T: t, url: listen(t, e)}
	s.want(s.pay(), 402, "1", 0)
	s.want(s.pay(), 402, "1", 0)
}
