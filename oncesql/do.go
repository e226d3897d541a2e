package oncesql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/result"
)

const (
	defaultWait = 10 * time.Second

	// maxLostCommits bounds the retries on a network that keeps cutting off COMMIT.
	maxLostCommits = 3
)

// Do commits fn's writes once for key, and gives every later call the first answer. The key's record is written in
// the same transaction, so no outcome is ever unknown, and Redis is not needed.
//
// How fn ends decides what a retry gets:
//
//	a value                      that value
//	an [onceward.Final] error    the same *FinalError; fn's writes are rolled back
//	any other error, or a panic  a new run; everything is rolled back
//
// fn may be called again after a rollback, so it must have no effect outside tx. A result that cannot be stored is an
// error like any other, and so is the end of ctx.
//
// The options and errors are those of [onceward.Do]. A duplicate waits 10 seconds unless WithWait says otherwise, and a
// run has no time limit unless WithLongestRun gives one. WithRerun is always in force, and WithReconcile is refused.
//
// With a [*Tx] as the session, the record commits when that transaction does.
func Do[T any](ctx context.Context, s Session, key onceward.Key, fn func(context.Context, *Tx) (T, error), options ...onceward.Option) (zero T, _ error) {
	j, err := newJob(ctx, s, key, fn, options)
	if err != nil {
		return zero, err
	}
	return j.do(ctx)
}

// DoCached is [Do] with Redis in front: duplicates wait and are replayed there, and take no database connection. The
// table remains the truth, so when Redis has lost a record, or never heard how a run ended, the table answers.
//
// As with [onceward.Do], fn's context outlives ctx, and while Redis is away the error is ErrUnavailable. It is safe to
// call Do with the same key then.
func DoCached[T any](ctx context.Context, c *onceward.Client, db *DB, key onceward.Key, fn func(context.Context, *Tx) (T, error), options ...onceward.Option) (zero T, _ error) {
	j, err := newJob(ctx, db, key, fn, options)
	if err != nil {
		return zero, err
	}
	front := j.options
	front.Rerun = true
	if c != nil && front.Retention == 0 {
		front.Retention = min(c.Config().Retention, db.cfg.Retention)
	}
	j.options.LongestRun = 0 // the context from Redis has it

	var failure error
	value, err := onceward.Do(ctx, c, key, func(ctx context.Context) (T, error) {
		value, err := j.do(ctx)
		if err != nil && onceward.AsFinal(err) == nil {
			// True of a lost COMMIT too, as far as Redis need know: the next caller asks the table.
			failure, err = err, onceward.NotDone(err)
		}
		return value, err
	}, func(o *option.Values) { *o = front })
	return value, cmp.Or(failure, err) // what the table says is this call's own answer
}

// A job is one call of Do.
type job[T any] struct {
	session Session
	key     onceward.Key
	fn      func(context.Context, *Tx) (T, error)
	options option.Values
	codec   result.Codec[T]

	claim      claim
	refusal    *onceward.FinalError // what fn returned, still to be stored
	lostCommit error                // until the table has said what became of it

	// What the latest transaction came to.
	claimed, committing bool
	value               T
	found               *record
}

func newJob[T any](ctx context.Context, s Session, key onceward.Key, fn func(context.Context, *Tx) (T, error), options []onceward.Option) (j *job[T], err error) {
	if fn == nil {
		return nil, errs.Invalid("the function is nil")
	}
	if err := check.Key(key.Scope, key.ID); err != nil {
		return nil, err
	}
	j = &job[T]{session: s, key: key, fn: fn}
	if j.options, err = option.Apply(ctx, options); err != nil {
		return nil, err
	}
	if j.options.Reconcile != nil {
		return nil, errs.Invalid("WithReconcile does not apply to oncesql, where the dedup table settles every outcome")
	}
	j.codec, err = result.CodecFor[T](j.options.Codec)
	return j, err
}

func (j *job[T]) do(ctx context.Context) (zero T, _ error) {
	if j.options.LongestRun > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, j.options.LongestRun, onceward.ErrRunTooLong)
		defer cancel()
	}
	j.claim = claim{
		scope: []byte(j.key.Scope), id: []byte(j.key.ID), attempt: attemptid.New(), input: j.options.Input,
		retention: max(cmp.Or(j.options.Retention, j.session.database().cfg.Retention), option.LeastRetention(ctx)),
	}
	if db, ok := j.session.(*DB); ok {
		db.prepare(ctx)
	}

	for lost := 0; ; {
		j.claimed, j.committing = false, false // BEGIN can fail before the transaction does this
		err := j.session.atomically(ctx, j.wait(), j.transaction)
		switch {
		case err == nil:
			return j.answer()
		case j.committing && errors.Is(err, ErrCommitUnknown):
			if j.lostCommit, lost = err, lost+1; lost == maxLostCommits {
				return zero, err
			}
		case j.lostCommit != nil:
			return zero, j.lostCommit
		case j.refusal == nil && onceward.AsFinal(err) != nil:
			// A second transaction stores it, and a rival that gets in between has the last word. A savepoint would
			// keep the row meanwhile, but cost every successful call a round trip.
			j.refusal = onceward.AsFinal(err)
		case !j.claimed && errors.Is(err, ErrLockTimeout):
			return zero, onceward.ErrInProgress
		case ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)):
			return zero, fmt.Errorf("%w: %w", context.Cause(ctx), err)
		default:
			return zero, err
		}
	}
}

func (j *job[T]) wait() time.Duration {
	if j.options.Wait != nil {
		return *j.options.Wait
	}
	return defaultWait
}

func (j *job[T]) transaction(ctx context.Context, tx *Tx) (err error) {
	start := time.Now()
	j.claimed, j.committing = false, false
	err = tx.waitAtMost(ctx, j.wait(), func(ctx context.Context, prefix string) (err error) {
		j.found, err = j.claim.insert(ctx, tx, prefix)
		return err
	})
	if err != nil {
		return err
	}
	if j.found == nil {
		j.claimed, j.lostCommit = true, nil
		outcome, err := j.perform(ctx, tx)
		if err != nil {
			return err
		}
		if err := j.claim.finish(ctx, tx, tx.db.keyring.Seal(rowName(j.key), outcome), time.Since(start)); err != nil {
			return err
		}
		tx.purgeNowAndThen(ctx, 1)
	}
	j.committing = true
	return nil
}

func (j *job[T]) perform(ctx context.Context, tx *Tx) (_ result.Outcome, err error) {
	if j.refusal != nil {
		return (*result.Final)(j.refusal).Outcome(), nil
	}
	if err := tx.lend(ctx, func(ctx context.Context, tx *Tx) (err error) {
		j.value, err = j.fn(ctx, tx)
		return err
	}); err != nil {
		return result.Outcome{}, errs.Mask(errs.FromRun(err), ErrCommitUnknown)
	}
	outcome, err := result.Value(j.codec, j.value)
	if err != nil {
		return outcome, fmt.Errorf("oncesql: rolled back, because a retry could not be answered: %w", err)
	}
	return outcome, nil
}

func (j *job[T]) answer() (zero T, _ error) {
	switch found := j.found; {
	case found == nil || j.claim.wrote(found):
		if j.refusal != nil {
			return zero, j.refusal
		}
		return j.value, nil
	case len(found.input) != len(input.Hash{}) || !j.claim.input.Matches(input.Hash([]byte(found.input))):
		return zero, onceward.ErrMismatch
	case !found.outcome.Valid:
		return zero, fmt.Errorf("%w (it is in this transaction, or its function called Commit)", onceward.ErrInProgress)
	default:
		j.options.MarkReplayed()
		value, final, err := result.Replay(j.codec, j.session.database().keyring.Open(rowName(j.key), found.outcome.String))
		if final != nil {
			return zero, (*onceward.FinalError)(final)
		}
		return value, err
	}
}
