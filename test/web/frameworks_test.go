package web

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v5"
	echomiddleware "github.com/labstack/echo/v5/middleware"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
)

type middleware = func(http.Handler) http.Handler

// An order is the part of a handler that is the same in each framework. The cart's name is the status to answer.
type order struct{ runs atomic.Int64 }

func (o *order) place(r *http.Request, header http.Header, cart string) (status int, receipt map[string]string) {
	run := fmt.Sprint(o.runs.Add(1))
	header.Set("Location", "/orders/"+run)
	header.Set("Set-Cookie", "session=secret")
	status = must.Get(strconv.Atoi(cart))
	if status == http.StatusServiceUnavailable {
		oncehttp.MarkNotDone(r.Context())
	}
	return status, map[string]string{"run": run, "body": string(must.Get(io.ReadAll(r.Body)))}
}

func (o *order) inChi(w http.ResponseWriter, r *http.Request) {
	status, receipt := o.place(r, w.Header(), chi.URLParam(r, "cart"))
	if status != http.StatusOK {
		w.WriteHeader(status)
		fmt.Fprint(w, receipt)
	}
}

func (o *order) inGin(c *gin.Context) {
	switch status, receipt := o.place(c.Request, c.Writer.Header(), c.Param("cart")); status {
	case http.StatusOK:
	case http.StatusNoContent:
		c.Status(status)
	default:
		c.JSON(status, receipt)
	}
}

func (o *order) inEcho(c *echo.Context) error {
	switch status, receipt := o.place(c.Request(), c.Response().Header(), c.Param("cart")); status {
	case http.StatusOK:
		return nil
	case http.StatusNoContent:
		return c.NoContent(status)
	case http.StatusCreated:
		return c.JSON(status, receipt)
	default:
		return echo.NewHTTPError(status, receipt["run"])
	}
}

var frameworks = map[string]func(middleware, *order) http.Handler{
	"chi": func(once middleware, o *order) http.Handler {
		router := chi.NewRouter()
		router.Use(chimiddleware.Recoverer, chimiddleware.Compress(5))
		mountInChi(router, once, o.inChi)
		return router
	},
	"Gin": func(once middleware, o *order) http.Handler {
		router := gin.New()
		router.Use(gin.Recovery())
		mountInGin(router, once, o.inGin)
		return router
	},
	"Echo": func(once middleware, o *order) http.Handler {
		router := echo.New()
		router.Use(echomiddleware.Recover(), echomiddleware.Gzip())
		mountInEcho(router, once, o.inEcho)
		return router
	},
}

type reply struct {
	*http.Response
	body string
}

func serveFramework(t *testing.T, mount func(middleware, *order) http.Handler) (o *order, post func(cart int, body string) reply) {
	o = new(order)
	server := httptest.NewServer(mount(must.Get(oncehttp.Idempotency(newClient(t), oncehttp.Config{Scope: ann})), o))
	t.Cleanup(server.Close)
	return o, func(cart int, body string) reply {
		r := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("%s/carts/%d/pay", server.URL, cart), strings.NewReader(body)))
		r.Header.Set(oncehttp.KeyHeader, fmt.Sprint("key", cart))
		resp := must.Get(server.Client().Do(r))
		defer resp.Body.Close()
		return reply{resp, string(must.Get(io.ReadAll(resp.Body)))}
	}
}

func TestTheMiddlewareWorksInEachFramework(t *testing.T) {
	for name, mount := range frameworks {
		t.Run(name, func(t *testing.T) {
			o, post := serveFramework(t, mount)
			for status, wantRuns := range map[int]int64{200: 1, 201: 1, 204: 1, 402: 1, 500: 1, 422: 2, 503: 2} {
				o.runs.Store(0)
				first, retry := post(status, "cents=500"), post(status, "cents=500")
				if first.StatusCode != status || retry.StatusCode != status || o.runs.Load() != wantRuns {
					t.Fatalf("%d: got %d, then %d, in %d runs", status, first.StatusCode, retry.StatusCode, o.runs.Load())
				}
				if first.Header.Get("Set-Cookie") == "" || (status == 201 && !strings.Contains(first.body, "cents=500")) {
					t.Errorf("%d: the first answer is %q, %v", status, first.body, first.Header)
				}
				if h := retry.Header; wantRuns == 1 && (retry.body != first.body || h.Get(oncehttp.ReplayedHeader) != "true" ||
					h.Get("Location") != "/orders/1" || h.Get("Set-Cookie") != "") {
					t.Errorf("%d: %q is replayed as %q, %v", status, first.body, retry.body, h)
				}
			}
			o.runs.Store(0)
			if got := post(201, "cents=900"); got.StatusCode != http.StatusUnprocessableEntity || o.runs.Load() != 0 {
				t.Errorf("a reused key got %d %q, in %d runs", got.StatusCode, got.body, o.runs.Load())
			}
		})
	}
}

func TestAFailureThatGoesAroundTheMiddlewareIsNeverReplayedAsSuccess(t *testing.T) {
	for name, mount := range map[string]func(middleware, *order) http.Handler{
		"Echo": func(once middleware, o *order) http.Handler {
			router := echo.New()
			router.POST("/carts/:cart/pay", o.inEcho, echo.WrapMiddleware(once))
			return router
		},
		"Gin": func(once middleware, o *order) http.Handler {
			router := gin.New()
			router.POST("/carts/:cart/pay", func(c *gin.Context) {
				once(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { c.Next() })).ServeHTTP(c.Writer, c.Request)
				c.Abort()
			}, o.inGin)
			return router
		},
	} {
		o, post := serveFramework(t, mount)
		first, retry := post(402, ""), post(402, "")
		if first.StatusCode != http.StatusPaymentRequired || !strings.Contains(retry.body, string(oncehttp.ProblemUnknownOutcome)) || o.runs.Load() != 1 {
			t.Errorf("%s: got %d, then %d %q, in %d runs", name, first.StatusCode, retry.StatusCode, retry.body, o.runs.Load())
		}
	}
}
