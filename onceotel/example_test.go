package onceotel_test

import (
	"context"
	"fmt"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/onceotel"
)

func Example() {
	store := must.Get(miniredis.Run())
	defer store.Close()
	exporter := tracetest.NewInMemoryExporter()

	observer := must.Get(onceotel.New(onceotel.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))}))
	c := must.Get(onceward.New(redis.NewClient(&redis.Options{Addr: store.Addr()}), onceward.Config{Observer: observer}))
	defer c.Close()

	for range 2 {
		must.Get(onceward.Do(context.Background(), c, onceward.Key{ID: "order-7"}, func(context.Context) (string, error) {
			return "receipt", nil
		}))
	}
	for _, span := range exporter.GetSpans() {
		outcome := span.Attributes[1]
		fmt.Println(span.Name, outcome.Key, outcome.Value.AsString())
	}
	// Output:
	// onceward.do onceward.outcome ran
	// onceward.do onceward.outcome replayed
}
