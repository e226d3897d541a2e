package main

import (
	"context"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/window"
)

func windowRows() []row {
	return []row{
		{name: "window.Allow", callers: allCallers, sides: windowSides(10, atLeast(0.8, 3, 4))},
		{name: "window.Allow, limit 1", sides: windowSides(1, nil)},
		{name: "window.Allow, limit 1, refusing", stored: 1000, sides: windowSides(1, nil)},
		{name: "window.Allow, limit 10,000", sides: windowSides(10_000, nil)},
		{name: "window.Allow, limit 10,000, refusing", stored: 40_000, sides: windowSides(10_000, nil)},
	}
}

// windowSides has each subject use up its limit exactly, in a window so long that
// nothing ages out. So every fresh job is allowed, and every repeat refused.
func windowSides(limit int, t targets) func(*lab) []side {
	const per = 30 * 24 * time.Hour
	subject := func(j job) string { return strconv.FormatUint(j.n/uint64(limit), 10) }
	return func(l *lab) []side {
		s := l.redis(rig.Single)
		w := must(window.New(s.onceward(), window.Config{Name: "apply", Limit: limit, Per: per}))
		limiter := redis_rate.NewLimiter(s.goRedis())
		return []side{
			ours(func(ctx context.Context, j job) error {
				decision, err := w.Allow(ctx, subject(j))
				return expect(decision.Allowed != j.repeat, err)
			}),
			{name: "redis_rate", target: t, call: func(ctx context.Context, j job) error {
				result, err := limiter.Allow(ctx, subject(j), redis_rate.Limit{Rate: limit, Burst: limit, Period: per})
				return expect(err == nil && (result.Allowed == 1) != j.repeat, err)
			}},
		}
	}
}
