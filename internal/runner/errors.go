package runner

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/errs"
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

// unavailable is the error for a call that got no answer because of cause.
func unavailable(cause error) error {
	if errors.Is(cause, errs.Unavailable) || errors.Is(cause, errs.ForeignValue) {
		return cause
	}
	return fmt.Errorf("%w: %w", errs.Unavailable, cause)
}

// scriptError is an error raised inside one operation of a batch.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}

func operationError(text string) error {
	if strings.Contains(text, "FOREIGN") || strings.Contains(text, "WRONGTYPE") {
		return errs.ForeignValue
	}
	return scriptError(text)
}

// fromServer tells an error that Redis sent from a failure to hear from it.
func fromServer(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
