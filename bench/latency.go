package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/testkit/rig"
)

const latencyTarget = 1.25

func latencyRows() []row {
	return []row{
		{name: "Latency of First", sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			return []side{s.first(), s.setNX()}
		}},
		{name: "Latency of Do", sides: doSides(small, nil)},
		{name: "Latency of Do beside fifty of 1 MB a second", sides: smallBesideLarge},
	}
}

func (s *session) latency(rows []row) {
	t := newTable("Latency at half the peer's capacity",
		"Calls arrive at random (Poisson) times, whether or not earlier ones have returned. Capacity is the peer's with 64 callers. "+
			"No timer starts a call exactly when it is due, so there are two clocks: from the start, which leaves out stalls that "+
			"held the start back, and from the due time, which adds the timer's lateness to both sides. Each is judged.",
		"Row", "Side", "Calls/s", "p50", "p99", "Ratio", "p99 from due", "Ratio", "p99 lateness")
	for _, r := range rows {
		s.try(r.name, func(l *lab) {
			sides := s.setUp(l, r)
			capacity := interleave(3, sides, func(side side) figures { return r.saturate(l, side, 64, s.round) })
			rate := medians(capacity[len(sides)-1])[perSecond] / 2
			l.withSpareProc()
			rounds := interleave(s.rounds, sides, func(side side) figures { return r.arrive(l, side, rate, 2*s.round) })
			for i, side := range sides {
				found := medians(rounds[i])
				judge := func(f figure) string {
					if i == 0 {
						return ""
					}
					return judged(medians(rounds[0])[f]/found[f], ceiling, latencyTarget)
				}
				t.add(r.name, side.name, number(rate), duration(found[p50]), duration(found[p99]), judge(p99),
					duration(found[p99FromDue]), judge(p99FromDue), duration(found[p99Lateness]))
			}
		})
	}
}

// arrive runs one round of open-loop load. Every round has the same arrivals.
func (r row) arrive(l *lab, s side, rate float64, length time.Duration) figures {
	count := int(rate*length.Seconds()) + 1
	fromStart, fromDue, late := make([]time.Duration, count), make([]time.Duration, count), make([]time.Duration, count)
	gaps := rand.New(rand.NewPCG(1, 2))
	l.reset()
	runtime.GC()

	var calls errgroup.Group
	stopBeside := s.startBeside()
	next := time.Now()
	for i := range count {
		next = next.Add(time.Duration(gaps.ExpFloat64() / rate * float64(time.Second)))
		due := next
		sleepUntil(due)
		started := time.Now()
		calls.Go(func() error {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			err := s.call(ctx, r.nextJob())
			ended := time.Now()
			fromStart[i], fromDue[i], late[i] = ended.Sub(started), ended.Sub(due), started.Sub(due)
			return err
		})
	}
	err := calls.Wait()
	check(s.blame(stopBeside()))
	check(s.blame(err))
	return figures{
		p50:         percentile(fromStart, 0.5),
		p99:         percentile(fromStart, 0.99),
		p99FromDue:  percentile(fromDue, 0.99),
		p99Lateness: percentile(late, 0.99),
	}
}
