package oncetest_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/oncetest"
)

func TestRequestResumesAFlowThatCrashedAtAnyPoint(t *testing.T) {
	for point, want := range map[oncetest.Point]struct{ before, status int }{
		oncetest.Before: {0, http.StatusOK},
		oncetest.In:     {1, http.StatusServiceUnavailable},
		oncetest.After:  {1, http.StatusOK},
	} {
		env, charges := oncetest.New(t), 0
		checkout := must.Get(flow.New(env.Client, flow.Config{Name: "checkout"}, func(ctx context.Context, _ int) (int, error) {
			return flow.Step(ctx, "charge", func(context.Context) (int, error) {
				charges++
				return charges, nil
			})
		}))
		protect := must.Get(oncehttp.Idempotency(env.Client, oncehttp.Config{Unscoped: true, Options: []onceward.Option{onceward.WithRerun()}}))
		pay := func() int {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
			r.Header.Set(oncehttp.KeyHeader, "a")
			protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				key, _ := oncehttp.KeyFrom(r.Context())
				if _, err := checkout.Run(r.Context(), key, 100); errors.Is(err, flow.ErrUnfinished) {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})).ServeHTTP(w, r)
			return w.Code
		}

		env.CrashFlow(point, "charge", func() {
			if status := pay(); status != http.StatusServiceUnavailable || charges != want.before {
				t.Errorf("crash at %v: status %d after %d charges", point, status, charges)
			}
		})
		if status := pay(); status != want.status || charges != 1 {
			t.Errorf("retry after %v: status %d after %d charges", point, status, charges)
		}
	}
}
