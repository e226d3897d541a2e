// Package onceotel reports what Onceward does to OpenTelemetry: a span for each
// call, and metrics for outcomes, waits, lost leases and batches.
//
// Attributes come from fixed lists. None holds a key, a token or a result.
package onceotel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/observe"
)

const (
	scopeName = "github.com/onceward/onceward/onceotel"

	operationKey = attribute.Key("onceward.operation")
	outcomeKey   = attribute.Key("onceward.outcome")
	errorTypeKey = attribute.Key("error.type")
	causeKey     = attribute.Key("onceward.loss.cause")
	holderKey    = attribute.Key("onceward.holder")
	stateKey     = attribute.Key("onceward.replica.state")
)

// The SDK's default buckets are made for milliseconds.
var (
	secondBuckets = metric.WithExplicitBucketBoundaries(
		0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
	sizeBuckets = metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
)

// Config says where to report. The zero Config uses OpenTelemetry's global providers.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// New returns an observer for onceward.Config.Observer. Several Clients may share it.
func New(config Config) (observe.Observer, error) {
	if config.TracerProvider == nil {
		config.TracerProvider = otel.GetTracerProvider()
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	o := &observer{tracer: config.TracerProvider.Tracer(scopeName)}
	meter := config.MeterProvider.Meter(scopeName)

	var errs [10]error
	o.calls, errs[0] = meter.Int64Counter("onceward.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls, by operation and outcome."))
	o.callDuration, errs[1] = meter.Float64Histogram("onceward.call.duration", metric.WithUnit("s"), secondBuckets,
		metric.WithDescription("How long calls took, waiting and the user's function included."))
	o.lockWait, errs[2] = meter.Float64Histogram("onceward.lock.wait", metric.WithUnit("s"), secondBuckets,
		metric.WithDescription("How long callers waited for a lock."))
	o.lostLeases, errs[3] = meter.Int64Counter("onceward.leases.lost", metric.WithUnit("{lease}"),
		metric.WithDescription("Runs and locks that lost their lease."))
	o.replicaChanges, errs[4] = meter.Int64Counter("onceward.replica.changes", metric.WithUnit("{change}"),
		metric.WithDescription("Times that a primary began to grant with or without a replica."))
	o.batchSize, errs[5] = meter.Int64Histogram("onceward.batch.size", metric.WithUnit("{operation}"), sizeBuckets,
		metric.WithDescription("Operations that shared a round trip to Redis."))
	o.batchDuration, errs[6] = meter.Float64Histogram("onceward.batch.duration", metric.WithUnit("s"), secondBuckets,
		metric.WithDescription("Round trips to Redis, the wait for a replica included."))
	o.losses, errs[7] = meter.Int64Counter("onceward.data.losses", metric.WithUnit("{loss}"),
		metric.WithDescription("Times that Redis was found to have forgotten."))
	o.failedOpen, errs[8] = meter.Int64Counter("onceward.failed_open", metric.WithUnit("{request}"),
		metric.WithDescription("Requests that ran unprotected because Redis did not answer."))
	o.expiredFlows, errs[9] = meter.Int64Counter("onceward.flows.expired", metric.WithUnit("{flow}"),
		metric.WithDescription("Flows that reached their deadline unfinished."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("onceotel: making the instruments: %w", err)
	}
	return o, nil
}

type observer struct {
	tracer trace.Tracer

	losses, failedOpen, expiredFlows      metric.Int64Counter
	calls, lostLeases, replicaChanges     metric.Int64Counter
	callDuration, lockWait, batchDuration metric.Float64Histogram
	batchSize                             metric.Int64Histogram

	labels sync.Map // of ending to metric.MeasurementOption, since a set is costly to build
}

type ending struct {
	op      observe.Operation
	outcome observe.Outcome
}

func (e ending) attributes() []attribute.KeyValue {
	return []attribute.KeyValue{operationKey.String(string(e.op)), outcomeKey.String(string(e.outcome))}
}

// isFault tells trouble from Onceward doing its job, as when it refuses a repeat.
func (e ending) isFault() bool {
	return e.outcome == observe.Unknown || e.outcome == observe.ResultLost ||
		e.outcome == observe.Unavailable || e.outcome == observe.Failed
}

func (o *observer) Call(ctx context.Context, op observe.Operation) (context.Context, func(observe.Outcome)) {
	began := time.Now()
	ctx, span := o.tracer.Start(ctx, "onceward."+string(op))
	return ctx, func(outcome observe.Outcome) {
		end := ending{op, outcome}
		seconds, labels := time.Since(began).Seconds(), o.labelsOf(end)
		o.calls.Add(ctx, 1, labels)
		o.callDuration.Record(ctx, seconds, labels)
		if op == observe.Lock {
			o.lockWait.Record(ctx, seconds, labels)
		}

		if span.IsRecording() {
			span.SetAttributes(end.attributes()...)
			if end.isFault() {
				span.SetAttributes(errorTypeKey.String(string(outcome)))
				span.SetStatus(codes.Error, string(outcome))
			}
		}
		span.End()
	}
}

func (o *observer) labelsOf(end ending) metric.MeasurementOption {
	cached, _ := o.labels.Load(end)
	labels, ok := cached.(metric.MeasurementOption)
	if !ok {
		labels = metric.WithAttributes(end.attributes()...)
		o.labels.Store(end, labels)
	}
	return labels
}

func (o *observer) Event(event observe.Event) {
	ctx := context.Background()
	switch event.Kind {
	case observe.BatchSent:
		o.batchSize.Record(ctx, int64(event.Size))
		o.batchDuration.Record(ctx, event.Duration.Seconds())
	case observe.RunLeaseLost:
		o.lostLeases.Add(ctx, 1, metric.WithAttributes(holderKey.String("run")))
	case observe.LockLeaseLost:
		o.lostLeases.Add(ctx, 1, metric.WithAttributes(holderKey.String("lock")))
	case observe.DataLost, observe.Flushed, observe.Evicted:
		o.losses.Add(ctx, 1, metric.WithAttributes(causeKey.String(string(event.Kind))))
	case observe.FlowExpired:
		o.expiredFlows.Add(ctx, 1)
	case observe.FailedOpen:
		o.failedOpen.Add(ctx, 1)
	case observe.PrimaryAlone:
		o.replicaChanges.Add(ctx, 1, metric.WithAttributes(stateKey.String("alone")))
	case observe.ReplicaOnline:
		o.replicaChanges.Add(ctx, 1, metric.WithAttributes(stateKey.String("online")))
	}
}
