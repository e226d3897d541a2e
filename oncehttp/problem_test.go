package oncehttp_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
)

func TestTheCauseOfAnOutageGoesToTheClientsLogger(t *testing.T) {
	d := rig.Start(t, rig.Single, rig.Args("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"))
	var log fixture.Witness
	c := must.Get(onceward.New(d.Client(t), onceward.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	defer c.Close()
	config := oncehttp.Config{Scope: user, WriteProblem: oncehttp.WriteProblem}
	tokens := must.Get(oncehttp.NewTokens(must.Get(token.New(c, token.Config{})), "", config))

	for name, handler := range map[string]http.Handler{
		"Idempotency": must.Get(oncehttp.Idempotency(c, config))(http.NotFoundHandler()),
		"Protect":     tokens.Protect(http.NotFoundHandler()),
		"Issue":       http.HandlerFunc(tokens.Issue),
	} {
		secret, before := strings.Repeat("S", 26), log.Log()
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header.Set(oncehttp.KeyHeader, secret)
		r.Header.Set(oncehttp.TokenHeader, secret)
		handler.ServeHTTP(w, r)
		logged := strings.TrimPrefix(log.Log(), before)
		if w.Code != http.StatusServiceUnavailable || !strings.Contains(logged, "maxmemory-policy") || strings.Contains(logged, secret) {
			t.Errorf("%s answered %d, and logged %q", name, w.Code, logged)
		}
	}
}
