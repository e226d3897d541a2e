package onceward

import (
	"github.com/onceward/onceward/internal/errs"
)

// What became of an earlier call with the same key. The function did not run.
var (
	// ErrInProgress means that another run did not end within the wait. Try again later.
	ErrInProgress = errs.ErrInProgress

	// ErrMismatch means that the key was first used with other [WithInput] values.
	ErrMismatch = errs.ErrMismatch

	// ErrUnknownOutcome means that an earlier run failed or was cut off, and may
	// have had its effect.
	ErrUnknownOutcome = errs.ErrUnknownOutcome

	// ErrResultLost means that an earlier run succeeded, but its result was too
	// large, or could not be stored or read back whole.
	ErrResultLost = errs.ErrResultLost
)

// Why a call could not be made. The function did not run.
var (
	// ErrUnavailable means that Redis gave no answer that can be relied on. It
	// wraps the cause, which may be the context's error. The call can be retried.
	ErrUnavailable = errs.ErrUnavailable

	// ErrUnsafeServer is an [ErrUnavailable] for a server that may evict keys or
	// that hides INFO. Its text names the setting to change.
	ErrUnsafeServer = errs.ErrUnsafeServer

	// ErrClosed is an [ErrUnavailable] after [Client.Close] or [Client.Shutdown].
	ErrClosed = errs.ErrClosed

	// ErrForeignValue means that the Redis key holds something else, such as a
	// record of a newer format. It is never overwritten.
	ErrForeignValue = errs.ErrForeignValue

	// ErrInvalidArgument is wrapped by every error about a bad argument or setting.
	ErrInvalidArgument = errs.ErrInvalidArgument
)

// NotDone marks an error of [Do]'s function after which nothing has happened,
// such as a failed validation. The key is released, so a retry runs again, and
// the caller gets err.
//
// Use it only when certain. A timeout or a dropped connection is not certain.
func NotDone(err error) error { return errs.NotDone(err) }

// Final marks an error of [Do]'s function as its answer, such as a declined
// card. The first caller and every retry get the same [*FinalError], which
// keeps err's text and nothing else of it.
func Final(code string, err error) error {
	final := &FinalError{Code: code}
	if err != nil {
		final.Message = err.Error()
	}
	return final
}

// A FinalError is a stored refusal. Find it with [errors.As].
type FinalError struct {
	Code    string // as given to [Final]
	Message string // the text of the error
}

func (e *FinalError) Error() string {
	if e.Message == "" {
		return e.Code
	}
	return e.Code + ": " + e.Message
}

// AsFinal returns the FinalError that [Do] would store for err, or nil. One that is
// joined with other errors does not count, since they may be in doubt.
func AsFinal(err error) *FinalError {
	final, _ := errs.Sole[*FinalError](err)
	return final
}

// IsNotDone reports whether [Do] would release the key for err.
func IsNotDone(err error) bool { return errs.IsNotDone(err) }
