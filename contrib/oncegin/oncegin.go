// Package oncegin mounts the middleware of package oncehttp in Gin. The rules and the records are oncehttp's.
//
// Put middleware that answers for c.Errors after it: an error that nobody inside has answered leaves the outcome unknown.
// Give c.Request.Context() to oncehttp's marks, to [oncehttp.KeyFrom] and to flows.
package oncegin

import (
	"html/template"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

// Config is [oncehttp.Config], with a Scope that sees what Gin's middleware has set.
type Config struct {
	oncehttp.Config
	Scope func(*gin.Context) string
}

// WindowConfig is [oncehttp.WindowConfig] in the same way.
type WindowConfig struct {
	oncehttp.WindowConfig
	Subject func(*gin.Context) string
	Weight  func(*gin.Context) int
}

// Idempotency is [oncehttp.Idempotency].
func Idempotency(c *onceward.Client, config Config) (gin.HandlerFunc, error) {
	replace(&config.Config.Scope, config.Scope)
	return wrap(oncehttp.Idempotency(c, config.Config))
}

// Window is [oncehttp.Window].
func Window(attempts *window.Window, config WindowConfig) (gin.HandlerFunc, error) {
	replace(&config.WindowConfig.Subject, config.Subject)
	replace(&config.WindowConfig.Weight, config.Weight)
	return wrap(oncehttp.Window(attempts, config.WindowConfig))
}

// Tokens is [oncehttp.Tokens].
type Tokens struct {
	Protect gin.HandlerFunc
	Issue   gin.HandlerFunc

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
func (t *Tokens) Field(c *gin.Context) (field template.HTML, err error) {
	serve(c, func(w http.ResponseWriter, r *http.Request) { field, err = t.tokens.Field(w, r) })
	return field, err
}

type contextKey struct{}

// Context returns Gin's context for the request that one of oncehttp's hooks is given, such as Reconcile.
func Context(r *http.Request) *gin.Context {
	c, _ := r.Context().Value(contextKey{}).(*gin.Context)
	return c
}

func replace[T any](hook *func(*http.Request) T, with func(*gin.Context) T) {
	if with != nil {
		*hook = func(r *http.Request) T { return ask(r, with) }
	}
}
