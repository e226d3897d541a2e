package failover

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// It is not parallel, since it measures the whole process.
func TestTenThousandCallersOnAHangingRedis(t *testing.T) {
	const callers = 10_000
	reserveGoroutines(3 * callers) // each caller, and the timer that ends its context
	for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
		t.Run(string(kind), func(t *testing.T) {
			d := rig.Start(t, kind)
			// With no timeout in go-redis, only its own deadline can bring a caller back.
			in := newInstance(t, d, d.Client(t, func(o *redis.UniversalOptions) { o.ReadTimeout, o.WriteTimeout = -1, -1 }))
			for subject := range 10 {
				in.useEveryTool(t, "before"+strconv.Itoa(subject))
			}
			for _, s := range d.Servers {
				s.Pause(t)
			}

			in.callInVain(t, callers)
			first := footprint()
			for range 3 {
				in.callInVain(t, callers)
			}
			last := footprint()
			t.Logf("after one wave of callers: %+v; after four: %+v", first, last)
			if last.heapKiB > first.heapKiB+2048 || last.goroutines > first.goroutines+200 {
				t.Error("callers that have left still take up room")
			}

			for _, s := range d.Servers {
				s.Resume(t)
			}
			for subject := range 100 {
				in.useEveryTool(t, strconv.Itoa(subject)) // the first subjects' calls were on the wire
			}
			must.OK(t, in.Shutdown(t.Context()))
			d.CheckExpiry(t)
		})
	}
}

func (in *instance) callInVain(t *testing.T, callers int) {
	t.Helper()
	tools := slices.Collect(maps.Values(uses))
	errs := make(chan error, callers)
	var wave sync.WaitGroup
	start := make(chan struct{})
	for i := range callers {
		wave.Go(func() {
			<-start
			ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
			defer cancel()
			errs <- tools[i%len(tools)](in, ctx, strconv.Itoa(i))
		})
	}
	close(start)
	rig.Eventually(t, "every caller has returned", func() bool { return len(errs) == callers })
	wave.Wait()
	for range callers {
		if err := <-errs; !errors.Is(err, onceward.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a caller got %v", err)
		}
	}
}

// reserveGoroutines has n goroutines at once. The runtime never frees its records
// of them, so a later wave with a higher peak would look like a leak.
func reserveGoroutines(n int) {
	var all sync.WaitGroup
	release := make(chan struct{})
	for range n {
		all.Go(func() { <-release })
	}
	close(release)
	all.Wait()
}

type usage struct{ heapKiB, goroutines int }

func footprint() usage {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return usage{int(stats.HeapAlloc >> 10), runtime.NumGoroutine()}
}
