package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const besideInterval = 20 * time.Millisecond

func (s *session) throughput(rows []row) {
	t := newTable("Throughput and cost",
		"Each caller makes its next call as soon as its last returns. Ratio is Onceward's median over the peer's, "+
			"with the lowest and highest of single rounds. Allocations, bytes and CPU are for one call. "+
			"Longest command is the median of each round's longest SLOWLOG entry, which counts any time that Redis was kept off its core.",
		"Row", "Callers", "Side", "Calls/s", "Ratio", "Rounds", "Target", "Allocations", "Bytes", "Go CPU", "Redis CPU", "Longest command")
	for _, r := range rows {
		s.try(r.name, func(l *lab) {
			sides := s.setUp(l, r)
			for _, callers := range s.callersOf(r) {
				for _, side := range sides {
					r.saturate(l, side, callers, s.round/5) // opens connections and loads scripts
				}
				rounds := interleave(s.rounds, sides, func(side side) figures { return r.saturate(l, side, callers, s.round) })
				for i, side := range sides {
					found, comparison := medians(rounds[i]), []string{"", "", ""}
					if i > 0 {
						ratio := medians(rounds[0])[perSecond] / found[perSecond]
						comparison = []string{number(ratio), spread(rounds[0], rounds[i]), floor(ratio, side.target[callers])}
						s.noteHeadline(r, side, callers, ratio)
					}
					t.add(slices.Concat([]string{r.name, fmt.Sprint(callers), side.name, number(found[perSecond])}, comparison, costs(found))...)
				}
			}
		})
	}
}

func (s *session) callersOf(r row) []int {
	switch {
	case s.callers != nil:
		return s.callers
	case r.callers != nil:
		return r.callers
	}
	return []int{64}
}

func spread(ours, theirs []figures) string {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i][perSecond] / theirs[i][perSecond]
	}
	return number(slices.Min(ratios)) + " to " + number(slices.Max(ratios))
}

func costs(found figures) []string {
	cpu, longest := "", ""
	if found[redisCPU] > 0 {
		cpu, longest = duration(found[redisCPU]), "under "+duration(slowCommand.Seconds())
	}
	if found[longestCommand] >= slowCommand.Seconds() {
		longest = duration(found[longestCommand])
	}
	return []string{number(found[allocations]), number(found[allocatedBytes]), duration(found[goCPU]), cpu, longest}
}

// saturate runs one round in which no caller ever rests.
func (r row) saturate(l *lab, s side, callers int, length time.Duration) figures {
	l.reset()
	l.longestCommand()
	cpuBefore := l.info("used_cpu_user", "used_cpu_sys")
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)

	var over atomic.Bool
	var total atomic.Int64
	stopBeside := s.startBeside()
	began, ownBefore := time.Now(), ownCPU()
	time.AfterFunc(length, func() { over.Store(true) })
	err := together(callers, func(ctx context.Context, _ int) error {
		for made := int64(1); ; made++ {
			if err := s.call(ctx, r.nextJob()); err != nil || over.Load() {
				total.Add(made)
				return err
			}
		}
	})
	took, own := time.Since(began), ownCPU()-ownBefore
	runtime.ReadMemStats(&after)
	check(s.blame(stopBeside()))
	check(s.blame(err))

	calls := float64(total.Load())
	return figures{
		perSecond:      calls / took.Seconds(),
		allocations:    float64(after.Mallocs-before.Mallocs) / calls,
		allocatedBytes: float64(after.TotalAlloc-before.TotalAlloc) / calls,
		goCPU:          own.Seconds() / calls,
		redisCPU:       (l.info("used_cpu_user", "used_cpu_sys") - cpuBefore) / calls,
		longestCommand: l.longestCommand().Seconds(),
	}
}

// ownCPU is the processor time that this process has used, in the kernel too.
func ownCPU() time.Duration {
	var usage unix.Rusage
	check(unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// startBeside makes a side's other calls at a fixed pace, so that each side has as many.
func (s side) startBeside() (stop func() error) {
	var group errgroup.Group
	over := make(chan struct{})
	if s.beside != nil {
		group.Go(func() error {
			for pace := time.Tick(besideInterval); ; {
				group.Go(func() error {
					return together(1, func(ctx context.Context, _ int) error { return s.beside(ctx, freshJob()) })
				})
				select {
				case <-pace:
				case <-over:
					return nil
				}
			}
		})
	}
	return func() error {
		close(over)
		return group.Wait()
	}
}
