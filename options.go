package onceward

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/option"
)

// An Option changes one call of [Do].
type Option func(*optionValues)

type optionValues = option.Values

// WithInput ties the key to the request's content. A later call with the same
// key and other values, or none, gets [ErrMismatch]. Only a hash is stored.
//
// Strings, []byte and integers are compared by value, whatever their type's
// name or width. Anything else is compared as JSON, by meaning, and is refused
// if JSON would leave part of it out. A time is its instant, a nil map or slice is an
// empty one, and a struct's field that is zero or empty does not count. Several WithInput options add up.
func WithInput(values ...any) Option {
	return func(o *optionValues) { o.Input, o.Err = o.Input.With(o.Context, values...) }
}

// WithRetention sets how long this result is replayed, in place of Config.Retention.
func WithRetention(d time.Duration) Option {
	return func(o *optionValues) { o.Retention, o.Err = d, check.Duration("WithRetention", d) }
}

// WithLongestRun sets how long this run may take, in place of Config.LongestRun.
func WithLongestRun(d time.Duration) Option {
	return func(o *optionValues) { o.LongestRun, o.Err = d, check.Duration("WithLongestRun", d) }
}

// WithWait sets how long to wait for a run that is under way, in place of
// Config.Wait. With zero, [ErrInProgress] comes at once.
func WithWait(d time.Duration) Option {
	return func(o *optionValues) {
		if o.Wait = &d; d != 0 {
			o.Err = check.Duration("WithWait", d)
		}
	}
}

// WithRerun runs the function again when an earlier run's outcome is unknown.
// It is for work that is safe to repeat after a failure, as most consumers' is.
func WithRerun() Option {
	return func(o *optionValues) { o.Rerun = true }
}

// WithReconcile settles an unknown outcome by looking its effect up. The hook
// runs in one caller at a time, no sooner than Config.SettleDelay after the
// outcome became unknown, and answers as the function would. For one retention after
// Redis may have lost writes, it is also asked about every key that looks new:
//
//   - a value, or a [Final] error: that is what the run came to, and it is stored;
//   - a [NotDone] error: the run had no effect, so the function runs now;
//   - any other error: it cannot tell yet, and the outcome stays unknown.
func WithReconcile[T any](hook func(ctx context.Context, run UnknownRun) (T, error)) Option {
	return func(o *optionValues) {
		if o.Reconcile = hook; hook == nil {
			o.Err = errs.Invalid("WithReconcile's hook is nil")
		}
	}
}

// WithNote says what the run is, for whoever finds it in doubt: see [UnknownRun]. It is cut to 256 bytes.
func WithNote(note string) Option {
	return func(o *optionValues) { o.Note = note }
}

// WithReplayFlag sets *replayed to whether the answer is an earlier run's.
func WithReplayFlag(replayed *bool) Option {
	return func(o *optionValues) { o.Replayed = replayed }
}

// A Codec stores results in a form other than JSON. Unmarshal must return an
// error, never a partial value, for data that it cannot read whole.
type Codec[T any] interface {
	Marshal(T) ([]byte, error)
	Unmarshal([]byte) (T, error)
}

// WithCodec stores the result with codec.
func WithCodec[T any](codec Codec[T]) Option {
	return func(o *optionValues) {
		if o.Codec = codec; codec == nil {
			o.Err = errs.Invalid("WithCodec's codec is nil")
		}
	}
}
