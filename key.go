package onceward

import (
	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/call"
)

// A Key names one action. Both parts are compared byte for byte, and may have
// up to 1 KiB each.
type Key struct {
	// Scope is whose ID this is: a tenant, a user, a sending system. Wherever
	// callers choose their own IDs, it keeps one from seeing another's result.
	// It may be empty.
	Scope string

	// ID is the same for every retry of an action, and may not be empty.
	ID string
}

// NewID returns a random UUID. Make it once for an action, not once for each try.
func NewID() string { return uuid.NewString() }

func (k Key) check() error { return call.CheckKey(k.Scope, k.ID) }
