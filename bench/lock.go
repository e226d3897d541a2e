package main

import (
	"context"
	"math"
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
				s.redsync().uncontended().against(atLeast(0.7, 3, 4)),
				s.redislock().uncontended().against(atLeast(0.7, 3, 4)),
				s.rueidislock().uncontended().against(atLeast(0.8, 2, 2)),
			}
		}},
		{name: "Lock and unlock, 1 ms away", sides: func(l *lab) []side {
			s := l.distantRedis()
			return []side{s.locks().uncontended(), s.redsync().uncontended(), s.rueidislock().uncontended()}
		}},
	}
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
