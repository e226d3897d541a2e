// Package window refuses a subject that repeats an action too soon: at most
// Limit times in any span of Per, counted exactly.
//
// [New] counts in Redis, across every instance and on Redis's clock. [NewLocal]
// gives the same answers inside one process.
package window

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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

	// Also are further limits, such as one for a minute beside one for a second. An attempt is counted in all or in none.
	Also []Rate

	// Debounce makes a refused attempt restart the clock, so that only a pause of
	// Per lets the subject in again.
	Debounce bool

	// Secret keys the hash under which Redis sees a subject. Set it where subjects
	// are private and can be guessed, as ID and phone numbers can. It must be the
	// same on every instance.
	Secret []byte
}

// A Rate is at most Limit attempts in any Per.
type Rate struct {
	Limit int
	Per   time.Duration
}

// rates returns all of c's, the shortest first.
func (c Config) rates() ([]Rate, error) {
	rates := append([]Rate{{c.Limit, c.Per}}, c.Also...)
	for i, rate := range rates {
		field := "window.Config"
		if i > 0 {
			field += fmt.Sprintf(".Also[%d]", i-1)
		}
		if rate.Limit < 1 || rate.Limit > maxLimit {
			return nil, errs.Invalid("%s.Limit is %d, and must be from 1 to %d", field, rate.Limit, maxLimit)
		}
		if err := check.Duration(field+".Per", rate.Per); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(rates, func(a, b Rate) int { return cmp.Compare(a.Per, b.Per) })
	return rates, nil
}

// pause is how long a refusal shuts the window.
func (c Config) pause() time.Duration {
	if c.Debounce {
		return c.Per
	}
	return 0
}

// A Decision is the answer to one attempt.
type Decision struct {
	Allowed    bool
	Remaining  int           // how many more would be allowed now
	RetryAfter time.Duration // until this one would be, if it was refused

	Rate       Rate          // the one with the least room
	ResetAfter time.Duration // until all of that one's room is back, and RetryAfter is over
}

// A Window counts the attempts of any number of subjects.
type Window struct {
	client  *onceward.Client
	rates   []Rate
	counter interface {
		// decide counts the attempt if it is allowed, unless it only peeks.
		decide(ctx context.Context, subject string, weight int, peek bool) (Decision, error)
		reset(ctx context.Context, subject string) error
	}
}

// Rates returns the window's limits, the shortest Per first.
func (w *Window) Rates() []Rate { return slices.Clone(w.rates) }

// Client returns the Client that w was made on, or nil if it is from [NewLocal].
func (w *Window) Client() *onceward.Client { return w.client }

// Allow decides on one attempt by subject. An error is neither yes nor no, and
// the attempt is not counted.
func (w *Window) Allow(ctx context.Context, subject string) (Decision, error) {
	return w.decide(ctx, subject, 1, false)
}

// AllowN is [Window.Allow] for an attempt that counts as n: all of them are allowed, or none.
// An n that could never be allowed is an error.
func (w *Window) AllowN(ctx context.Context, subject string, n int) (Decision, error) {
	return w.decide(ctx, subject, n, false)
}

// Peek says whether one attempt by subject would be allowed now, and counts nothing.
func (w *Window) Peek(ctx context.Context, subject string) (Decision, error) {
	return w.decide(ctx, subject, 1, true)
}

func (w *Window) decide(ctx context.Context, subject string, weight int, peek bool) (Decision, error) {
	if err := check.Name("the subject", subject); err != nil {
		return Decision{}, err
	}
	for _, rate := range w.rates {
		if weight < 1 || weight > rate.Limit {
			return Decision{}, errs.Invalid("the weight is %d, and must be from 1 to the limit of %d", weight, rate.Limit)
		}
	}
	return w.counter.decide(ctx, subject, weight, peek)
}

// Reset forgets subject's attempts.
func (w *Window) Reset(ctx context.Context, subject string) error {
	if err := check.Name("the subject", subject); err != nil {
		return err
	}
	return w.counter.reset(ctx, subject)
}
