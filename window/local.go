package window

import (
	"context"
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	shardCount    = 64
	shortestSweep = 100 * time.Millisecond
)

// NewLocal returns a Window that counts inside this process, with no Redis. Its
// memory follows the subjects seen in the last two or three Per, and it needs no
// closing.
func NewLocal(config Config) (*Window, error) {
	rates, err := config.rates()
	if err != nil {
		return nil, err
	}
	return &Window{rates: rates, counter: &local{
		rates: rates,
		per:   rates[len(rates)-1].Per,
		pause: config.pause(),
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		epoch: time.Now().Add(-time.Nanosecond),
	}}, nil
}

// local counts in memory. Its times are durations since epoch, and above zero.
type local struct {
	rates []Rate
	per   time.Duration // the longest
	pause time.Duration
	seeds [2]maphash.Seed
	epoch time.Time

	sweeping atomic.Bool
	shards   [shardCount]shard
}

// A subjectID is 128 bits of hash. Unlike the subject it holds no pointer, so
// the collector need not read millions of them.
type subjectID [2]uint64

// A shard forgets by dropping a whole generation, so there is nothing to scan.
// Whatever was written to old has aged out once young is Per old.
type shard struct {
	mu         sync.Mutex
	young, old generation
	born       time.Duration // of young
}

// A generation has the fields of each subject's history in maps of their own, since most have only the first.
type generation struct {
	latest, refused map[subjectID]time.Duration
	earlier         map[subjectID][]time.Duration
}

// A history is one subject's. A time that is zero has not been.
type history struct {
	latest  time.Duration   // the last allowed attempt
	earlier []time.Duration // those before it, oldest first
	refused time.Duration   // the last refusal, under Debounce
}

// since counts the attempts after t.
func (h *history) since(t time.Duration) int {
	if h.latest <= max(t, 0) {
		return 0
	}
	gone, _ := slices.BinarySearch(h.earlier, t+1)
	return len(h.earlier) - gone + 1
}

// newest returns the time of the nth latest attempt, from 1.
func (h *history) newest(n int) time.Duration {
	if n == 1 {
		return h.latest
	}
	return h.earlier[len(h.earlier)-n+1]
}

// add counts an attempt, and forgets those up to outside.
func (h *history) add(now, outside time.Duration, weight int) {
	live := h.since(outside)
	if h.earlier = h.earlier[len(h.earlier)-max(live-1, 0):]; live > 0 {
		h.earlier = append(h.earlier, h.latest)
	}
	for range weight - 1 {
		h.earlier = append(h.earlier, now)
	}
	h.latest = now
}

func (l *local) locate(subject string) (*shard, subjectID) {
	id := subjectID{maphash.String(l.seeds[0], subject), maphash.String(l.seeds[1], subject)}
	return &l.shards[id[0]%shardCount], id
}

func (l *local) decide(ctx context.Context, subject string, weight int, peek bool) (Decision, error) {
	if err := ctx.Err(); err != nil {
		return Decision{}, err
	}
	s, id := l.locate(subject)
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(l.epoch) // under the lock, so that a subject's times are in order
	s.age(now, l.per)
	l.ensureSweep()

	h, d := s.read(id), Decision{Remaining: math.MaxInt}
	for _, rate := range l.rates {
		room := rate.Limit - h.since(now-rate.Per)
		if room < weight {
			d.RetryAfter = max(d.RetryAfter, h.newest(rate.Limit-weight+1)+rate.Per-now)
		}
		if room <= d.Remaining {
			d.Rate, d.Remaining = rate, room
		}
	}
	shut := h.refused > max(now-l.pause, 0)
	switch d.Allowed = d.RetryAfter == 0 && !shut; {
	case peek:
	case d.Allowed:
		h.add(now, now-l.per, weight)
		d.Remaining -= weight
		s.write(id, h)
	case l.pause > 0:
		h.refused, shut = now, true
		s.write(id, h)
	}
	if shut {
		d.Remaining, d.RetryAfter = 0, max(d.RetryAfter, h.refused+l.pause-now)
	}
	if d.ResetAfter = d.RetryAfter; h.latest > 0 {
		d.ResetAfter = max(d.ResetAfter, h.latest+d.Rate.Per-now)
	}
	return d, nil
}

func (l *local) reset(_ context.Context, subject string) error {
	s, id := l.locate(subject)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range []generation{s.young, s.old} {
		delete(g.latest, id)
		delete(g.earlier, id)
		delete(g.refused, id)
	}
	return nil
}

func (s *shard) read(id subjectID) history {
	g := &s.young
	latest, ok := g.latest[id]
	if !ok {
		g = &s.old
		latest = g.latest[id]
	}
	return history{latest, g.earlier[id], g.refused[id]}
}

func (s *shard) write(id subjectID, h history) {
	if s.young.latest == nil {
		s.young = generation{map[subjectID]time.Duration{}, map[subjectID]time.Duration{}, map[subjectID][]time.Duration{}}
	}
	if s.young.latest[id] = h.latest; h.refused > 0 {
		s.young.refused[id] = h.refused
	}
	if len(h.earlier) > 0 {
		s.young.earlier[id] = h.earlier
	} else {
		delete(s.young.earlier, id)
	}
}

func (s *shard) age(now, per time.Duration) {
	if now-s.born < per {
		return
	}
	s.old, s.young = s.young, generation{}
	if now-s.born >= 2*per {
		s.old = generation{} // nothing was written to it later than born + per
	}
	s.born = now
}

// ensureSweep keeps one timer going while anything is remembered, so that memory
// also falls when no more calls come.
func (l *local) ensureSweep() {
	if !l.sweeping.Load() && !l.sweeping.Swap(true) {
		time.AfterFunc(max(l.per, shortestSweep), l.sweep)
	}
}

func (l *local) sweep() {
	l.sweeping.Store(false)
	for i := range l.shards {
		s := &l.shards[i]
		s.mu.Lock()
		s.age(time.Since(l.epoch), l.per)
		if s.young.latest != nil || s.old.latest != nil {
			l.ensureSweep()
		}
		s.mu.Unlock()
	}
}
