package onceward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/observe"
)

// Do runs fn once for key, and gives every later call the first answer. A call
// that arrives while fn is running waits for it.
//
// How fn ends decides what a retry gets:
//
//	a value                      that value
//	a Final error                the same *FinalError
//	a NotDone error              a new run
//	any other error, or a panic  ErrUnknownOutcome, since the effect may have happened
//
// fn's context has ctx's values but not its cancellation, so a caller that hangs
// up does not leave the work half done. It ends when the lease is lost or the
// longest run is over, or when that happens to a run or lock around this call. Once fn has succeeded its caller gets the value, even if
// Redis is away; the result is then saved in the background.
//
// This package's errors always speak of this call. If fn returns one that it got from
// an inner call, the caller gets its text and its other causes, but it does not match.
//
// Results are stored as JSON of up to 4 MiB, unless [WithCodec] is given. A type
// that JSON could change is refused before fn runs.
func Do[T any](ctx context.Context, c *Client, key Key, fn func(context.Context) (T, error), options ...Option) (zero T, _ error) {
	e, operation := engine.Of(c), observe.Do
	if key.Kind == TokenKind {
		operation = observe.TokenDo
	}
	ctx, current, err := e.Begin(ctx, operation)
	if err != nil {
		return zero, err
	}
	j := job[T]{engine: e, config: &c.config, current: current, key: key, fn: fn}
	defer j.current.End()
	if err := j.prepare(ctx, options); err != nil {
		return zero, err
	}

	run, seen, err := j.claim(ctx)
	switch {
	case err != nil:
		return zero, j.fail(err)
	case run != nil:
		return j.perform(ctx, run)
	}
	return j.answer(seen)
}

// A job is one call of Do.
type job[T any] struct {
	engine  *engine.Engine
	config  *Config
	current engine.Call
	key     Key
	fn      func(context.Context) (T, error)

	name      string // of the record
	options   option.Values
	codec     result.Codec[T]
	reconcile func(context.Context, UnknownRun) (T, error)
}

// prepare checks everything that can be checked before fn runs.
func (j *job[T]) prepare(ctx context.Context, options []Option) (err error) {
	if j.fn == nil {
		return errs.Invalid("the function is nil")
	}
	if err := j.key.check(); err != nil {
		return err
	}
	j.name = j.key.record(j.engine.Keys)
	if j.options, err = option.Apply(ctx, options); err != nil {
		return err
	}
	j.options.Retention = cmp.Or(j.options.Retention, j.config.Retention)

	if hook := j.options.Reconcile; hook != nil {
		j.reconcile, _ = hook.(func(context.Context, UnknownRun) (T, error))
		if j.reconcile == nil {
			return errs.Invalid("WithReconcile's hook does not return %v", reflect.TypeFor[T]())
		}
		if j.options.Rerun {
			return errs.Invalid("WithReconcile and WithRerun exclude each other")
		}
	}
	j.codec, err = result.CodecFor[T](j.options.Codec)
	return err
}

// claim returns the run if it is this call's to make, and else the record, once
// it is no longer running or the wait is over.
func (j *job[T]) claim(ctx context.Context) (*record.Run, record.Seen, error) {
	e := j.engine
	request := record.Request{
		Names:    e.Keys,
		Key:      j.name,
		Input:    j.options.Input,
		Lease:    j.config.Lease,
		Keep:     max(j.config.KeepUnknown, j.options.Retention),
		Keyring:  e.Keyring,
		About:    record.About{Instance: j.config.Instance, Note: j.options.Note},
		Existing: j.key.Kind == TokenKind || j.options.Existing,
		TakeOver: j.options.Rerun || j.reconcile != nil,
	}
	if j.key.Kind != FlowKind { // which has an index of its own
		request.Journal = request.Keep + cmp.Or(j.options.LongestRun, j.config.LongestRun) + request.Lease
	}
	if j.reconcile != nil {
		request.Settle = j.config.SettleDelay
	}

	run, seen, err := record.Claim(ctx, e.Runner, request)
	wait := *cmp.Or(j.options.Wait, &j.config.Wait)
	if !request.UnderWay(seen) || wait == 0 {
		return run, seen, err
	}
	if _, own := lease.Enclosing(ctx, func(h engine.RunHolder) bool { return h.Key() == request.Key }); own {
		return nil, seen, nil // it would be waiting for itself
	}

	waiting, leave := e.Waiting(ctx)
	defer leave()
	run, seen, err = e.Waiters.Await(waiting, request, seen, wait)
	switch {
	case err != nil:
		err = errs.AfterRecord(err)
	case !request.UnderWay(seen):
	case ctx.Err() != nil:
		err = fmt.Errorf("%w: %w", ErrInProgress, ctx.Err())
	case waiting.Err() != nil:
		err = ErrClosed
	}
	return run, seen, err
}

// answer is what a call gets from a record that it could not claim.
func (j *job[T]) answer(seen record.Seen) (zero T, _ error) {
	switch {
	case seen.State == record.Consumed:
		return zero, j.fail(errs.ErrTokenUsed)
	case !j.options.Input.Matches(seen.Input):
		return zero, j.fail(ErrMismatch)
	case seen.State == record.Running:
		return zero, j.fail(ErrInProgress)
	case seen.State != record.Done:
		return zero, j.fail(ErrUnknownOutcome)
	}

	j.options.MarkReplayed()
	j.current.Outcome = observe.Replayed
	value, final, err := result.Replay(j.codec, j.engine.Keyring.Open(j.name, seen.Outcome))
	if final != nil {
		return zero, (*FinalError)(final)
	} else if err != nil {
		j.current.Outcome = observe.ResultLost
	}
	return value, err
}

var failures = []struct {
	err     error
	outcome observe.Outcome
}{
	{ErrInProgress, observe.InProgress},
	{ErrMismatch, observe.Mismatch},
	{ErrUnknownOutcome, observe.Unknown},
	{ErrUnavailable, observe.Unavailable},
	{errs.ErrTokenUsed, observe.Refused},
	{errs.ErrTokenInvalid, observe.Refused},
}

// fail notes why the function did not run, and returns err.
func (j *job[T]) fail(err error) error {
	for _, failure := range failures {
		if errors.Is(err, failure.err) {
			j.current.Outcome = failure.outcome
			break
		}
	}
	return err
}
