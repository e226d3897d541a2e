package frameworks_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/gofiber/fiber/v3"
	fiberrecover "github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/labstack/echo/v5"
	echomiddleware "github.com/labstack/echo/v5/middleware"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/contrib/onceecho"
	"github.com/onceward/onceward/contrib/oncefiber"
	"github.com/onceward/onceward/contrib/oncegin"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

// An answer is what a handler does, in whichever way its framework has for that. The zero answer is silence.
type answer struct {
	status int
	body   string
	fails  bool // the status goes through the framework's error handling
	stream bool
}

// An app has POST /pay behind a key and a window, and /form behind a token. Its caller is the header User, by way of the framework's locals.
type app struct {
	client   *onceward.Client
	config   oncehttp.Config
	store    *token.Store
	attempts *window.Window
	act      func(context.Context) answer
}

var stacks = map[string]func(*testing.T, app) (url string){
	"net/http": func(t *testing.T, a app) string {
		mux := http.NewServeMux()
		a.mountPlain(mux.Handle)
		return listen(t, mux)
	},
	"chi": func(t *testing.T, a app) string {
		router := chi.NewRouter()
		a.mountPlain(router.Handle)
		return listen(t, router)
	},
	"gin": serveGin, "echo": serveEcho, "fiber": serveFiber,
}

func listen(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		h.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (a answer) write(w http.ResponseWriter) {
	if a.status == 0 {
		return
	}
	w.Header().Set("Receipt", "7")
	w.Header().Set("Set-Cookie", "session=1")
	if w.WriteHeader(a.status); a.stream {
		must.Do(http.NewResponseController(w).Flush())
	}
	_, _ = io.WriteString(w, a.body)
}

func (a app) mountPlain(handle func(string, http.Handler)) {
	user := func(r *http.Request) string { return r.Header.Get("User") }
	a.config.Scope = user
	once, tokens := must.Get(oncehttp.Idempotency(a.client, a.config)), must.Get(oncehttp.NewTokens(a.store, "form", a.config))
	limit := must.Get(oncehttp.Window(a.attempts, oncehttp.WindowConfig{Subject: user}))
	pay := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.act(r.Context()).write(w) })
	handle("POST /pay", once(limit(pay)))
	handle("POST /form", tokens.Protect(pay))
	handle("POST /tokens", http.HandlerFunc(tokens.Issue))
	handle("POST /field", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, string(must.Get(tokens.Field(w, r))))
	}))
}

func serveGin(t *testing.T, a app) string {
	gin.SetMode(gin.TestMode)
	user := func(c *gin.Context) string { return c.GetString("user") }
	config := oncegin.Config{Config: a.config, Scope: user}
	tokens := must.Get(oncegin.NewTokens(a.store, "form", config))
	pay := func(c *gin.Context) {
		if got := a.act(c.Request.Context()); got.fails {
			_ = c.AbortWithError(got.status, errors.New(got.body))
		} else {
			got.write(c.Writer)
		}
	}
	router := gin.New()
	router.Use(func(c *gin.Context) { c.Set("user", c.GetHeader("User")) })
	router.POST("/pay", must.Get(oncegin.Idempotency(a.client, config)), must.Get(oncegin.Window(a.attempts, oncegin.WindowConfig{Subject: user})), pay)
	router.POST("/form", tokens.Protect, pay)
	router.POST("/tokens", tokens.Issue)
	router.POST("/field", func(c *gin.Context) { _, _ = c.Writer.WriteString(string(must.Get(tokens.Field(c)))) })
	return listen(t, router)
}

func serveEcho(t *testing.T, a app) string {
	user := func(c *echo.Context) string { return c.Get("user").(string) }
	config := onceecho.Config{Config: a.config, Scope: user}
	tokens := must.Get(onceecho.NewTokens(a.store, "form", config))
	pay := func(c *echo.Context) error {
		got := a.act(c.Request().Context())
		if got.fails {
			return echo.NewHTTPError(got.status, got.body)
		}
		got.write(c.Response())
		return nil
	}
	e := echo.New()
	e.Use(echomiddleware.Recover(), func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			c.Set("user", c.Request().Header.Get("User"))
			return next(c)
		}
	})
	e.POST("/pay", pay, must.Get(onceecho.Idempotency(a.client, config)), must.Get(onceecho.Window(a.attempts, onceecho.WindowConfig{Subject: user})))
	e.POST("/form", pay, tokens.Protect)
	e.POST("/tokens", tokens.Issue)
	e.POST("/field", func(c *echo.Context) error { return c.HTML(http.StatusOK, string(must.Get(tokens.Field(c)))) })
	return listen(t, e)
}

func serveFiber(t *testing.T, a app) string {
	user := func(c fiber.Ctx) string { return fiber.Locals[string](c, "user") }
	config := oncefiber.Config{Config: a.config, Scope: user}
	tokens := must.Get(oncefiber.NewTokens(a.store, "form", config))
	pay := func(c fiber.Ctx) error {
		got := a.act(c.Context())
		switch {
		case got.status == 0:
			return nil
		case got.fails:
			return fiber.NewError(got.status, got.body)
		}
		c.Status(got.status).Set("Receipt", "7")
		if c.Cookie(&fiber.Cookie{Name: "session", Value: "1"}); got.stream {
			return c.SendStreamWriter(func(w *bufio.Writer) { _, _ = w.WriteString(got.body) })
		}
		return c.SendString(got.body)
	}
	router := fiber.New()
	router.Use(fiberrecover.New(), func(c fiber.Ctx) error {
		c.Locals("user", c.Get("User"))
		return c.Next()
	})
	router.Post("/pay", must.Get(oncefiber.Idempotency(a.client, config)), must.Get(oncefiber.Window(a.attempts, oncefiber.WindowConfig{Subject: user})), pay)
	router.Post("/form", tokens.Protect, pay)
	router.Post("/tokens", tokens.Issue)
	router.Post("/field", func(c fiber.Ctx) error { return c.SendString(string(must.Get(tokens.Field(c)))) })

	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = router.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true}) }()
	t.Cleanup(func() { _ = router.Shutdown() })
	return "http://" + listener.Addr().String()
}
