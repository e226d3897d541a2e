package oncehttp

import (
	"cmp"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
)

// Idempotency returns middleware that runs a handler once for each caller and Idempotency-Key. A retry gets the
// first status, headers and body, but no cookie. Requests with a safe method pass through.
//
// How the handler ends decides what a retry gets:
//
//	a status for which IsNotDone holds, or MarkNotDone  a new run
//	any other status, 5xx too, or MarkDone              the same response
//	a panic, or MarkUnknown                             ProblemUnknownOutcome
//
// The handler's context does not end when the client hangs up. Put the middleware inside authentication, and
// outside whatever turns a handler's errors into responses.
func Idempotency(c *onceward.Client, config Config) (func(http.Handler) http.Handler, error) {
	if err := cmp.Or(adapter.CheckClient(c), config.complete()); err != nil {
		return nil, err
	}
	m := &middleware{
		Config:  config,
		header:  KeyHeader,
		missing: ProblemKeyMissing,
		invalid: ProblemKeyInvalid,
		reused:  ProblemKeyReused,
		key:     func(caller, id string) (onceward.Key, error) { return KeyFor(caller, id), nil },
		client:  c,
	}
	return m.wrap, nil
}

// KeyFor returns the key under which [Idempotency] keeps a caller's request, for [onceward.Client.Status] and
// [onceward.Client.Resolve]. Its Scope is "http:" and the caller, which is empty if unscoped.
func KeyFor(caller, idempotencyKey string) onceward.Key {
	return adapter.Key("http", caller, idempotencyKey)
}
