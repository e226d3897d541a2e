package oncehttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/window"
)

func TestWindowWeighsRequestsAndTellsOfItsQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := must.Get(window.NewLocal(window.Config{Limit: 10, Per: time.Second, Also: []window.Rate{{Limit: 12, Per: time.Minute}}}))
		handler := must.Get(oncehttp.Window(w, oncehttp.WindowConfig{
			Subject: func(*http.Request) string { return "ann" },
			Weight:  func(r *http.Request) int { return len(must.Get(io.ReadAll(r.Body))) },
		}))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))

		for _, test := range []struct {
			weight, status int
			quota          string
		}{{7, 200, `"10-in-1s";r=3;t=1`}, {7, 429, `"12-in-60s";r=5;t=59`}, {5, 200, `"12-in-60s";r=0;t=60`}, {11, 413, ""}} {
			got, body := httptest.NewRecorder(), strings.Repeat("x", test.weight)
			handler.ServeHTTP(got, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
			if got.Code != test.status || got.Header().Get("RateLimit") != test.quota || (got.Code == 200 && got.Body.String() != body) ||
				got.Header().Get("RateLimit-Policy") != `"10-in-1s";q=10;w=1, "12-in-60s";q=12;w=60` {
				t.Errorf("%+v: got %+v", test, got)
			}
			time.Sleep(time.Second)
		}
		time.Sleep(5 * time.Minute) // for the last sweep
	})
}
