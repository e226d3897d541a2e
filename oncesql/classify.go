package oncesql

import (
	"errors"
	"reflect"
	"strings"

	"github.com/onceward/onceward/internal/errs"
)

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
	return classify(errs.Unwrap(err))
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
	// A constraint may be deferred until COMMIT, and so may a trigger that meets bad data or raises an exception.
	if strings.HasPrefix(state, "23") || strings.HasPrefix(state, "22") || strings.HasPrefix(state, "P0") {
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
