package runner

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/rediserr"
)

var (
	errOverloaded = fmt.Errorf("more than %d calls are waiting for it", maxWaiting)
	errNotReached = errors.New("the batch ended before this call")
)

// An awayError is the failure of a server that has been away for so long that calls no longer wait for it.
type awayError struct{ error }

func (e awayError) Unwrap() error { return e.error }

// A holdOffError is a script's request to be sent again after so long.
type holdOffError time.Duration

func (holdOffError) Error() string {
	return "it has just restarted, and a living holder may have yet to write back"
}

// explain returns the error for a call that got no answer because of cause.
func (r *Runner) explain(cause error) error {
	switch kind := rediserr.Of(cause); {
	case r.life.Err() != nil:
		return errs.ErrClosed
	case errors.Is(cause, errs.ErrUnavailable):
		return cause
	case kind == rediserr.Foreign:
		return errs.ErrForeignValue
	case kind == rediserr.Denied:
		return fmt.Errorf("%w: its ACL denies what Onceward needs; give the user ~%[2]s* %[3]s: %[4]w",
			errs.ErrUnsafeServer, string(r.config.Keys), keys.ACLCommands, cause)
	case kind == rediserr.Moved && r.cluster == nil:
		return health.ErrSharded
	}
	return fmt.Errorf("%w: %w", errs.ErrUnavailable, cause)
}

// isOutage reports whether err may end by itself, or with a failover.
func isOutage(err error) bool {
	for _, lasting := range []error{errs.ErrUnavailable, errOverloaded, health.ErrReplicaLate, health.ErrTooFewReplicas} {
		if errors.Is(err, lasting) {
			return false
		}
	}
	return rediserr.Of(err).IsOutage()
}
