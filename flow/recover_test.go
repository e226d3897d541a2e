package flow_test

import (
	"context"
	"flag"
	"io"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/observe"
)

var backlog = flag.Int("flows", 1000, "how many unfinished flows three instances are to recover")

func TestRecoverBacksOffUntilTheDeadlineAndReportsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		in := fixture.On(t, rdb, onceward.Config{})
		var passes atomic.Int32
		f := must.Get(flow.New(in.Client, flow.Config{Name: "a", Keep: 5 * time.Minute}, func(context.Context, int) (int, error) {
			passes.Add(1)
			return 0, io.EOF
		}))
		fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1)), flow.ErrUnfinished)
		recovering := fixture.Go(t, func() (bool, error) { return true, f.Recover(t.Context()) })
		time.Sleep(7 * time.Minute)
		if n := passes.Load(); n < 6 || n > 16 {
			t.Errorf("%d passes were made", n)
		}
		fixture.Equal(t, "reports", len(in.Events(observe.FlowExpired)), 1)
		fixture.Equal(t, "a retry's code", onceward.AsFinal(fixture.Err(f.Run(t.Context(), key, 1))).Code, flow.CodeExpired)
		awaitUnfinished(t, in.Client, 0)
		must.OK(t, in.Shutdown(t.Context()))
		fixture.Is(t, recovering.Err(), onceward.ErrClosed)
	})
}

func TestFlowsThatHangDoNotHoldUpAHealthyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		in := fixture.On(t, rdb, onceward.Config{})
		var hang atomic.Bool
		finished := make(chan time.Time, 1)
		f := must.Get(flow.New(in.Client, flow.Config{Name: "a", Concurrency: 1}, func(ctx context.Context, born time.Time) (int, error) {
			if !born.IsZero() && time.Since(born) > 0 {
				finished <- time.Now()
				return 0, nil
			} else if born.IsZero() && hang.Load() {
				<-ctx.Done()
			}
			return 0, io.EOF
		}))
		go f.Recover(t.Context()) //nolint:errcheck // It ends with the test.
		for id := range 5 {
			fixture.Is(t, fixture.Err(f.Run(t.Context(), onceward.Key{ID: strconv.Itoa(id)}, time.Time{})), flow.ErrUnfinished)
		}
		time.Sleep(20 * time.Second)
		hang.Store(true)
		time.Sleep(time.Minute)
		born := time.Now()
		fixture.Is(t, fixture.Err(f.Run(t.Context(), key, born)), flow.ErrUnfinished)
		time.Sleep(15 * time.Second)
		fixture.Equal(t, "healthy flows that have gone on", len(finished), 1)
		_ = in.Close()
	})
}

func TestIdleRecoverCostsAFewCommandsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		in := fixture.On(t, rdb, onceward.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), 21*time.Second)
		defer cancel()
		fixture.Is(t, checkout(in.Client, func(context.Context, int) (string, error) { return "", nil }).Recover(ctx), context.DeadlineExceeded)
		operations := 0
		for _, batch := range in.Events(observe.BatchSent) {
			operations += batch.Size
		}
		if operations == 0 || operations > 21*10 {
			t.Errorf("%d operations in 21 s", operations)
		}
	})
}

func TestThreeInstancesRecoverABacklogInBoundedMemory(t *testing.T) {
	d := rig.Start(t, rig.Single)
	var failing atomic.Bool
	var acted, running, most atomic.Int64
	fn := func(ctx context.Context, _ int) (string, error) {
		if failing.Load() {
			return "", io.EOF
		}
		defer running.Add(-1)
		most.Store(max(most.Load(), running.Add(1)))
		return flow.Step(ctx, "charge", func(context.Context) (string, error) { return strconv.FormatInt(acted.Add(1), 10), nil })
	}
	config := onceward.Config{Prefix: d.Prefix, Lease: 3 * time.Second}
	first := fixture.On(t, d.Client(t), config, func(c *onceward.Config) { c.Observer = nil })
	var starts errgroup.Group
	starts.SetLimit(256)
	failing.Store(true)
	for id, f := 0, checkout(first.Client, fn); id < *backlog; id++ {
		key := onceward.Key{ID: strconv.Itoa(id)}
		starts.Go(func() error {
			_, _ = f.Run(t.Context(), key, 1)
			return nil
		})
	}
	_ = starts.Wait()
	awaitUnfinished(t, first.Client, *backlog)

	failing.Store(false)
	began, peak := time.Now(), uint64(0)
	for range 3 {
		go checkout(fixture.On(t, d.Client(t), config, func(c *onceward.Config) { c.Observer = nil }).Client, fn).Recover(t.Context()) //nolint:errcheck // It ends with the test.
	}
	for done := int64(0); done < int64(*backlog); done = acted.Load() {
		rig.Eventually(t, "progress", func() bool { return acted.Load() >= min(done+1000, int64(*backlog)) })
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		peak = max(peak, memory.HeapAlloc>>20)
	}
	awaitUnfinished(t, first.Client, 0)
	t.Logf("%d flows in %v, at most %d at once, with a heap of %d MB", *backlog, time.Since(began), most.Load(), peak)
	if acted.Load() != int64(*backlog) || most.Load() > 3*2*32 || peak > 64 {
		t.Fail()
	}
}
