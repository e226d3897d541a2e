// Package window refuses a subject that repeats an action too soon: at most
// Limit times in any span of Per, counted exactly.
//
// [New] counts in Redis, across every instance and on Redis's clock. [NewLocal]
// gives the same answers inside one process.
package window

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
)

// A window keeps an entry for each allowed attempt, and Redis does nothing else
// while it drops those that have aged out.
const maxLimit = 100_000

// Config sets up a [Window].
type Config struct {
	// Name keeps this window apart from others in Redis. NewLocal needs none.
	Name string

	// At most Limit attempts, from 1 to 100,000, are allowed in any Per.
	Limit int
	Per   time.Duration

	// Debounce makes a refused attempt restart the clock, so that only a pause of
	// Per lets the subject in again.
	Debounce bool

	// Secret keys the hash under which Redis sees a subject. Set it where subjects
	// are private and can be guessed, as ID and phone numbers can. It must be the
	// same on every instance.
	Secret []byte
}

func (c Config) check() error {
	if c.Limit < 1 || c.Limit > maxLimit {
		return errs.Invalid("window.Config.Limit is %d, and must be from 1 to %d", c.Limit, maxLimit)
	}
	return check.Duration("window.Config.Per", c.Per)
}

// A Decision is the answer to one attempt.
type Decision struct {
	Allowed    bool
	Remaining  int           // how many more would be allowed now
	RetryAfter time.Duration // until one would be, if this one was refused
}

// A Window counts the attempts of any number of subjects.
type Window struct {
	client  *onceward.Client
	counter interface {
		allow(ctx context.Context, subject string) (Decision, error)
		reset(ctx context.Context, subject string) error
	}
}

// Client returns the Client that w was made on, or nil if it is from [NewLocal].
func (w *Window) Client() *onceward.Client { return w.client }

// Allow decides on one attempt by subject. An error is neither yes nor no, and
// the attempt is not counted.
func (w *Window) Allow(ctx context.Context, subject string) (Decision, error) {
	if err := check.Name("the subject", subject); err != nil {
		return Decision{}, err
	}
	return w.counter.allow(ctx, subject)
}

// Reset forgets subject's attempts.
func (w *Window) Reset(ctx context.Context, subject string) error {
	if err := check.Name("the subject", subject); err != nil {
		return err
	}
	return w.counter.reset(ctx, subject)
}
