package main

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/rueidis/rueidislock"

	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

func lockRows() []row {
	return []row{
		{name: "Lock and unlock", callers: allCallers, sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			return []side{
				s.locks().uncontended(),
				s.redsync().uncontended().against(atLeast(0.9, 3, 4)),
				s.redislock().uncontended().against(atLeast(0.7, 3, 4)),
				s.rueidislock().uncontended().against(atLeast(1, 2, 2)),
			}
		}},
		{name: "Semaphore", callers: []int{1, 64}, sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			permits := must(lock.NewSemaphore(s.onceward(), 5, lock.Config{}))
			return s.besidePlainLock(func(ctx context.Context, j job) (*lock.Held, error) { return permits.Acquire(ctx, j.id, 2) })
		}},
		{name: "Read lock", callers: []int{1, 64}, sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			rw := must(lock.NewRW(s.onceward(), lock.Config{}))
			return s.besidePlainLock(func(ctx context.Context, _ job) (*lock.Held, error) { return rw.RLock(ctx, "catalogue") })
		}},
		{name: "Read lock beside 10,000 holders", sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			l.resets = nil
			return []side{ours(s.readAmong(10_000)), {name: "beside 100", call: s.readAmong(100), target: targets{64: 0.01}}}
		}},
		{name: "Lock and unlock, 1 ms away", sides: func(l *lab) []side {
			s := l.distantRedis()
			return []side{s.locks().uncontended(), s.redsync().uncontended(), s.rueidislock().uncontended()}
		}},
	}
}

func holdBriefly(take func(context.Context, job) (*lock.Held, error)) call {
	return func(ctx context.Context, j job) error {
		held, err := take(ctx, j)
		if err != nil {
			return err
		}
		return held.Unlock(ctx)
	}
}

func (s *site) besidePlainLock(take func(context.Context, job) (*lock.Held, error)) []side {
	plain := s.locks().uncontended().against(atLeast(0.5, 0.5, 0))
	plain.name = "Onceward's plain lock"
	return []side{ours(holdBriefly(take)), plain}
}

func (s *site) readAmong(holders int) call {
	rw, name := must(lock.NewRW(s.onceward(), lock.Config{})), strconv.Itoa(holders)
	for range holders {
		must(rw.RLock(s.lab.Context(), name)) // until the Client is closed
	}
	return holdBriefly(func(ctx context.Context, _ job) (*lock.Held, error) { return rw.RLock(ctx, name) })
}

// A locker is one client of a lock library.
type locker struct {
	name string
	with func(ctx context.Context, name string, work func()) error // waits for the lock, works, and unlocks
}

func (k locker) uncontended() side {
	return side{name: k.name, call: func(ctx context.Context, j job) error { return k.with(ctx, j.id, func() {}) }}
}

func (s *site) locks() locker {
	locks := must(lock.New(s.onceward(), lock.Config{}))
	return locker{"Onceward", func(ctx context.Context, name string, work func()) error {
		held, err := locks.Lock(ctx, name)
		if err != nil {
			return err
		}
		work()
		return held.Unlock(ctx)
	}}
}

// redsync has its defaults, except that it does not give up after 32 tries.
func (s *site) redsync() locker {
	mutexes := redsync.New(goredis.NewPool(s.goRedis()))
	patient := redsync.WithTries(math.MaxInt)
	return locker{"redsync", func(ctx context.Context, name string, work func()) error {
		mutex := mutexes.NewMutex(name, patient)
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		work()
		return expect(mutex.UnlockContext(ctx))
	}}
}

// redislock polls every 10 ms, ten times as often as its examples do.
func (s *site) redislock() locker {
	client := redislock.New(s.goRedis())
	options := &redislock.Options{RetryStrategy: redislock.LinearBackoff(10 * time.Millisecond)}
	return locker{"bsm/redislock", func(ctx context.Context, name string, work func()) error {
		held, err := client.Obtain(ctx, name, time.Minute, options)
		if err != nil {
			return err
		}
		work()
		return held.Release(ctx)
	}}
}

// rueidislock has the two settings that its README advises for one server of 7.0.5 or later.
// TryNextAfter is raised, because a try that outlasts its default of 20 ms waits
// for news of a release that never comes.
func (s *site) rueidislock() locker {
	client := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: s.rueidisOption(), KeyMajority: 1, NoLoopTracking: true, TryNextAfter: patience,
	}))
	s.lab.Cleanup(client.Close)
	return locker{"rueidislock (one key)", func(ctx context.Context, name string, work func()) error {
		_, unlock, err := client.WithContext(ctx, name)
		if err != nil {
			return err
		}
		work()
		unlock() // returns once Redis has answered
		return nil
	}}
}
