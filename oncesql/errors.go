package oncesql

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward"
)

var (
	// ErrNotFound means that no row has the key.
	ErrNotFound = errors.New("oncesql: no such row")

	// ErrConflict means that somebody else changed the data first, and that nothing was written.
	ErrConflict = errors.New("oncesql: conflict with another writer")

	// ErrLockTimeout means that another transaction held a lock for the whole wait.
	ErrLockTimeout = errors.New("oncesql: another transaction held the lock for the whole wait")

	// ErrStaleFence means that a later holder of the lock has written the row.
	ErrStaleFence = errors.New("oncesql: the fence is stale; a later holder of the lock has written the row")

	// ErrNoUniqueIndex means that nothing would stop two racing callers from both inserting a key.
	ErrNoUniqueIndex = errors.New("oncesql: no unique index is on exactly the columns of Table.Key; " +
		"create one, or use InsertIfAbsentLocked")

	// ErrCommitUnknown means that the reply to COMMIT was lost, so the transaction may have committed. Repeating a
	// call of [Do] with the same key is safe and gives the answer.
	ErrCommitUnknown = errors.New("oncesql: the transaction may or may not have committed")
)

// errLostRace is a conflict that a new transaction can win, unlike one with a version that the caller supplied.
var errLostRace = errors.Join(ErrConflict)

// alsoError matches a sentinel of the root package without taking on its text, which speaks of Redis.
type alsoError struct {
	error
	sentinel error
}

func (e alsoError) Unwrap() []error { return []error{e.error, e.sentinel} }

func unavailable(doing string, cause error) error {
	return alsoError{fmt.Errorf("oncesql: cannot %s: %w", doing, cause), onceward.ErrUnavailable}
}

var errRolledBack = errors.New("oncesql: the transaction was rolled back under the function, which must return its statements' errors")
