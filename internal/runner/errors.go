package runner

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The errors that the root package hands on to users.
var (
	ErrUnavailable  = errors.New("onceward: Redis is unavailable")
	ErrClosed       = error(&unavailableError{"onceward: the Client is closed or shutting down"})
	ErrUnsafeServer = error(&unavailableError{"onceward: this Redis is not safe to rely on"})
	ErrForeignValue = errors.New("onceward: the key holds a value that this release did not write: " +
		"use a Prefix that nothing else uses, or upgrade if a newer release wrote it")
)

var (
	errOverloaded     = fmt.Errorf("more than %d calls are waiting for it", maxWaiting)
	errReplicaLate    = errors.New("no replica confirmed the write in time")
	errNotPrimary     = errors.New("the server is a replica")
	errReplaced       = errors.New("the server has been replaced as the primary")
	errReplicasChange = errors.New("its replicas are changing")
	errNotReached     = errors.New("the batch ended before this call")
	errTooFewReplicas = errors.New("fewer replicas are online than Config.MinReplicas asks for")
)

// unavailableError is a sentinel that is also an ErrUnavailable, with its own text.
type unavailableError struct{ text string }

func (e *unavailableError) Error() string { return e.text }
func (e *unavailableError) Unwrap() error { return ErrUnavailable }

// unavailable is the error for a call that got no answer because of cause.
func unavailable(cause error) error {
	if errors.Is(cause, ErrUnavailable) || errors.Is(cause, ErrForeignValue) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// scriptError is an error raised inside one operation of a batch.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}

func operationError(text string) error {
	if strings.Contains(text, "FOREIGN") || strings.Contains(text, "WRONGTYPE") {
		return ErrForeignValue
	}
	return scriptError(text)
}

// fromServer tells an error that Redis sent from a failure to hear from it.
func fromServer(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
