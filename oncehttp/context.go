package oncehttp

import (
	"context"
	"iter"
	"net/http"
	"slices"

	"github.com/onceward/onceward"
)

// KeyFrom returns the key under which a request's handler is running, if it is protected. Store it with the effect,
// and [Config.Reconcile] has something to look for. The key of a token does not give the token away.
func KeyFrom(ctx context.Context) (onceward.Key, bool) {
	for x := range exchangesAround(ctx) {
		return x.key, true
	}
	return onceward.Key{}, false
}

// FingerprintFrom returns the fingerprint of a protected request, for [onceward.WithInput], and otherwise nil.
func FingerprintFrom(ctx context.Context) []byte {
	for x := range exchangesAround(ctx) {
		return slices.Clone(x.fingerprint)
	}
	return nil
}

// exchangesAround yields the exchanges that ctx is within, the nearest first.
func exchangesAround(ctx context.Context) iter.Seq[*exchange] {
	return func(yield func(*exchange) bool) {
		for m := marksFrom(ctx); m != nil; m = m.outer {
			if m.exchange != nil && !yield(m.exchange) {
				return
			}
		}
	}
}

// exchangeOf returns the exchange of that middleware that ctx is within, if there is one, and whether its request is marked not done.
func exchangeOf(ctx context.Context, of *middleware) (_ *exchange, notDone bool) {
	for m := marksFrom(ctx); m != nil; m = m.outer {
		notDone = m.exchange != nil && (notDone || m.verdict(http.StatusContinue) == markNotDone) // no answer has that status
		if m.exchange != nil && m.exchange.middleware == of {
			return m.exchange, notDone
		}
	}
	return nil, false
}

// isRunning reports whether a middleware further out is running under key.
func isRunning(ctx context.Context, key onceward.Key) bool {
	for x := range exchangesAround(ctx) {
		if x.firstKey == key {
			return true
		}
	}
	return false
}
