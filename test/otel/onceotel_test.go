package onceotel_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/observe"
	"github.com/onceward/onceward/onceotel"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

func TestMain(m *testing.M) { rig.Main(m) }

// telemetry is an observer, and what the SDK's in-memory exporters got from it.
type telemetry struct {
	observer observe.Observer
	tracers  *sdktrace.TracerProvider
	spans    *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader
}

func newTelemetry() *telemetry {
	m := &telemetry{spans: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	m.tracers = sdktrace.NewTracerProvider(sdktrace.WithSyncer(m.spans))
	m.observer = must.Get(onceotel.New(onceotel.Config{
		TracerProvider: m.tracers,
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(m.reader)),
	}))
	return m
}

func observed(t *testing.T) (*telemetry, *oncetest.Env) {
	m := newTelemetry()
	return m, oncetest.NewWith(t, onceward.Config{Observer: m.observer})
}

func (m *telemetry) metrics() []metricdata.Metrics {
	var all metricdata.ResourceMetrics
	must.Do(m.reader.Collect(context.Background(), &all))
	return all.ScopeMetrics[0].Metrics
}

// sums returns a metric's totals, by the values of its attributes.
func (m *telemetry) sums(name string) map[string]float64 {
	sums := map[string]float64{}
	add := func(set attribute.Set, value float64) {
		var values []string
		for _, a := range set.ToSlice() {
			values = append(values, a.Value.AsString())
		}
		sums[strings.Join(values, " ")] += value
	}
	for _, metric := range m.metrics() {
		if metric.Name != name {
			continue
		}
		switch data := metric.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, float64(p.Value))
			}
		case metricdata.Histogram[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, float64(p.Sum))
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Sum)
			}
		}
	}
	return sums
}

func (m *telemetry) want(t *testing.T, name string, want map[string]float64) {
	t.Helper()
	if got := m.sums(name); !maps.Equal(got, want) {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

func answering(value string, err error) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return value, err }
}

func TestEachOutcomeIsCountedAndOnlyFaultsAreErrors(t *testing.T) {
	m, env := observed(t)
	do := func(id string, input int, err error) {
		_, _ = onceward.Do(t.Context(), env.Client, onceward.Key{ID: id}, answering("", err), onceward.WithInput(input))
	}
	do("a", 1, nil)
	do("a", 1, nil)
	do("a", 1, nil)
	do("a", 2, nil)
	do("b", 1, io.EOF)
	env.Outage()
	do("c", 1, nil)

	m.want(t, "onceward.calls", map[string]float64{"do ran": 1, "do replayed": 2, "do mismatch": 1, "do unknown": 1, "do unavailable": 1})
	var got []string
	for _, span := range m.spans.GetSpans() {
		if last := span.Attributes[len(span.Attributes)-1]; (last.Key == "error.type") != (span.Status.Code == codes.Error) {
			t.Errorf("%s has the status %v and the attributes %v", span.Name, span.Status, span.Attributes)
		}
		got = append(got, fmt.Sprint(span.Name, " ", span.Attributes[1].Value.AsString(), " ", span.Status.Code == codes.Error))
	}
	const want = "[onceward.do ran false onceward.do replayed false onceward.do replayed false " +
		"onceward.do mismatch false onceward.do unknown true onceward.do unavailable true]"
	if fmt.Sprint(got) != want {
		t.Errorf("the spans are %v", got)
	}
}

func TestSpanLiesBetweenTheCallersAndTheFunctions(t *testing.T) {
	m, env := observed(t)
	tracer := m.tracers.Tracer("test")
	ctx, request := tracer.Start(t.Context(), "request")
	must.Get(onceward.Do(ctx, env.Client, onceward.Key{ID: "a"}, func(ctx context.Context) (int, error) {
		_, charge := tracer.Start(ctx, "charge")
		charge.End()
		return 0, nil
	}))
	request.End()

	spans := m.spans.GetSpans()
	if len(spans) != 3 || !spans[0].Parent.Equal(spans[1].SpanContext) || !spans[1].Parent.Equal(spans[2].SpanContext) {
		t.Errorf("the spans do not nest: %+v", spans)
	}
}

func TestLockWaitIsTheWaitAndNotTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, env := observed(t)
		locks := must.Get(lock.New(env.Client, lock.Config{}))
		held := must.Get(locks.Lock(t.Context(), "a"))
		time.AfterFunc(2*time.Second, func() { _ = held.Unlock(t.Context()) })
		must.Do(locks.With(t.Context(), "a", func(context.Context, int64) error {
			time.Sleep(time.Minute)
			return nil
		}))
		m.want(t, "onceward.lock.wait", map[string]float64{"lock ok": 2})
		m.want(t, "onceward.call.duration", map[string]float64{"lock ok": 2, "unlock ok": 0})
	})
}

func TestLostLeasesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, env := observed(t)
		locks := must.Get(lock.New(env.Client, lock.Config{}))
		_ = locks.With(t.Context(), "a", func(context.Context, int64) error {
			env.LoseLock("a")
			return nil
		})
		must.Get(onceward.Do(t.Context(), env.Client, onceward.Key{ID: "a"}, func(ctx context.Context) (int, error) {
			defer env.Outage()()
			<-ctx.Done()
			return 0, nil
		}))
		m.want(t, "onceward.leases.lost", map[string]float64{"lock": 1, "run": 1})
	})
}

func TestBatchesAndALonePrimaryAreReported(t *testing.T) {
	m, d := newTelemetry(), rig.Start(t, rig.Single)
	c := must.Get(onceward.New(d.Client(t), onceward.Config{Prefix: d.Prefix, Observer: m.observer, Logger: slog.New(slog.DiscardHandler)}))
	defer c.Close()
	must.Get(c.First(t.Context(), onceward.Key{ID: "loads the script"}, time.Hour))
	before := m.sums("onceward.batch.size")[""]

	must.Get(c.FirstEach(t.Context(), []onceward.Key{{ID: "a"}, {ID: "b"}, {ID: "c"}}, time.Hour))
	m.want(t, "onceward.batch.size", map[string]float64{"": before + 3})
	m.want(t, "onceward.replica.changes", map[string]float64{"alone": 1})
	if m.sums("onceward.batch.duration")[""] <= 0 {
		t.Error("round trips took no time")
	}
}

func TestNoKeyTokenOrResultIsExported(t *testing.T) {
	const private = "PRIVATE"
	m, env := observed(t)
	ctx, key, owner := t.Context(), onceward.Key{Scope: private, ID: private}, token.Owner{Subject: private, Purpose: private}

	must.Get(env.Client.First(ctx, key, time.Hour))
	must.Get(onceward.Do(ctx, env.Client, key, answering(private, nil), onceward.WithInput(private)))
	_, _ = onceward.Do(ctx, env.Client, onceward.Key{ID: private}, answering("", fmt.Errorf("card %s", private)))
	tokens := must.Get(token.New(env.Client, token.Config{}))
	issued := must.Get(tokens.Issue(ctx, owner))
	must.Get(token.Do(ctx, tokens, owner, issued, answering(private, nil)))
	must.Get(must.Get(window.New(env.Client, window.Config{Name: private, Limit: 1, Per: time.Hour})).Allow(ctx, private))
	must.Do(must.Get(must.Get(lock.New(env.Client, lock.Config{Label: private})).Lock(ctx, private)).Unlock(ctx))

	exported := string(must.Get(json.Marshal(m.spans.GetSpans()))) + string(must.Get(json.Marshal(m.metrics())))
	if strings.Contains(exported, private) || strings.Contains(exported, issued) || !strings.Contains(exported, "token.do") {
		t.Errorf("exported: %s", exported)
	}
}

func TestZeroConfigUsesTheGlobalProviders(t *testing.T) {
	env := oncetest.NewWith(t, onceward.Config{Observer: must.Get(onceotel.New(onceotel.Config{}))})
	if !must.Get(env.Client.First(t.Context(), onceward.Key{ID: "a"}, time.Hour)) {
		t.Error("the call was not first")
	}
}

func BenchmarkCall(b *testing.B) {
	observer := must.Get(onceotel.New(onceotel.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))}))
	b.ReportAllocs()
	for b.Loop() {
		_, end := observer.Call(b.Context(), observe.Do)
		end(observe.Ran)
	}
}
