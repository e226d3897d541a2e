package errs

import (
	"errors"
	"slices"
)

// notDoneError marks an error after which nothing has happened.
type notDoneError struct{ error }

func (e notDoneError) Unwrap() error { return e.error }

// spentError hides the notDoneError marks beneath it.
type spentError struct{ error }

func (e spentError) Unwrap() error { return e.error }

// NotDone is onceward.NotDone.
func NotDone(err error) error {
	if err == nil {
		err = errors.New("onceward: not done")
	}
	return notDoneError{err}
}

// IsNotDone reports whether err says that nothing happened. Joined errors must
// all say so, since one of them may be the payment that is in doubt.
func IsNotDone(err error) bool {
	switch err := err.(type) { //nolint:errorlint // This is the walk.
	case notDoneError:
		return true
	case spentError:
		return false
	case *maskedError:
		return IsNotDone(err.inner)
	case interface{ Unwrap() error }:
		return IsNotDone(err.Unwrap())
	case interface{ Unwrap() []error }:
		joined := err.Unwrap()
		return len(joined) > 0 && !slices.ContainsFunc(joined, func(err error) bool { return !IsNotDone(err) })
	}
	return false
}

// FromRun returns the error of a run's function for the run's caller. It is no longer
// marked NotDone, which spoke for that function alone and not for one around it.
// And it no longer matches the errors in which the run would speak of itself.
func FromRun(err error) error {
	if marked, ok := err.(notDoneError); ok { //nolint:errorlint // Only the outermost can be removed.
		err = marked.error
	}
	if IsNotDone(err) {
		err = spentError{err}
	}
	return Mask(err, ofRun...)
}

var ofRun = []error{ErrUnavailable, ErrForeignValue, ErrInvalidArgument, ErrInProgress, ErrMismatch, ErrUnknownOutcome, ErrResultLost, ErrTokenInvalid, ErrTokenUsed}

// Mask returns err with its text and its causes, except that it matches none of
// sentinels. A call masks its own sentinels in the error of a user's function,
// where they can only have come from an inner call.
func Mask(err error, sentinels ...error) error {
	if !isAny(err, sentinels) {
		return err
	}
	return &maskedError{err, slices.Clone(sentinels)}
}

func isAny(err error, sentinels []error) bool {
	return slices.ContainsFunc(sentinels, func(sentinel error) bool { return errors.Is(err, sentinel) })
}

// A maskedError has no Unwrap, through which errors.Is would get past it.
type maskedError struct {
	inner  error
	masked []error
}

func (e *maskedError) Error() string { return e.inner.Error() }
func (e *maskedError) Is(target error) bool {
	return !isAny(target, e.masked) && errors.Is(e.inner, target)
}
func (e *maskedError) As(target any) bool { return errors.As(e.inner, target) }

// Unwrap is errors.Unwrap, but also goes through a mask.
func Unwrap(err error) error {
	if masked, ok := err.(*maskedError); ok { //nolint:errorlint // This is one step of a walk.
		return masked.inner
	}
	return errors.Unwrap(err)
}

// Sole returns the E that err wraps. One that is joined with other errors does
// not count, since they may be in doubt.
func Sole[E any](err error) (found E, ok bool) {
	for ; err != nil && !ok; err = Unwrap(err) {
		found, ok = err.(E)
	}
	return found, ok
}

// AfterRecord marks the failure of a call that has seen its key's record, or has an earlier call's
// still to save. The action may have happened, so such a call must not fail open.
func AfterRecord(err error) error { return afterRecordError{err} }

type afterRecordError struct{ error }

func (e afterRecordError) Unwrap() error { return e.error }

// IsAfterRecord reports whether err has the mark of AfterRecord.
func IsAfterRecord(err error) bool {
	_, marked := errors.AsType[afterRecordError](err)
	return marked
}
