package onceward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/observe"
)

// Why the context of [Do]'s function has ended, as [context.Cause] tells.
var (
	ErrLeaseLost  = errors.New("onceward: the run's lease was lost")
	ErrRunTooLong = fmt.Errorf("onceward: the longest run is over: %w", context.DeadlineExceeded)
)

// An ending is how a claimed run ended.
type ending int

const (
	inDoubt     ending = iota // the function failed or panicked
	answered                  // it returned a value or a final error
	reconciled                // the hook found an earlier run's answer
	notDone                   // the function did nothing
	neverDone                 // nor, says the hook, did the earlier run
	provisional               // its answer is not the last, since a flow inside it is unfinished
	notStarted                // the function was not called
)

// perform makes a claimed run, and records how it ended.
func (j *job[T]) perform(ctx context.Context, run *record.Run) (value T, err error) {
	work := j.engine.Leases.Keep(ctx, engine.RunHolder{Run: run, Engine: j.engine}, lease.Terms{
		Lease:      j.config.Lease,
		SafeUntil:  run.SafeUntil,
		LostErr:    ErrLeaseLost,
		Longest:    cmp.Or(j.options.LongestRun, j.config.LongestRun),
		LongestErr: ErrRunTooLong,
	})
	how, cause := inDoubt, "its goroutine exited" // unless work returns
	defer func() {
		lapse, panicked := work.Stop(), recover() // Redis will say whether the run is still ours
		switch {
		case panicked != nil:
			cause = fmt.Sprint("panic: ", panicked)
			defer panic(panicked)
		case how == inDoubt && lapse != nil && !errors.Is(err, lapse):
			cause = fmt.Sprintf("%v: %v", lapse, err)
		case how == inDoubt && err != nil:
			cause = err.Error()
		}
		if how == inDoubt {
			j.doubt(ctx, run, cause)
		} else {
			value, err = j.record(ctx, run, how, value, err)
		}
	}()
	how, value, err = j.work(work, run)
	return value, err
}

// work calls the user's code: the reconcile hook if it is needed, then the function.
func (j *job[T]) work(ctx context.Context, run *record.Run) (_ ending, zero T, _ error) {
	nothingHappened := notDone
	if j.key.Kind == FlowKind && run.TookOver != nil {
		nothingHappened = neverDone // a flow speaks for its earlier passes too
	}
	if earlier, inDoubt := j.earlierRun(run); inDoubt {
		value, err := j.reconcile(ctx, earlier)
		switch {
		case errs.IsNotDone(err) && run.TookOver == nil:
		case errs.IsNotDone(err):
			nothingHappened = neverDone
		case err == nil || AsFinal(err) != nil:
			return reconciled, value, err
		default:
			return notStarted, zero, fmt.Errorf("%w (the reconcile hook could not tell: %w)", ErrUnknownOutcome, errs.FromRun(err))
		}
	}

	// After a slow claim or hook, somebody else may be running it by now.
	if ctx.Err() != nil {
		return notStarted, zero, errs.AfterRecord(fmt.Errorf("%w: the function could not start: %w", ErrUnavailable, context.Cause(ctx)))
	}

	switch value, err := j.fn(ctx); {
	case errs.IsNotDone(err):
		return nothingHappened, zero, errs.FromRun(err)
	case (err == nil || AsFinal(err) != nil) && j.options.Rerun && run.Provisional() && !j.key.ofFlow():
		return provisional, value, err
	case err == nil || AsFinal(err) != nil:
		return answered, value, err
	default:
		return inDoubt, zero, errs.FromRun(err)
	}
}

// earlierRun returns the run that may have had the effect already: one that was taken
// over, or one that Redis may have forgotten. A token that it has forgotten is invalid.
func (j *job[T]) earlierRun(run *record.Run) (_ UnknownRun, inDoubt bool) {
	if j.reconcile == nil {
		return UnknownRun{}, false
	}
	if run.TookOver != nil {
		return unknownRun(j.engine, j.key, *run.TookOver).reported(), true
	}
	earlier := UnknownRun{Key: j.key, Cause: "Redis may have lost its record"}
	return earlier, !run.DataLostAt.IsZero() && j.key.Kind != TokenKind && time.Since(run.DataLostAt) < j.options.Retention
}

func (j *job[T]) doubt(ctx context.Context, run *record.Run, cause string) {
	j.current.Outcome = observe.Unknown
	j.report(run.Doubt(ctx, cause))
	if j.key.Kind != FlowKind { // which is only unfinished
		j.engine.Logger.WarnContext(ctx, "onceward: a run failed, so its outcome is unknown; 'onceward unknown' says which and why")
	}
}

// record stores any other ending. It returns an answer as every retry will get it.
func (j *job[T]) record(ctx context.Context, run *record.Run, how ending, value T, err error) (zero T, _ error) {
	switch how {
	case provisional:
		j.current.Outcome = observe.NotDone
		j.report(run.Release(ctx, run.TookOver != nil))
		return value, err
	case notStarted:
		j.report(run.Release(ctx, false))
		return zero, j.fail(err)
	case notDone, neverDone:
		j.current.Outcome = observe.NotDone
		j.report(run.Release(ctx, how == neverDone))
		return zero, err
	case answered:
		j.current.Outcome = observe.Ran
	case reconciled:
		j.current.Outcome = observe.Reconciled
		j.options.MarkReplayed()
	}

	if final := AsFinal(err); final != nil {
		j.finish(ctx, run, (*result.Final)(final).Outcome())
		return zero, final
	}
	outcome, lost := result.Value(j.codec, value)
	if lost != nil {
		j.engine.Logger.Error("onceward: a result cannot be kept, so retries will get ErrResultLost", "error", lost)
	}
	j.finish(ctx, run, outcome)
	return value, nil
}

func (j *job[T]) finish(ctx context.Context, run *record.Run, outcome result.Outcome) {
	if j.engine.Abandon == nil || !j.engine.Abandon() {
		err := run.Finish(ctx, outcome, j.options.Retention)
		if j.report(err); j.options.Unsaved != nil {
			*j.options.Unsaved = err != nil
		}
	}
}

// report logs what went wrong in recording a run's end. The caller is not told:
// its function has run, and an error would invite it to try another way.
func (j *job[T]) report(err error) {
	switch {
	case err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
	case errors.Is(err, record.ErrSuperseded):
		j.engine.Logger.Error("onceward: a run ended after it was taken over or resolved, so its effect may have happened twice")
	default:
		j.engine.Logger.Warn("onceward: the end of a run is not saved yet; trying again in the background", "error", err)
	}
}
