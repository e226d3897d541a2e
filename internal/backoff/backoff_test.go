package backoff_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/backoff"
)

func TestPauseEndsAtItsTimeOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := backoff.Sleep(ctx, time.Second); err != nil || time.Since(began) != time.Second {
			t.Errorf("within the deadline: %v after %v", err, time.Since(began))
		}
		if err := backoff.Sleep(ctx, time.Hour); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("past the deadline: %v after %v", err, time.Since(began))
		}
	})
}

func TestDelayDoublesUpToTheLongest(t *testing.T) {
	schedule := backoff.Schedule{First: time.Second, Longest: time.Minute}
	for failures, most := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 7: time.Minute, 1 << 30: time.Minute} {
		if delay := schedule.Delay(failures); delay > most || delay <= most/2 {
			t.Errorf("after %d failures: %v, want over half of %v", failures, delay, most)
		}
	}
}
