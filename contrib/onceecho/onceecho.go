// Package onceecho mounts the middleware of package oncehttp in Echo. The rules and the records are oncehttp's.
//
// A protected handler's error goes to Echo's HTTPErrorHandler at once, so that its answer is stored.
// Give c.Request().Context() to oncehttp's marks, to [oncehttp.KeyFrom] and to flows.
package onceecho

import (
	"html/template"
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

// Config is [oncehttp.Config], with a Scope that sees what Echo's middleware has set.
type Config struct {
	oncehttp.Config
	Scope func(*echo.Context) string
}

// WindowConfig is [oncehttp.WindowConfig] in the same way.
type WindowConfig struct {
	oncehttp.WindowConfig
	Subject func(*echo.Context) string
	Weight  func(*echo.Context) int
}

// Idempotency is [oncehttp.Idempotency].
func Idempotency(c *onceward.Client, config Config) (echo.MiddlewareFunc, error) {
	replace(&config.Config.Scope, config.Scope)
	return wrap(oncehttp.Idempotency(c, config.Config))
}

// Window is [oncehttp.Window].
func Window(attempts *window.Window, config WindowConfig) (echo.MiddlewareFunc, error) {
	replace(&config.WindowConfig.Subject, config.Subject)
	replace(&config.WindowConfig.Weight, config.Weight)
	return wrap(oncehttp.Window(attempts, config.WindowConfig))
}

// Tokens is [oncehttp.Tokens].
type Tokens struct {
	Protect echo.MiddlewareFunc
	Issue   echo.HandlerFunc

	tokens *oncehttp.Tokens
}

// NewTokens is [oncehttp.NewTokens].
func NewTokens(store *token.Store, purpose string, config Config) (*Tokens, error) {
	replace(&config.Config.Scope, config.Scope)
	tokens, err := oncehttp.NewTokens(store, purpose, config.Config)
	if err != nil {
		return nil, err
	}
	protect, _ := wrap(tokens.Protect, nil)
	return &Tokens{protect, handler(tokens.Issue), tokens}, nil
}

// Field is [oncehttp.Tokens.Field].
func (t *Tokens) Field(c *echo.Context) (field template.HTML, err error) {
	serve(c, func(w http.ResponseWriter, r *http.Request) { field, err = t.tokens.Field(w, r) })
	return field, err
}

type contextKey struct{}

// Context returns Echo's context for the request that one of oncehttp's hooks is given, such as Reconcile.
func Context(r *http.Request) *echo.Context {
	c, _ := r.Context().Value(contextKey{}).(*echo.Context)
	return c
}

func replace[T any](hook *func(*http.Request) T, with func(*echo.Context) T) {
	if with != nil {
		*hook = func(r *http.Request) T { return ask(r, with) }
	}
}
