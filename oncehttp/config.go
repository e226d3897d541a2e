package oncehttp

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/result"
)

const (
	defaultMaxRequestBytes = 32 << 20
	maxResponseBytes       = result.MaxSize
)

// Config sets up [Idempotency] and [NewTokens]. It needs Scope or Unscoped; the rest is optional.
type Config struct {
	// Scope says who is calling, such as a user's ID or a guest's cookie, so that nobody is given another's
	// response. An empty name refuses the request.
	Scope func(r *http.Request) string

	// Unscoped lets all callers share one set of keys, and so see one another's responses. Tokens cannot be unscoped.
	Unscoped bool

	// Required refuses a request that has no key. Otherwise it passes through. A token is always required.
	Required bool

	// Key finds the key or token somewhere else than usual, such as a webhook's event ID in the body. It returns ""
	// if there is none. An error refuses the request, and its text is sent to the client.
	Key func(r *http.Request, body []byte) (string, error)

	// Fingerprint returns what must be the same in a retry; only a hash of it is stored. If it returns nothing, any
	// request with the key is a retry. An error refuses the request as Key's does. The default is [Fingerprint].
	Fingerprint func(r *http.Request, body []byte) ([]byte, error)

	// NotDone reports whether a status means that the handler did nothing, so that the key is released. Any other
	// response is stored. The default is [IsNotDone].
	NotDone func(status int) bool

	// Options are given to [onceward.Do]: WithRetention, WithWait, WithLongestRun or WithRerun.
	Options []onceward.Option

	// Reconcile settles an unknown outcome by looking its effect up, when a retry r arrives. It returns the response
	// to store and send, an [onceward.NotDone] error to have the handler run, or any other error if it cannot tell yet.
	Reconcile func(r *http.Request, run onceward.UnknownRun) (Response, error)

	// MaxRequestBytes is the largest body of a protected request, packed or unpacked, which is held in memory.
	// Default 32 MiB.
	MaxRequestBytes int64

	// MaxResponseBytes is the largest body that is replayed. The first caller gets all of a larger one, and a retry
	// gets [ProblemResponseLost]. The default, and the most, is 4 MiB, headers included.
	MaxResponseBytes int

	// FailOpen lets a request run unprotected when Redis does not answer, and tells the Client's Observer. It is for
	// routes where a repeat costs less than an outage. Tokens cannot fail open.
	FailOpen bool

	// WriteProblem replaces [WriteProblem].
	WriteProblem ProblemWriter
}

// IsNotDone is the default for [Config.NotDone]: 400, 401, 403, 413, 415, 422, 425 and 429. A 5xx is not among
// them, since the handler may have failed after its effect. Nor is 408, which timeout middleware sends while it goes on.
func IsNotDone(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden,
		http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity,
		http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return false
}

// complete fills in the defaults and checks every field.
func (c *Config) complete() error {
	switch err := adapter.CheckOptions("oncehttp.Config", c.Options, c.Reconcile != nil); {
	case err != nil:
		return err
	case c.Scope == nil && !c.Unscoped:
		return errs.Invalid("oncehttp.Config.Scope is nil; say who is calling, or set Unscoped")
	case c.Scope != nil && c.Unscoped:
		return errs.Invalid("oncehttp.Config.Scope and Unscoped exclude each other")
	case c.MaxRequestBytes < 0:
		return errs.Invalid("oncehttp.Config.MaxRequestBytes is negative")
	case c.MaxResponseBytes < 0 || c.MaxResponseBytes > maxResponseBytes:
		return errs.Invalid("oncehttp.Config.MaxResponseBytes must be from 0 to %d", maxResponseBytes)
	}
	c.Options = slices.Concat(c.Options, []onceward.Option{onceward.WithCodec[*response](codec{})})
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, defaultMaxRequestBytes)
	c.MaxResponseBytes = cmp.Or(c.MaxResponseBytes, maxResponseBytes)
	if c.Fingerprint == nil {
		c.Fingerprint = Fingerprint
	}
	if c.NotDone == nil {
		c.NotDone = IsNotDone
	}
	return nil
}
