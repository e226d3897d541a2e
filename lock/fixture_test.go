package lock_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

func TestMain(m *testing.M) { rig.Main(m) }

func quiet(prefix string) onceward.Config {
	return onceward.Config{Prefix: prefix, ReplicaWait: rig.Patience, Logger: slog.New(slog.DiscardHandler)}
}

func newClient(t *testing.T, rdb redis.UniversalClient, prefix string) *onceward.Client {
	t.Helper()
	c, err := onceward.New(rdb, quiet(prefix))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func lockerOn(t *testing.T, c *onceward.Client, config lock.Config) *lock.Locker {
	t.Helper()
	l, err := lock.New(c, config)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// newLocker returns the Locker of a new instance.
func newLocker(t *testing.T, d *rig.Deployment, config lock.Config) *lock.Locker {
	t.Helper()
	return lockerOn(t, newClient(t, d.Client(t), d.Prefix), config)
}

// relayedLocker returns the Locker of a new instance whose network can be broken.
// Its scripts are loaded on the server that holds name.
func relayedLocker(t *testing.T, d *rig.Deployment, config lock.Config, name string) (*lock.Locker, *rig.Relay) {
	t.Helper()
	relay := d.Relay(t)
	c, patient := newClient(t, relay.Client(t), d.Prefix), config
	patient.Lease = longLease.Lease
	unlock(t, mustLock(t, lockerOn(t, c, patient), name))
	return lockerOn(t, c, config), relay
}

func mustLock(t *testing.T, l *lock.Locker, names ...string) *lock.Held {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	held, err := l.LockAll(ctx, names...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = held.Unlock(context.Background()) })
	return held
}

func unlock(t *testing.T, held *lock.Held) {
	t.Helper()
	if err := held.Unlock(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func status(t *testing.T, l *lock.Locker, name string) lock.Status {
	t.Helper()
	s, err := l.Status(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func awaitWaiters(t *testing.T, l *lock.Locker, name string, n int) {
	t.Helper()
	rig.Eventually(t, "the waiters to be in line", func() bool { return status(t, l, name).Waiting == n })
}

// A turn is the end of a Lock call that was made in the background.
type turn struct {
	held *lock.Held
	err  error
}

func lockLater(ctx context.Context, l *lock.Locker, names ...string) <-chan turn {
	done := make(chan turn, 1)
	go func() {
		held, err := l.LockAll(ctx, names...)
		done <- turn{held, err}
	}()
	return done
}

// finish waits for a background Lock to succeed, and unlocks.
func finish(t *testing.T, waiting <-chan turn) {
	t.Helper()
	rig.Eventually(t, "the waiter's turn", func() bool { return len(waiting) > 0 })
	got := <-waiting
	if got.err != nil {
		t.Fatal(got.err)
	}
	unlock(t, got.held)
}

func awaitEnd(t *testing.T, ctx context.Context) error {
	t.Helper()
	rig.Eventually(t, "the lock's context to end", func() bool { return ctx.Err() != nil })
	return context.Cause(ctx)
}
