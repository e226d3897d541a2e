package call

import (
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/errs"
)

const (
	// MaxName is the most bytes in a scope, an ID or any other name.
	MaxName = 1 << 10

	// maxDuration keeps sums of durations from overflowing, and times to 13 digits.
	maxDuration = 100 * 365 * 24 * time.Hour
)

// CheckName refuses a name that is empty or too long.
func CheckName(what, name string) error {
	if name == "" {
		return errs.Invalid("%s is empty", what)
	}
	return CheckLength(what, name)
}

// CheckLength refuses a name that is too long.
func CheckLength(what, name string) error {
	if len(name) > MaxName {
		return errs.Invalid("%s has %d bytes, and the limit is %d", what, len(name), MaxName)
	}
	return nil
}

// CheckDuration refuses a duration that Redis cannot keep.
func CheckDuration(what string, d time.Duration) error {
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
	return CheckDuration(field, *d)
}

// Millis is d as a script's argument, rounded up so that nothing expires early.
func Millis(d time.Duration) string {
	return strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10)
}

// CheckKey refuses the parts of a bad onceward.Key.
func CheckKey(scope, id string) error {
	if err := CheckName("the key's ID", id); err != nil {
		return err
	}
	return CheckLength("the key's Scope", scope)
}
