// Package lock gives one instance at a time the right to touch something.
//
// A lock is stored as redsync stores it, and redsync runs a quorum. This package adds a fence,
// renewal, a context that ends before the lock can be lost, and a fair queue with instant wake-up.
// [Semaphore], [RW] and [Locker.Lead] are built on the same.
//
// A process can be paused past its lease at any moment, so where a late write
// would do harm, the store that is written to must check the [Held.Fence].
package lock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/lua"
)

var (
	// ErrHeld means that somebody holds the lock, or is in line for it. When
	// Redis cannot say, the error is [onceward.ErrUnavailable] instead. A wait that its
	// context ends matches both this and the context's error.
	ErrHeld = errors.New("onceward: the lock is held")

	// ErrAlreadyHeld means that the call was made with the context of a holder of the same
	// lock, and so would wait for itself. Locks are not reentrant.
	ErrAlreadyHeld = errors.New("onceward: the caller already holds this lock")

	// ErrNotHeld means that the holder given to Revoke does not have the lock, or that the ticket
	// given to Resume has been used, revoked or kept too long.
	ErrNotHeld = errors.New("onceward: the lock is not held by that holder or ticket")

	// ErrLost means that the lock may have passed to somebody else before it was released.
	ErrLost = errors.New("onceward: the lock was lost")

	// ErrHeldTooLong is the [ErrLost] of a lock that outlasted Config.LongestHold.
	ErrHeldTooLong = fmt.Errorf("%w: the longest hold is over", ErrLost)
)

// Config sets up a [Locker]. The zero Config is the safe one.
type Config struct {
	// Lease is how long a dead holder keeps a lock. A live one renews it. The
	// default is the Client's lease, 10 s unless that was changed.
	Lease time.Duration

	// LongestHold, if set, is when the holder's context ends and the lock is released.
	LongestHold time.Duration

	// ShortestHold keeps a lock taken until this long after it was granted, even if it is released sooner.
	// It is for schedulers whose clocks differ, where a late instance would run a quick job again.
	ShortestHold time.Duration

	// BareNames makes a lock's name its Redis key, with no prefix, as in redsync.
	// The two then exclude each other.
	BareNames bool

	// Label, such as a host name, is added to this Locker's values in Redis, so
	// that [Status.Label] tells an operator who has a lock.
	Label string
}

// A Locker hands out locks by name. They are not reentrant.
type Locker struct {
	config      Config
	lease       string           // in ms, for the scripts
	servers     []*engine.Engine // the first also observes, logs and shuts down
	localQueues *localQueues

	// A [Semaphore] or an [RW] is a Locker with other values here.
	kind    keys.Kind // empty for bare names
	scripts *lua.LockScripts
	limit   string
	weight  string // as it ends a holder's value
}

// New returns a Locker on c. It does no I/O.
func New(c *onceward.Client, config Config) (*Locker, error) {
	return NewQuorum([]*onceward.Client{c}, config)
}

// NewQuorum returns a Locker that holds a lock when a majority of independent
// servers grant it, with one Client for each. A server that restarts must have
// kept every write, or stay away for one lease.
//
// There is no order among the waiters of different Lockers: they poll. A quorum has no
// [Held.HandOver] and no [Locker.Revoke].
func NewQuorum(clients []*onceward.Client, config Config) (*Locker, error) {
	if len(clients) == 0 {
		return nil, errs.Invalid("NewQuorum was given no Client")
	}
	l := &Locker{localQueues: new(localQueues), kind: keys.Lock, scripts: lua.Mutex, limit: "1"}
	if config.BareNames {
		l.kind = ""
	}
	for _, c := range clients {
		e := engine.Of(c)
		if e == nil {
			return nil, engine.ErrNoClient
		}
		if slices.Contains(l.servers, e) {
			return nil, errs.Invalid("NewQuorum was given one Client twice")
		}
		l.servers = append(l.servers, e)
	}

	if err := cmp.Or(
		check.Default("lock.Config.Lease", &config.Lease, clients[0].Config().Lease),
		check.Duration("lock.Config.LongestHold", cmp.Or(config.LongestHold, time.Hour)),
		check.Duration("lock.Config.ShortestHold", cmp.Or(config.ShortestHold, time.Hour)),
		check.Length("lock.Config.Label", config.Label),
	); err != nil {
		return nil, err
	}
	l.config, l.lease = config, lua.Millis(config.Lease)
	return l, nil
}

func (l *Locker) engine() *engine.Engine { return l.servers[0] }
func (l *Locker) isQuorum() bool         { return len(l.servers) > 1 }
func (l *Locker) majority() int          { return len(l.servers)/2 + 1 }

func (l *Locker) keys(server *engine.Engine, name string) keys.LockKeys {
	return server.Keys.ForLock(l.kind, name)
}

func (l *Locker) checkName(name string) error {
	for _, server := range l.servers {
		if l.config.BareNames && strings.HasPrefix(name, string(server.Keys)) {
			return errs.Invalid("a bare lock name may not start with the Client's Prefix, where Onceward's own keys are")
		}
	}
	return check.Name("the lock's name", name)
}
