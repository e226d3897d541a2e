// Package oncecron has gocron's Locker and Elector, so that a job that is scheduled on every instance runs on one.
package oncecron

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/lock"
)

// ErrNotLeader is what an [Elector] tells gocron while another instance leads, or none.
var ErrNotLeader = errors.New("oncecron: this instance is not the leader")

// NewLocker returns a Locker for gocron.WithDistributedLocker. A job's lock is named "cron:" and the job's name.
//
// config.ShortestHold must be longer than the instances' clocks differ, and shorter than any
// job's interval less that. Its default here is 5 seconds.
func NewLocker(c *onceward.Client, config lock.Config) (gocron.Locker, error) {
	config.ShortestHold = cmp.Or(config.ShortestHold, 5*time.Second)
	locks, err := lock.New(c, config)
	if err != nil {
		return nil, err
	}
	return locker{locks}, nil
}

type locker struct{ locks *lock.Locker }

func (l locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	held, err := l.locks.TryLock(ctx, "cron:"+job)
	if err != nil {
		return nil, err
	}
	return held, nil
}

// An Elector is for gocron.WithDistributedElector. It leads only while [Elector.Campaign] runs.
type Elector struct {
	locks *lock.Locker
	name  string
	term  atomic.Pointer[context.Context]
}

// NewElector returns an Elector that competes for the lock of that name.
func NewElector(locks *lock.Locker, name string) *Elector { return &Elector{locks: locks, name: name} }

// Campaign is [lock.Locker.Lead]: it returns when ctx ends or the Client shuts down.
func (e *Elector) Campaign(ctx context.Context) error {
	return e.locks.Lead(ctx, e.name, func(term context.Context, _ int64) error {
		e.term.Store(&term)
		<-term.Done()
		return nil
	})
}

// IsLeader implements gocron.Elector. It does no I/O.
func (e *Elector) IsLeader(context.Context) error {
	if term := e.term.Load(); term == nil || (*term).Err() != nil {
		return ErrNotLeader
	}
	return nil
}
