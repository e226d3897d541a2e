// Package call holds what the public calls share: their options, the checks on
// their arguments, and attempt IDs.
package call

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
)

// Options is what a list of onceward.Option comes to. A zero field was not set.
type Options struct {
	Input      input.Input
	Retention  time.Duration
	LongestRun time.Duration
	Wait       *time.Duration
	Rerun      bool
	Replayed   *bool

	// These two depend on the result's type, which an Option does not know.
	Codec     any // a onceward.Codec[T]
	Reconcile any // a func(context.Context, onceward.UnknownRun) (T, error)

	Context context.Context // the call's, while the options are applied
	Err     error           // the first bad value
}

// Apply gathers options, and returns the error of the first bad one.
func Apply[Option ~func(*Options)](ctx context.Context, options []Option) (Options, error) {
	if len(options) == 0 {
		return Options{}, nil // spares the allocation below
	}
	o := Options{Context: ctx}
	for _, option := range options {
		if option == nil {
			return Options{}, errs.Invalid("an option is nil")
		}
		if option(&o); o.Err != nil {
			return Options{}, o.Err
		}
	}
	if o.Replayed != nil {
		*o.Replayed = false
	}
	return o, nil
}

// MarkReplayed tells the caller, if it asked, that its answer is an earlier run's.
func (o *Options) MarkReplayed() {
	if o.Replayed != nil {
		*o.Replayed = true
	}
}
