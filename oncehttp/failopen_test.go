package oncehttp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/observe"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

func TestARouteThatFailsOpenRunsWithItsBodyWhileRedisIsAway(t *testing.T) {
	env := oncetest.NewWith(t, onceward.Config{Observer: new(fixture.Witness)})
	limit := must.Get(window.New(env.Client, window.Config{Name: "likes", Limit: 1, Per: time.Hour}))
	handler := must.Get(oncehttp.Idempotency(env.Client, oncehttp.Config{Scope: user, FailOpen: true}))(
		must.Get(oncehttp.Window(limit, oncehttp.WindowConfig{Subject: user, FailOpen: true}))(
			http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { must.Get(io.Copy(w, r.Body)) })))
	send := func() string {
		r, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("like")), httptest.NewRecorder()
		r.Header.Set(oncehttp.KeyHeader, "k")
		handler.ServeHTTP(w, r)
		return fmt.Sprint(w.Code, " ", w.Body.String()[:4])
	}
	env.Outage()
	fixture.Equal(t, "the answers", send()+", "+send(), "200 like, 200 like")
	fixture.Equal(t, "events", len(env.Client.Config().Observer.(*fixture.Witness).Events(observe.FailedOpen)), 4)

	must.OK(t, env.Client.Close())
	fixture.Equal(t, "the answer of a closed Client", send()[:3], "503")
	_, err := oncehttp.NewTokens(must.Get(token.New(env.Client, token.Config{})), "", oncehttp.Config{Scope: user, FailOpen: true})
	fixture.Is(t, err, onceward.ErrInvalidArgument, "FailOpen")
}

func TestNothingFailsOpenOnAnUnsafeServerOrAfterItsRecordWasSeen(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		evicting := rig.Rewriting(rig.EditingInfo("maxmemory(_policy)?:", "hidden:"))
		s := t.serve(setup{config: oncehttp.Config{FailOpen: true}, kind: rig.Single, rdb: func(d *rig.Deployment) redis.UniversalClient { return d.Client(t, evicting) }})
		s.send(pay).wantProblem(503, oncehttp.ProblemUnavailable, "")
		s.wantRuns(0)

		var deployment *rig.Deployment
		running := t.gate()
		s = t.serve(setup{
			config: oncehttp.Config{FailOpen: true}, handler: func(http.ResponseWriter, *http.Request) { running.pass() },
			rdb: func(d *rig.Deployment) redis.UniversalClient { deployment = d; return d.Client(t) },
		})
		go s.try(t.Context(), pay) //nolint:errcheck // It ends with the test.
		<-running.reached
		duplicate := fixture.Go(t.T, func() (reply, error) { return s.try(t.Context(), pay) })
		fixture.AwaitWaiter(t.T, deployment, oncehttp.KeyFor("ann", pay.key))
		deployment.Mini.SetError("ERR it is broken")
		duplicate.Value().wantProblem(503, oncehttp.ProblemUnavailable, "")
		deployment.Mini.SetError("")
		s.wantRuns(1)
	})
}
