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

// An attempt is one try for one name, and the hold that may follow.
// Each has a fresh value, so a late release of one cannot free another's lock.
type attempt struct {
	locker      *Locker
	name, value string
	ticket      string // the value that it is to replace, if it resumes a hold
	grantedAt   time.Time
	pools       []pool
	only        [1]pool

	mu    sync.Mutex                // a redsync.Mutex is not safe for concurrent use
	mutex *redsync.Mutex            // nil on one server, where there are no votes to count
	until atomic.Pointer[time.Time] // when the lease can no longer be relied on there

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
	t := &attempt{locker: l, name: name, value: base64.StdEncoding.EncodeToString(random[:]) + l.weight}
	if l.config.Label != "" {
		t.value += " " + l.config.Label
	}
	if t.pools = t.only[:]; !l.isQuorum() {
		t.only[0] = pool{attempt: t, server: l.engine(), keys: l.keys(l.engine(), name), asked: awaited}
		return t
	}

	t.pools = make([]pool, len(l.servers))
	all := make([]redsyncredis.Pool, len(l.servers))
	for i, server := range l.servers {
		t.pools[i] = pool{attempt: t, server: server, keys: l.keys(server, name), asked: make(chan struct{})}
		all[i] = &t.pools[i]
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
	won, err := t.tryLock()
	if t.grantedAt = time.Now(); won && t.grantedAt.Before(t.safeUntil()) {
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

func (t *attempt) tryLock() (bool, error) {
	if t.mutex == nil {
		return t.pools[0].acquire()
	}
	err := t.mutex.TryLockContext(context.Background())
	return err == nil, err
}

// undo releases in the background whatever the attempt has won.
func (t *attempt) undo() {
	for i := range t.pools {
		t.pools[i].undo()
	}
}

func (t *attempt) safeUntil() time.Time {
	if t.mutex == nil {
		return *t.until.Load()
	}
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
	extend := t.mutex.ExtendContext
	if t.mutex == nil {
		extend = func(context.Context) (bool, error) { return t.pools[0].extend(r) }
	}
	ok, err := extend(r)
	if ok {
		return nil
	}
	if r.refusedForGood() || errors.Is(err, onceward.ErrClosed) {
		return lease.ErrGone
	}
	return t.failure(err)
}

// release returns ErrLost if the lock was not ours.
func (t *attempt) release(ctx context.Context, shortest time.Duration) error {
	r := &round{}
	if shortest > 0 {
		r.keep = shortest - time.Since(t.grantedAt)
	}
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
	if t.mutex == nil {
		return t.pools[0].release(r)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mutex.UnlockContext(r)
}

// failure is the error for a round that got too few answers in time.
func (t *attempt) failure(err error) error {
	if t.locker.isQuorum() {
		return fmt.Errorf("%w: no majority of servers confirmed in time: %w", onceward.ErrUnavailable, err)
	}
	return err
}
