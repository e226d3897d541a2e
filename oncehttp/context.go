package oncehttp

import (
	"context"
	"slices"

	"github.com/onceward/onceward"
)

type exchangeKey struct{}

// KeyFrom returns the key under which a request's handler is running, if it is protected. Store it with the effect,
// and [Config.Reconcile] has something to look for. The key of a token does not give the token away.
func KeyFrom(ctx context.Context) (onceward.Key, bool) {
	if x := exchangeFrom(ctx); x != nil {
		return x.key, true
	}
	return onceward.Key{}, false
}

// FingerprintFrom returns the fingerprint of a protected request, for [onceward.WithInput], and otherwise nil.
func FingerprintFrom(ctx context.Context) []byte {
	if x := exchangeFrom(ctx); x != nil {
		return slices.Clone(x.fingerprint)
	}
	return nil
}

func exchangeFrom(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}
