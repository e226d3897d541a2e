package oncesql

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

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

// IsDuplicate reports whether err is, or wraps, a violation of a primary key or a unique index.
func IsDuplicate(err error) bool {
	return classify(err) == duplicate
}

// IsRetryable reports whether err ended a transaction that may succeed if it is run again from the start: a deadlock,
// a serialization failure, a busy database or a lost optimistic update. [DB.Transact] and [Do] retry these themselves.
func IsRetryable(err error) bool {
	if errors.Is(err, ErrLockTimeout) {
		return false // the caller has said how long to wait
	}
	kind := classify(err)
	return kind == contention || kind == lockNotGranted || errors.Is(err, errLostRace)
}

// failure is what a driver's error means here.
type failure int

const (
	unrecognised failure = iota
	duplicate
	contention
	lockNotGranted
	noConflictTarget
	otherRefusal // the database said no, and the connection is sound
)

// classify looks through the tree of err for the first error of a driver.
func classify(err error) failure {
	if err == nil {
		return unrecognised
	}
	if kind := classifyOne(err); kind != unrecognised {
		return kind
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			if kind := classify(part); kind != unrecognised {
				return kind
			}
		}
	}
	return classify(errors.Unwrap(err))
}

// classifyOne knows the drivers' errors by their shape, because naming their types would link them all.
func classifyOne(err error) failure {
	if postgres, ok := err.(interface{ SQLState() string }); ok {
		return classifyPostgres(postgres.SQLState())
	}
	value := reflect.Indirect(reflect.ValueOf(err))
	if value.Kind() != reflect.Struct {
		return unrecognised
	}
	if value.Type().Name() == "MySQLError" {
		if number := value.FieldByName("Number"); number.CanUint() {
			return classifyMySQL(number.Uint())
		}
	}
	// Any package's error may have a Code of 5.
	if strings.Contains(value.Type().PkgPath(), "sqlite") {
		if modernc, ok := err.(interface{ Code() int }); ok {
			return classifySQLite(int64(modernc.Code()), err)
		}
		if mattn := value.FieldByName("ExtendedCode"); mattn.CanInt() {
			return classifySQLite(mattn.Int(), err)
		}
	}
	return unrecognised
}

func classifyPostgres(state string) failure {
	switch state {
	case "23505":
		return duplicate
	case "40001", "40P01": // serialization failure, deadlock
		return contention
	case "55P03":
		return lockNotGranted
	case "42P10":
		return noConflictTarget
	}
	if strings.HasPrefix(state, "23") { // a constraint, which may be deferred until COMMIT
		return otherRefusal
	}
	return unrecognised
}

func classifyMySQL(number uint64) failure {
	switch number {
	case 1062, 1586:
		return duplicate
	case 1213, 1020: // deadlock, MariaDB's serialization failure
		return contention
	case 1205, 3572: // timed out, NOWAIT
		return lockNotGranted
	}
	return unrecognised
}

func classifySQLite(code int64, err error) failure {
	const busy, locked, primaryKey, unique, rowID = 5, 6, 1555, 2067, 2579
	switch {
	case code == primaryKey || code == unique || code == rowID:
		return duplicate
	case code&0xff == busy || code&0xff == locked:
		return lockNotGranted
	case strings.Contains(err.Error(), "ON CONFLICT clause does not match"): // it has no code of its own
		return noConflictTarget
	}
	return otherRefusal
}
