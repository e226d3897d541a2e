package runner

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/rediserr"
)

const (
	// movingPatience is how long a call waits for a server that answers, and will be
	// ready once a slot or a replica has moved.
	movingPatience = 10 * time.Second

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

	atOnce, asked := true, time.Duration(0)
	for _, op := range failed {
		if ctx.Err() != nil {
			return errors.Join(ctx.Err(), t.cause)
		}
		if hold, ok := errors.AsType[holdOffError](op.err); ok {
			t.cause, t.firstFailure, asked = hold, time.Now().Add(time.Duration(hold)), max(asked, time.Duration(hold))
			continue
		}
		patience, immediate := r.remedy(op)
		if errors.Is(op.err, errNotReached) {
			t.redirects = 0
		} else if t.cause = op.err; patience == 0 || time.Since(t.firstFailure) >= patience {
			return op.err
		}
		atOnce = atOnce && immediate
	}
	if atOnce && asked == 0 && t.redirects <= freeRedirects {
		return nil
	}
	if t.failures++; backoff.Sleep(ctx, max(asked, retrySchedule.Delay(t.failures))) != nil {
		return errors.Join(ctx.Err(), t.cause)
	}
	return nil
}

// remedy does what op's error calls for. It returns how long such an error is
// worth retrying, and whether the next send may leave at once.
func (r *Runner) remedy(op *Op) (patience time.Duration, immediate bool) {
	kind := rediserr.Of(op.err)
	switch {
	case errors.Is(op.err, errNotReached):
		return movingPatience, true
	case kind == rediserr.NoScript:
		op.withSource = true
		return movingPatience, true
	case op.staged != nil:
		return 0, false
	case kind == rediserr.CrossSlot && r.cluster == nil:
		r.scriptPerOp.Store(true)
		return movingPatience, true
	case (kind == rediserr.Moved || kind == rediserr.Ask) && r.cluster != nil:
		r.cluster.follow(op, kind)
		return movingPatience, true
	}

	op.redirect, op.asking = nil, false
	if kind == rediserr.TryAgain {
		return movingPatience, false
	}
	if !isOutage(op.err) {
		return 0, false
	}
	if r.cluster != nil {
		r.cluster.client.ReloadState(r.life) // op's node may have been replaced
	}
	if errors.Is(op.err, health.ErrChanging) {
		return movingPatience, false
	}
	if _, away := errors.AsType[awayError](op.err); away {
		return 0, false
	}
	return awayAfter, false
}
