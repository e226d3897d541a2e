package lock

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/lease"
)

// A grant that arrives after its lease is over is void. That can be bad luck, but
// not this many times in a row.
const maxLateGrants = 3

var errLateGrant = fmt.Errorf("%w: it takes longer to answer than the lock's lease lasts", onceward.ErrUnavailable)

// An attempt is one TryLock of redsync's on one name, and the hold that may follow.
// Each has a fresh value, so a late release of one cannot free another's lock.
type attempt struct {
	locker *Locker
	value  string
	pools  []pool

	mu    sync.Mutex // a redsync.Mutex is not safe for concurrent use
	mutex *redsync.Mutex

	acquiring     round
	waiter, place string // in the queue, if this try is a waiter's

	fence    atomic.Int64 // the largest that a server has offered
	raisedTo atomic.Int64 // the fence of the hold, once it is chosen among several
}

// try asks for a name once. It returns ErrHeld, with the attempt that was refused,
// if somebody has the lock or is ahead.
func (l *Locker) try(ctx context.Context, name, waiter, place string) (t *attempt, err error) {
	for range maxLateGrants {
		t = l.newAttempt(name)
		t.waiter, t.place = waiter, place
		if err = t.acquire(ctx); !errors.Is(err, errLateGrant) {
			break
		}
	}
	return t, err
}

func (l *Locker) newAttempt(name string) *attempt {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	t := &attempt{locker: l, value: base64.StdEncoding.EncodeToString(random[:]), pools: make([]pool, len(l.servers))}
	if l.config.Label != "" {
		t.value += " " + l.config.Label
	}

	all := make([]redsyncredis.Pool, len(l.servers))
	for i, server := range l.servers {
		p := &t.pools[i]
		p.attempt, p.server, p.keys, p.asked = t, server, l.keys(server, name), awaited
		if l.isQuorum() {
			p.asked = make(chan struct{})
		}
		all[i] = p
	}
	t.mutex = redsync.New(all...).NewMutex(name,
		redsync.WithExpiry(l.config.Lease),
		redsync.WithFailFast(true),
		redsync.WithGenValueFunc(func() (string, error) { return t.value, nil }))
	return t
}

func (t *attempt) acquire(ctx context.Context) error {
	// The pools take their context from here. The one that redsync would give them
	// ends after a twentieth of the lease, however short that is.
	t.acquiring.begin(ctx, t.locker)
	err := t.mutex.TryLockContext(context.Background())
	if err == nil {
		return nil
	}

	t.undo()
	switch {
	case !t.acquiring.heardMajority():
		return t.failure(err)
	case t.acquiring.refusals.Load() == 0:
		return errLateGrant
	}
	return ErrHeld
}

// undo releases in the background whatever the attempt has won.
func (t *attempt) undo() {
	for i := range t.pools {
		t.pools[i].undo()
	}
}

func (t *attempt) safeUntil() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mutex.Until()
}

// extend renews the lease, and returns lease.ErrGone if the lock is not ours.
func (t *attempt) extend(ctx context.Context, raiseTo int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &round{raiseTo: raiseTo, patient: true, majority: make(chan struct{})}
	t.raisedTo.Store(max(raiseTo, t.raisedTo.Load()))
	r.begin(ctx, t.locker)
	ok, err := t.mutex.ExtendContext(r)
	if ok {
		return nil
	}
	if r.refusedForGood() || errors.Is(err, onceward.ErrClosed) {
		return lease.ErrGone
	}
	return t.failure(err)
}

// release returns ErrLost if the lock was not ours.
func (t *attempt) release(ctx context.Context) error {
	r := &round{}
	r.begin(ctx, t.locker)
	ok, err := t.unlock(r)
	switch {
	case !ok && r.refusedForGood():
		return ErrLost
	case !ok && !r.heardMajority():
		return t.failure(err)
	}
	return nil
}

func (t *attempt) unlock(r *round) (bool, error) {
	if !t.locker.isQuorum() {
		return t.pools[0].release(r) // redsync would only add a goroutine
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mutex.UnlockContext(r)
}

// failure is the error for a round that got too few answers in time.
func (t *attempt) failure(err error) error {
	if one, ok := errors.AsType[*redsync.RedisError](err); ok && !t.locker.isQuorum() {
		return one.Err
	}
	if t.locker.isQuorum() || errors.Is(err, redsync.ErrExtendFailed) {
		return fmt.Errorf("%w: no majority of servers confirmed in time: %w", onceward.ErrUnavailable, err)
	}
	return err
}
