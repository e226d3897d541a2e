// Package check refuses bad arguments and settings, by name.
package check

import (
	"time"

	"github.com/onceward/onceward/internal/errs"
)

const (
	// MaxName is the most bytes in a scope, an ID or any other name.
	MaxName = 1 << 10

	// maxDuration keeps sums of durations from overflowing, and times to 13 digits.
	maxDuration = 100 * 365 * 24 * time.Hour
)

// Name refuses a name that is empty or too long.
func Name(what, name string) error {
	if name == "" {
		return errs.Invalid("%s is empty", what)
	}
	return Length(what, name)
}

// Length refuses a name that is too long.
func Length(what, name string) error {
	if len(name) > MaxName {
		return errs.Invalid("%s has %d bytes, and the limit is %d", what, len(name), MaxName)
	}
	return nil
}

// Duration refuses a duration that Redis cannot keep.
func Duration(what string, d time.Duration) error {
	if d < time.Millisecond || d > maxDuration {
		return errs.Invalid("%s is %v, and must be from 1ms to 100 years", what, d)
	}
	return nil
}

// Default fills in a Config's duration if it is zero, and checks it.
func Default(field string, d *time.Duration, fallback time.Duration) error {
	if *d == 0 {
		*d = fallback
	}
	return Duration(field, *d)
}

// Key refuses the parts of a bad onceward.Key.
func Key(scope, id string) error {
	if err := Name("the key's ID", id); err != nil {
		return err
	}
	return Length("the key's Scope", scope)
}
