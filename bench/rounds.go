package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// patience is how long a round may take before its calls count as hung.
const patience = 2 * time.Minute

// interleave measures each side once a round, so that a slow spell of the machine
// falls on all of them, and lets them take turns at going first.
func interleave[Side, Sample any](rounds int, sides []Side, measure func(Side) Sample) [][]Sample {
	samples := make([][]Sample, len(sides))
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			samples[i] = append(samples[i], measure(sides[i]))
		}
	}
	return samples
}

// together runs callers at once, and returns the first error. Each has its own
// context that can be cancelled, as a request has, and none has a deadline.
func together(callers int, work func(ctx context.Context, caller int) error) error {
	root, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	watchdog := time.AfterFunc(patience, giveUp)
	group, shared := errgroup.WithContext(root)
	for caller := range callers {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(shared)
			defer cancel()
			return work(ctx, caller)
		})
	}
	err := group.Wait()
	if !watchdog.Stop() {
		return fmt.Errorf("a call had not returned after %s", patience)
	}
	return err
}

// figures are what one round found.
type figures map[figure]float64

type figure int

const (
	perSecond figure = iota
	allocations
	allocatedBytes
	goCPU          // seconds a call
	redisCPU       // seconds a call
	longestCommand // seconds
	redisCommands  // a grant
	p50            // seconds
	p99            // seconds
	p99FromDue     // seconds
	p99Lateness    // seconds
	unfairness     // most turns of a caller over fewest
)

// medians returns the median of each figure.
func medians(rounds []figures) figures {
	middle := figures{}
	for name := range rounds[0] {
		var values []float64
		for _, round := range rounds {
			values = append(values, round[name])
		}
		slices.Sort(values)
		middle[name] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return middle
}

// percentile returns, in seconds, the least of times that this share of them do not exceed.
func percentile(times []time.Duration, share float64) float64 {
	slices.Sort(times)
	return times[int(math.Ceil(share*float64(len(times))))-1].Seconds()
}

// sleepUntil sleeps in the kernel, which is about 50 µs late. An idle Go runtime
// rounds time.Sleep up to whole milliseconds. Call it under withSpareProc.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // a signal only makes the loop go round
	}
}

// withSpareProc makes up for the processor that the Go scheduler leaves with a
// goroutine in sleepUntil, until the lab closes.
func (l *lab) withSpareProc() {
	before := runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	l.Cleanup(func() { runtime.GOMAXPROCS(before) })
}
