package onceward

import (
	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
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

	// Kind is empty in your own keys. It is set in those that other packages make.
	Kind Kind `json:",omitempty"`
}

// String shows the scope and the ID, and the kind if there is one.
func (k Key) String() string {
	return string(k.Kind) + "{" + k.Scope + " " + k.ID + "}"
}

// A Kind keeps the records of other packages apart from those of your own calls of [Do].
type Kind string

// The kinds.
const (
	TokenKind Kind = "token" // can be run only once it has been issued
	FlowKind  Kind = "flow"
	StepKind  Kind = "step" // of a flow
)

var recordKinds = map[Kind]keys.Kind{"": keys.Run, TokenKind: keys.Token, FlowKind: keys.Flow, StepKind: keys.Step}

// NewID returns a random UUID. Make it once for an action, not once for each try.
func NewID() string { return uuid.NewString() }

func (k Key) check() error {
	if k.Kind != "" && recordKinds[k.Kind] == "" {
		return errs.Invalid("the key's Kind is none that this release knows")
	}
	if k.ofFlow() {
		return nil // package flow has checked the parts, which together may be longer
	}
	return check.Key(k.Scope, k.ID)
}

func (k Key) ofFlow() bool { return k.Kind == FlowKind || k.Kind == StepKind }

// record is the name of k's record in Redis.
func (k Key) record(names keys.Namer) string { return names.Key(recordKinds[k.Kind], k.Scope, k.ID) }

// keyOf is the inverse of record.
func keyOf(names keys.Namer, record string) (_ Key, ok bool) {
	for kind, stored := range recordKinds {
		if scope, id, ok := names.Parse(stored, record); ok {
			return Key{Scope: scope, ID: id, Kind: kind}, true
		}
	}
	return Key{}, false
}
