package main

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/onceward/onceward/window"
)

func (s *session) localWindow() {
	const (
		name     = "window.NewLocal, 10 million subjects"
		subjects = 10_000_000
		stretch  = 100 // checks between looks at the clock, which costs a good part of one
		per      = 500 * time.Millisecond
	)
	t := newTable("A window in the process",
		"One caller checks each subject once, in a window of 500 ms. Making the subjects is not timed. "+
			"The longest pause is the longest that 100 checks in a row took. The last heap is taken after four windows of rest.",
		"Row", "A check", "Target (ns)", "Longest pause", "Heap before", "Largest heap", "Heap after")
	s.try(name, func(*lab) {
		w := must(window.NewLocal(window.Config{Name: "apply", Limit: 1, Per: per}))
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		runtime.GC()
		before := liveHeap()
		var took, longest time.Duration
		var largest float64
		var ids [stretch]string
		for range subjects / stretch {
			for i := range ids {
				ids[i] = freshJob().id
			}
			began := time.Now()
			for _, id := range ids {
				decision, err := w.Allow(ctx, id)
				check(expect(decision.Allowed, err))
			}
			lap := time.Since(began)
			took, longest, largest = took+lap, max(longest, lap), max(largest, liveHeap())
		}
		time.Sleep(4 * per)
		runtime.GC()
		each := took.Seconds() / subjects
		t.add(name, duration(each), ceiling(each*1e9, 200), duration(longest.Seconds()),
			megabytes(before), megabytes(largest), megabytes(liveHeap()))
		runtime.KeepAlive(w)
	})
}

// liveHeap returns the bytes that the last collection found in use.
func liveHeap() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64())
}

func megabytes(bytes float64) string { return number(bytes/(1<<20)) + " MB" }
