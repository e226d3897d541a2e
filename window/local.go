package window

import (
	"context"
	"hash/maphash"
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
	if err := config.check(); err != nil {
		return nil, err
	}
	return &Window{counter: &local{
		limit:    config.Limit,
		per:      config.Per,
		debounce: config.Debounce,
		seeds:    [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		epoch:    time.Now().Add(-time.Nanosecond),
	}}, nil
}

// local counts in memory. Its times are durations since epoch, and above zero.
type local struct {
	limit    int
	per      time.Duration
	debounce bool
	seeds    [2]maphash.Seed
	epoch    time.Time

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

type generation struct {
	// latest is the last allowed attempt, or minus the last refusal under Debounce.
	latest map[subjectID]time.Duration
	// earlier is the allowed attempts before that, oldest first. Most have none.
	earlier map[subjectID][]time.Duration
}

func (l *local) locate(subject string) (*shard, subjectID) {
	id := subjectID{maphash.String(l.seeds[0], subject), maphash.String(l.seeds[1], subject)}
	return &l.shards[id[0]%shardCount], id
}

func (l *local) allow(ctx context.Context, subject string) (Decision, error) {
	if err := ctx.Err(); err != nil {
		return Decision{}, err
	}
	s, id := l.locate(subject)
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(l.epoch) // under the lock, so that a subject's times are in order
	s.age(now, l.per)
	l.ensureSweep()

	latest, earlier := s.read(id)
	outside := max(now-l.per, 0)
	live, _ := slices.BinarySearch(earlier, outside+1)
	earlier = earlier[live:]
	count := len(earlier)
	if latest > outside {
		count++
	}

	switch shut := -latest > outside; {
	case count < l.limit && !shut:
		if latest > outside {
			earlier = append(earlier, latest)
		}
		s.write(id, now, earlier)
		return Decision{Allowed: true, Remaining: l.limit - count - 1}, nil
	case l.debounce:
		s.write(id, -now, nil) // the pause that reopens it outlasts every attempt
		return Decision{RetryAfter: l.per}, nil
	case len(earlier) > 0:
		return Decision{RetryAfter: earlier[0] + l.per - now}, nil
	}
	return Decision{RetryAfter: latest + l.per - now}, nil
}

func (l *local) reset(_ context.Context, subject string) error {
	s, id := l.locate(subject)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range []generation{s.young, s.old} {
		delete(g.latest, id)
		delete(g.earlier, id)
	}
	return nil
}

func (s *shard) read(id subjectID) (latest time.Duration, earlier []time.Duration) {
	if latest, ok := s.young.latest[id]; ok {
		return latest, s.young.earlier[id]
	}
	return s.old.latest[id], s.old.earlier[id]
}

func (s *shard) write(id subjectID, latest time.Duration, earlier []time.Duration) {
	if s.young.latest == nil {
		s.young = generation{map[subjectID]time.Duration{}, map[subjectID][]time.Duration{}}
	}
	s.young.latest[id] = latest
	if len(earlier) > 0 {
		s.young.earlier[id] = earlier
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
