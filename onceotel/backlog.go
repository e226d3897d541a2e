package onceotel

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
)

const watchEvery = 30 * time.Second

// A backlog is work that is waiting for somebody.
type backlog struct {
	count  int
	oldest time.Time
}

// Watch keeps gauges of the unknown runs and the unfinished flows, and of the age of the oldest of each, until ctx
// ends or c is closed. It counts every 30 seconds. While it cannot, the gauges have no value.
//
// The counts are those of the whole service, so one instance is enough, and several report the same.
func Watch(ctx context.Context, c *onceward.Client, config Config) error {
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	meter := config.MeterProvider.Meter(scopeName)
	var runs, flows atomic.Pointer[backlog]
	for name, latest := range map[string]*atomic.Pointer[backlog]{"unknown_runs": &runs, "unfinished_flows": &flows} {
		registration, err := register(meter, "onceward."+name, latest)
		if err != nil {
			return fmt.Errorf("onceotel: making the gauges: %w", err)
		}
		defer registration.Unregister() //nolint:errcheck // There is nobody left to tell.
	}

	for {
		unknown, err := countUnknown(ctx, c)
		if runs.Store(unknown); errors.Is(err, onceward.ErrClosed) || errors.Is(err, onceward.ErrInvalidArgument) {
			return err
		}
		if count, oldest, err := flow.Count(ctx, c); err == nil {
			flows.Store(&backlog{count, oldest})
		} else {
			flows.Store(nil)
		}
		select {
		case <-time.After(watchEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func register(meter metric.Meter, name string, latest *atomic.Pointer[backlog]) (metric.Registration, error) {
	count, countErr := meter.Int64ObservableGauge(name, metric.WithDescription("How many there are."))
	age, ageErr := meter.Float64ObservableGauge(name+".oldest_age", metric.WithUnit("s"), metric.WithDescription("How long ago the oldest began."))
	if err := errors.Join(countErr, ageErr); err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if b := latest.Load(); b != nil {
			o.ObserveInt64(count, int64(b.count))
			o.ObserveFloat64(age, float64(min(b.count, 1))*max(time.Since(b.oldest).Seconds(), 0))
		}
		return nil
	}, count, age)
}

func countUnknown(ctx context.Context, c *onceward.Client) (*backlog, error) {
	var b backlog
	for run, err := range c.SearchUnknown(ctx, onceward.Search{}) {
		if err != nil {
			return nil, err
		}
		if b.count++; b.count == 1 || run.Began.Before(b.oldest) {
			b.oldest = run.Began
		}
	}
	return &b, nil
}
