package onceotel_test

import (
	"context"
	"io"
	"maps"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/onceotel"
)

func TestGaugesFollowTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		in, reader := fixture.On(t, rdb, onceward.Config{}), sdk.NewManualReader()
		go onceotel.Watch(t.Context(), in.Client, onceotel.Config{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader))}) //nolint:errcheck // It ends with the test.
		in.Fail(onceward.Key{ID: "a"})
		time.Sleep(10 * time.Second)
		_, _ = must.Get(flow.New(in.Client, flow.Config{Name: "f"}, func(ctx context.Context, _ int) (int, error) {
			return flow.Step(ctx, "s", fixture.Return(0, io.EOF))
		})).Run(t.Context(), onceward.Key{ID: "a"}, 1)
		time.Sleep(30 * time.Second)

		var collected metricdata.ResourceMetrics
		must.OK(t, reader.Collect(t.Context(), &collected))
		got := map[string]int{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			switch gauge := m.Data.(type) {
			case metricdata.Gauge[int64]:
				got[m.Name] = int(gauge.DataPoints[0].Value)
			case metricdata.Gauge[float64]:
				got[m.Name] = int(gauge.DataPoints[0].Value + 0.5)
			}
		}
		if !maps.Equal(got, map[string]int{
			"onceward.unknown_runs": 2, "onceward.unknown_runs.oldest_age": 40, "onceward.unfinished_flows": 1, "onceward.unfinished_flows.oldest_age": 30,
		}) {
			t.Errorf("the gauges are %v", got)
		}
	})
}

func TestAlertRules(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		rig.Missing(t, "promtool")
	}
	if out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "../../onceotel/alerts_test.yml").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
