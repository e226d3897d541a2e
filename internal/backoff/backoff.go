// Package backoff paces everything that is tried again.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Schedule doubles its delay after each failure, from First up to Longest.
type Schedule struct{ First, Longest time.Duration }

// Delay is the time to wait after the given number of failures, from 1. Up to
// half is taken off at random, so that callers who failed together drift apart.
func (s Schedule) Delay(failures int) time.Duration {
	delay := min(s.First<<min(failures-1, 20), s.Longest)
	return delay - rand.N(delay/2)
}

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
