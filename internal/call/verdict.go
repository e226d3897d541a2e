package call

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
	case interface{ Unwrap() error }:
		return IsNotDone(err.Unwrap())
	case interface{ Unwrap() []error }:
		joined := err.Unwrap()
		return len(joined) > 0 && !slices.ContainsFunc(joined, func(err error) bool { return !IsNotDone(err) })
	}
	return false
}

// Unmark returns a function's error for its caller, no longer marked NotDone. The
// mark spoke for that function alone, not for an outer one that returns its error.
func Unmark(err error) error {
	if marked, ok := err.(notDoneError); ok { //nolint:errorlint // Only the outermost can be removed.
		err = marked.error
	}
	if IsNotDone(err) {
		return spentError{err}
	}
	return err
}
