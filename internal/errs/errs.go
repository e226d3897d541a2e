// Package errs defines the errors that several packages return, and what becomes
// of an error on its way out of a user's function. The root package documents them.
package errs

import (
	"errors"
	"fmt"
)

// The errors in which a call speaks of itself.
var (
	ErrUnavailable  = errors.New("onceward: Redis is unavailable")
	ErrClosed       = error(&unavailableError{"onceward: the Client is closed or shutting down"})
	ErrUnsafeServer = error(&unavailableError{"onceward: this Redis is not safe to rely on"})
	ErrForeignValue = errors.New("onceward: the key holds a value that this release did not write: " +
		"use a Prefix that nothing else uses, or upgrade if a newer release wrote it")
	ErrInvalidArgument = errors.New("onceward: invalid argument")

	ErrInProgress     = errors.New("onceward: another call with this key is still running; try again later")
	ErrMismatch       = errors.New("onceward: this key was first used with different input; use a new key for a new request")
	ErrUnknownOutcome = errors.New("onceward: an earlier run with this key may or may not have had its effect; " +
		"settle it with WithReconcile, WithRerun or Client.Resolve")
	ErrResultLost = errors.New("onceward: the action was done, but its result cannot be replayed")

	ErrNotUnknown   = errors.New("onceward: only an unknown outcome can be resolved, and this key has none")
	ErrLaterAttempt = errors.New("onceward: this key has been tried again, and the later attempt may have had its effect; " +
		"look into that attempt, and name it in the resolution")

	ErrTokenInvalid = errors.New("onceward: the token is malformed, has expired, or was not issued to this owner")
	ErrTokenUsed    = errors.New("onceward: the token has been used")
)

// unavailableError is a sentinel that also matches ErrUnavailable, with a text of its own.
type unavailableError struct{ text string }

func (e *unavailableError) Error() string { return e.text }
func (e *unavailableError) Unwrap() error { return ErrUnavailable }

// Invalid returns an ErrInvalidArgument with a reason, which must not quote a user's key.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalidArgument, fmt.Errorf(format, args...))
}
