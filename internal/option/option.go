// Package option gathers the options of one call of Do.
package option

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
)

// Values is what a list of onceward.Option comes to. A zero field was not set.
type Values struct {
	Input      input.Input
	Retention  time.Duration
	LongestRun time.Duration
	Wait       *time.Duration
	Rerun      bool
	Replayed   *bool
	Unsaved    *bool // is set if the answer that the call returns is not known to be stored
	Note       string
	Existing   bool // the call may only take over, and gets errs.ErrTokenInvalid for an absent key

	// These two depend on the result's type, which an Option does not know.
	Codec     any // a onceward.Codec[T]
	Reconcile any // a func(context.Context, onceward.UnknownRun) (T, error)

	Context context.Context // the call's, while the options are applied
	Err     error           // the first bad value
}

// Apply gathers options, and returns the error of the first bad one.
func Apply[Option ~func(*Values)](ctx context.Context, options []Option) (Values, error) {
	if len(options) == 0 {
		return Values{}, nil // spares the allocation below
	}
	o := Values{Context: ctx}
	for _, apply := range options {
		if apply == nil {
			return Values{}, errs.Invalid("an option is nil")
		}
		if apply(&o); o.Err != nil {
			return Values{}, o.Err
		}
	}
	if o.Replayed != nil {
		*o.Replayed = false
	}
	return o, nil
}

// MarkReplayed tells the caller, if it asked, that its answer is an earlier run's.
func (o *Values) MarkReplayed() {
	if o.Replayed != nil {
		*o.Replayed = true
	}
}

type keepUntilKey struct{}

// KeepingUntil returns the context of a flow's step, inside which records must last until the flow's do.
func KeepingUntil(ctx context.Context, until time.Time) context.Context {
	return context.WithValue(ctx, keepUntilKey{}, until)
}

// LeastRetention is what KeepingUntil asks of a record that is made with ctx, or zero.
func LeastRetention(ctx context.Context) time.Duration {
	if until, ok := ctx.Value(keepUntilKey{}).(time.Time); ok {
		return time.Until(until)
	}
	return 0
}
