package adapter

import (
	"cmp"
	"context"
	"time"

	"github.com/onceward/onceward/internal/backoff"
)

const (
	defaultAttempts = 6
	defaultMaxWait  = 30 * time.Second
)

var schedule = backoff.Schedule{First: 200 * time.Millisecond, Longest: 5 * time.Second}

// Retry paces a client's attempts at one call. The zero value makes 6 attempts, at most 30 seconds apart.
type Retry struct {
	Attempts int           // the first included
	MaxWait  time.Duration // the longest pause between two
}

// Next returns the pause to make after the given number of attempts: what the server asked for, if anything, or a
// back-off with jitter if that is longer. It reports false when the client should give up with the answer that it
// has, because the attempts are spent or the pause would outlast MaxWait or ctx.
func (r Retry) Next(ctx context.Context, attempts int, asked time.Duration) (time.Duration, bool) {
	maxWait := cmp.Or(r.MaxWait, defaultMaxWait)
	if attempts >= cmp.Or(r.Attempts, defaultAttempts) || asked > maxWait || ctx.Err() != nil {
		return 0, false
	}
	pause := max(asked, min(schedule.Delay(attempts), maxWait))
	deadline, bounded := ctx.Deadline()
	return pause, !bounded || pause < time.Until(deadline)
}

// Sleep makes the pause that [Retry.Next] returned, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, pause time.Duration) error { return backoff.Sleep(ctx, pause) }
