package runner

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/errs"
)

// How long a call goes on trying after its first failure.
const (
	// A server that is away: long enough for a blip, and short enough that
	// callers do not pile up in an outage.
	awayPatience = 2 * time.Second
	// A server that answers, and will be ready once a slot or a replica has moved.
	busyPatience = 10 * time.Second

	freeRedirects = 3 // before redirects start to pause
)

var (
	retrySchedule = backoff.Schedule{First: 2 * time.Millisecond, Longest: 100 * time.Millisecond}
	// A server that is full, or denies a command, can go on refusing for days.
	refusedSchedule = backoff.Schedule{First: 100 * time.Millisecond, Longest: 10 * time.Second}
)

// A retrier paces the sends of one call.
type retrier struct {
	firstFailure time.Time
	failures     int
	redirects    int
	cause        error // of the latest failure
}

// prepare readies failed for another send and waits until it is due, or returns
// the error that ends the call.
func (t *retrier) prepare(ctx context.Context, r *Runner, failed []*Op) error {
	if t.firstFailure.IsZero() {
		t.firstFailure = time.Now()
	}
	t.redirects++

	atOnce := true
	for _, op := range failed {
		patience, immediate := r.remedy(op)
		if errors.Is(op.err, errNotReached) {
			t.redirects = 0
		} else if t.cause = op.err; time.Since(t.firstFailure) >= patience {
			return op.err
		}
		atOnce = atOnce && immediate
	}
	if atOnce && t.redirects <= freeRedirects {
		return nil
	}

	if t.failures++; backoff.Sleep(ctx, retrySchedule.Delay(t.failures)) != nil {
		return errors.Join(ctx.Err(), t.cause)
	}
	return nil
}

// remedy does what op's error calls for. It returns how long such an error is
// worth retrying, and whether the next send may leave at once.
func (r *Runner) remedy(op *Op) (patience time.Duration, immediate bool) {
	err := op.err
	switch {
	case errors.Is(err, errNotReached):
		return busyPatience, true
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		op.withSource = true
		return busyPatience, true
	case op.parcel != nil:
		return 0, false
	case redis.HasErrorPrefix(err, "CROSSSLOT") && r.cluster == nil:
		r.scriptPerOp.Store(true)
		return busyPatience, true
	case r.cluster != nil && r.cluster.follow(op):
		return busyPatience, true
	}

	op.redirect, op.asking = nil, false
	switch {
	case redis.IsTryAgainError(err) || strings.Contains(err.Error(), "non local key"):
		return busyPatience, false
	case errors.Is(err, errReplicasChange):
		patience = busyPatience
	case !isOutage(err) || (r.cluster == nil && errors.Is(err, redis.ErrClosed)):
		return 0, false
	default:
		patience = awayPatience
	}
	if r.cluster != nil {
		r.cluster.reload(op)
	}
	return patience, false
}

// isOutage reports whether err may end by itself, or with a failover.
func isOutage(err error) bool {
	if fromServer(err) {
		for _, prefix := range []string{"LOADING", "READONLY", "CLUSTERDOWN", "MASTERDOWN", "UNBLOCKED", "BUSY", "WAIT cannot"} {
			if redis.HasErrorPrefix(err, prefix) {
				return true
			}
		}
		return false
	}
	for _, final := range []error{errs.Unavailable, errs.ForeignValue, errOverloaded, errReplicaLate, errTooFewReplicas} {
		if errors.Is(err, final) {
			return false
		}
	}
	return true
}
