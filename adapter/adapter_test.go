package adapter_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/adapter"
)

func TestOneKey(t *testing.T) {
	longest := strings.Repeat("é", adapter.MaxKeyLength)
	for _, c := range []struct {
		keys        []string
		want, cause string
	}{
		{keys: nil},
		{keys: []string{"a", "a"}, want: "a"},
		{keys: []string{longest}, want: longest},
		{keys: []string{longest + "x"}, cause: "longer than 255"},
		{keys: []string{""}, cause: "empty"},
		{keys: []string{"a\x1b[2J"}, cause: "control"},
		{keys: []string{"a", "A"}, cause: "two different"},
	} {
		got, err := adapter.OneKey(c.keys)
		if got != c.want || (err == nil) != (c.cause == "") || (err != nil && !strings.Contains(err.Error(), c.cause)) {
			t.Errorf("OneKey(%q) = %q, %v; want %q, %q", c.keys, got, err, c.want, c.cause)
		}
	}
}

func TestPausesGrowUpToABound(t *testing.T) {
	retry := adapter.Retry{Attempts: 1000}
	for attempts, most := range map[int]time.Duration{1: 200 * time.Millisecond, 3: 800 * time.Millisecond, 999: 5 * time.Second} {
		if pause, ok := retry.Next(t.Context(), attempts, 0); !ok || pause < most/2 || pause > most {
			t.Errorf("after %d attempts: %v, %v", attempts, pause, ok)
		}
	}
}

func TestRetryGivesUpRatherThanOutwaitItsLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var retry adapter.Retry
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if pause, ok := retry.Next(ctx, 5, 9*time.Second); !ok || pause != 9*time.Second {
			t.Errorf("within every limit: %v, %v", pause, ok)
		}
		if _, ok := retry.Next(ctx, 6, 0); ok {
			t.Error("a seventh attempt is allowed")
		}
		if _, ok := retry.Next(ctx, 1, 11*time.Second); ok {
			t.Error("a pause past the deadline is allowed")
		}
		if _, ok := retry.Next(t.Context(), 1, 31*time.Second); ok {
			t.Error("a pause past MaxWait is allowed")
		}
	})
}
