package oncegrpc

import (
	"context"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
)

// KeyFor returns the key under which a caller's call is kept, for
// [onceward.Client.Status] and [onceward.Client.Resolve]. Its Scope is "grpc:" and
// the caller, which is empty if unscoped.
func KeyFor(caller, idempotencyKey string) onceward.Key {
	return adapter.Key("grpc", caller, idempotencyKey)
}

type keyContext struct{}

// KeyFrom returns the key under which a handler is running, if it is protected.
// Store it with the effect, and Method.Reconcile has something to look for.
func KeyFrom(ctx context.Context) (onceward.Key, bool) {
	key, ok := ctx.Value(keyContext{}).(onceward.Key)
	return key, ok
}
