// Package lock gives one instance at a time the right to touch something.
//
// redsync does the locking. This package adds a fence, renewal, a context that
// ends before the lock can be lost, and a fair queue with instant wake-up.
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
	// Redis cannot say, the error is [onceward.ErrUnavailable] instead.
	ErrHeld = errors.New("onceward: the lock is held")

	// ErrAlreadyHeld means that the call was made with the context of a holder of the same
	// lock, and so would wait for itself. Locks are not reentrant.
	ErrAlreadyHeld = errors.New("onceward: the caller already holds this lock")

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

	// BareNames makes a lock's name its Redis key, with no prefix, as in redsync.
	// The two then exclude each other.
	BareNames bool

	// Label, such as a host name, is added to this Locker's values in Redis, so
	// that [Status.Holder] tells an operator who has a lock.
	Label string
}

// A Locker hands out locks by name. They are not reentrant.
type Locker struct {
	config      Config
	lease       string           // in ms, for the scripts
	servers     []*engine.Engine // the first also observes, logs and shuts down
	localQueues localQueues
}

// New returns a Locker on c. It does no I/O.
func New(c *onceward.Client, config Config) (*Locker, error) {
	return NewQuorum([]*onceward.Client{c}, config)
}

// NewQuorum returns a Locker that holds a lock when a majority of independent
// servers grant it, with one Client for each. A server that restarts must have
// kept every write, or stay away for one lease.
//
// There is no order among the waiters of different Lockers: they poll.
func NewQuorum(clients []*onceward.Client, config Config) (*Locker, error) {
	if len(clients) == 0 {
		return nil, errs.Invalid("NewQuorum was given no Client")
	}
	l := &Locker{}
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
	return server.Keys.ForLock(name, l.config.BareNames)
}

func (l *Locker) checkName(name string) error {
	for _, server := range l.servers {
		if l.config.BareNames && strings.HasPrefix(name, string(server.Keys)) {
			return errs.Invalid("a bare lock name may not start with the Client's Prefix, where Onceward's own keys are")
		}
	}
	return check.Name("the lock's name", name)
}
