package lock

import (
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// MaxPermits is the largest limit of a [Semaphore], and what the writer of an [RW] takes.
const MaxPermits = 1_000_000_000

// A Semaphore lets holders share each name up to a limit on their total weight. Waiters are served in order, so a heavy
// one is not starved by light ones. A dead holder's permits come back when its lease ends. It is not reentrant.
type Semaphore struct {
	locker *Locker
	limit  int
}

// NewSemaphore returns a Semaphore with limit permits for each name. It does no I/O.
func NewSemaphore(c *onceward.Client, limit int, config Config) (*Semaphore, error) {
	return newSemaphore(c, keys.Semaphore, limit, config)
}

func newSemaphore(c *onceward.Client, kind keys.Kind, limit int, config Config) (*Semaphore, error) {
	if limit < 1 || limit > MaxPermits {
		return nil, errs.Invalid("the semaphore's limit is %d, and must be from 1 to %d", limit, MaxPermits)
	}
	if config.BareNames {
		return nil, errs.Invalid("lock.Config.BareNames is for plain locks only")
	}
	l, err := New(c, config)
	if err != nil {
		return nil, err
	}
	l.kind, l.scripts, l.limit = kind, lua.Semaphore, strconv.Itoa(limit)
	return &Semaphore{l, limit}, nil
}

// Acquire waits for its turn and takes weight permits, as [Locker.Lock] takes a lock. [Held.Unlock] gives them back.
func (s *Semaphore) Acquire(ctx context.Context, name string, weight int) (*Held, error) {
	return s.acquire(ctx, observe.Lock, name, weight)
}

// TryAcquire takes weight permits if they are free and nobody is in line, and otherwise returns [ErrHeld].
func (s *Semaphore) TryAcquire(ctx context.Context, name string, weight int) (*Held, error) {
	return s.acquire(ctx, observe.TryLock, name, weight)
}

func (s *Semaphore) acquire(ctx context.Context, how observe.Operation, name string, weight int) (*Held, error) {
	if weight < 1 || weight > s.limit {
		return nil, errs.Invalid("the weight is %d, and must be from 1 to the limit of %d", weight, s.limit)
	}
	weighted := *s.locker
	weighted.weight = "*" + strconv.Itoa(weight)
	return weighted.acquire(ctx, how, name)
}

// Revoke is [Locker.Revoke] for one holder's permits.
func (s *Semaphore) Revoke(ctx context.Context, name, holder string) error {
	return s.locker.Revoke(ctx, name, holder)
}

// SharedStatus describes a semaphore or a read-write lock at one moment.
type SharedStatus struct {
	Name    string
	Holders []Holder
	Free    int // permits; by the limit of the latest holder, if there is one
	Waiting int
}

// A Holder is one of those that share a name.
type Holder struct {
	ID      string // its [Held.ID]
	Label   string
	Permits int           // a writer has [MaxPermits]
	Lease   time.Duration // left, unless it is renewed
}

// Status reads a semaphore, and changes nothing.
func (s *Semaphore) Status(ctx context.Context, name string) (SharedStatus, error) {
	l := s.locker
	ctx, current, err := l.engine().Begin(ctx, observe.LockStatus)
	if err != nil {
		return SharedStatus{}, err
	}
	defer current.End()
	if err := l.checkName(name); err != nil {
		return SharedStatus{}, err
	}
	status, err := l.read(ctx, l.engine(), name)
	if len(status.Holders) == 0 {
		status.Free = s.limit
	}
	return status, current.Conclude(true, err)
}

// All is [Locker.All] for the names that have a holder.
func (s *Semaphore) All(ctx context.Context) iter.Seq2[SharedStatus, error] {
	return all(ctx, s.locker, s.Status, func(status SharedStatus) bool { return len(status.Holders) > 0 })
}

// An RW lets any number of readers hold a name, or one writer. They are served in order, so neither kind
// starves. It is a [Semaphore] whose writer takes every permit.
type RW struct{ permits *Semaphore }

// NewRW returns an RW. It does no I/O.
func NewRW(c *onceward.Client, config Config) (*RW, error) {
	permits, err := newSemaphore(c, keys.RW, MaxPermits, config)
	if err != nil {
		return nil, err
	}
	return &RW{permits}, nil
}

// RLock waits for its turn and takes name for reading.
func (rw *RW) RLock(ctx context.Context, name string) (*Held, error) {
	return rw.permits.Acquire(ctx, name, 1)
}

// Lock waits for its turn and takes name for writing.
func (rw *RW) Lock(ctx context.Context, name string) (*Held, error) {
	return rw.permits.Acquire(ctx, name, MaxPermits)
}

// TryRLock is [RW.RLock], but returns [ErrHeld] rather than wait.
func (rw *RW) TryRLock(ctx context.Context, name string) (*Held, error) {
	return rw.permits.TryAcquire(ctx, name, 1)
}

// TryLock is [RW.Lock], but returns [ErrHeld] rather than wait.
func (rw *RW) TryLock(ctx context.Context, name string) (*Held, error) {
	return rw.permits.TryAcquire(ctx, name, MaxPermits)
}

// Status reads a read-write lock, and changes nothing.
func (rw *RW) Status(ctx context.Context, name string) (SharedStatus, error) {
	return rw.permits.Status(ctx, name)
}

// All is [Locker.All] for the names that have a holder.
func (rw *RW) All(ctx context.Context) iter.Seq2[SharedStatus, error] { return rw.permits.All(ctx) }

// Revoke is [Locker.Revoke] for one reader or the writer.
func (rw *RW) Revoke(ctx context.Context, name, holder string) error {
	return rw.permits.Revoke(ctx, name, holder)
}
