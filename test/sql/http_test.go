package oncesql_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/oncesql"
)

func payments(c *onceward.Client, db *oncesql.DB, userOf func(*http.Request) string,
	pay func(context.Context, *oncesql.Tx) (string, error)) (http.Handler, error) {
	once, err := oncehttp.Idempotency(c, oncehttp.Config{
		Scope:    userOf,
		Required: true,
		Options:  []onceward.Option{onceward.WithRerun()}, // the table makes a second run harmless
	})
	if err != nil {
		return nil, err
	}
	return once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		key, _ := oncehttp.KeyFrom(ctx)
		number, err := oncesql.Do(ctx, db, key, pay, onceward.WithInput(oncehttp.FingerprintFrom(ctx)))
		switch final, declined := errors.AsType[*onceward.FinalError](err); {
		case err == nil:
			fmt.Fprint(w, number)
		case declined:
			http.Error(w, final.Code, http.StatusPaymentRequired)
		case errors.Is(err, onceward.ErrMismatch):
			http.Error(w, "this key was used for another request", http.StatusUnprocessableEntity)
		default:
			oncehttp.MarkNotDone(ctx) // or every retry would get this 503
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	})), nil
}

func TestTableSettlesOutcomesUnderTheHTTPMiddleware(t *testing.T) {
	wantInManual(t, "http_test.go", "payments")
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		d := rig.Start(f, rig.Single)
		c, failure := f.client(d), errSoldOut
		handler, err := payments(c, f.db, func(*http.Request) string { return "ada" }, func(ctx context.Context, tx *oncesql.Tx) (string, error) {
			if failure == nil {
				oncehttp.MarkUnknown(ctx) // Redis never hears of the commit
			}
			r, err := debitAndFail(failure)(ctx, tx)
			return r.Number, err
		})
		f.ok(err)
		post := func(body string) *httptest.ResponseRecorder {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(f.Context(), http.MethodPost, "/pay", strings.NewReader(body))
			r.Header.Set(oncehttp.KeyHeader, "payment-1")
			handler.ServeHTTP(w, r)
			return w
		}

		equal(f, "status of a failure", post("100").Code, http.StatusServiceUnavailable)
		failure = nil
		post("100")
		status, err := c.Status(f.Context(), oncehttp.KeyFor("ada", "payment-1"))
		f.ok(err)
		equal(f, "state in Redis", status.State, onceward.Unknown)
		f.wantOneDebit()

		var answers [racers]receipt
		f.race(func(_ context.Context, i int) (bool, error) {
			answers[i] = receipt{post("100").Body.String()}
			return false, nil
		})
		f.wantOneDebit(answers[:]...)

		d.Servers[0].Do(f, "FLUSHALL")
		equal(f, "status of another request", post("999").Code, http.StatusUnprocessableEntity)
		f.wantOneDebit(receipt{post("100").Body.String()})
	})
}
