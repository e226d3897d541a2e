package failover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

func TestMain(m *testing.M) { rig.Main(m) }

// An instance is one copy of a service, with every tool.
type instance struct {
	*onceward.Client
	tokens *token.Store
	window *window.Window
	locks  *lock.Locker
}

func newInstance(t *testing.T, d *rig.Deployment, rdb redis.UniversalClient, settings ...func(*onceward.Config)) *instance {
	t.Helper()
	const lease = rig.Patience // no lease ends because the machine is slow
	config := onceward.Config{Prefix: d.Prefix, Lease: lease, ReplicaWait: rig.Patience, Logger: slog.New(slog.DiscardHandler)}
	for _, set := range settings {
		set(&config)
	}
	c, err := onceward.New(rdb, config)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, c.Close()) })
	fixture.PlainIfAsked(c)
	in := &instance{Client: c}
	in.tokens, err = token.New(c, token.Config{MaxPerSubject: 1 << 30})
	must.OK(t, err)
	in.window, err = window.New(c, window.Config{Name: "apply", Limit: 1, Per: time.Hour})
	must.OK(t, err)
	in.locks, err = lock.New(c, lock.Config{Lease: lease})
	must.OK(t, err)
	return in
}

// A use is one tool, asked twice about a subject. It fails unless the second
// answer follows from the first. Each subject's keys stay in the same slots.
type use func(in *instance, ctx context.Context, subject string) error

var uses = map[string]use{
	"guard":  (*instance).useGuard,
	"Do":     doWith(""),
	"large":  doWith(strings.Repeat("x", 130<<10)),
	"token":  (*instance).useToken,
	"window": (*instance).useWindow,
	"lock":   (*instance).useLock,
}

func newKey(subject string) onceward.Key {
	return onceward.Key{Scope: "{" + subject + "}", ID: onceward.NewID()}
}

func (in *instance) useGuard(ctx context.Context, subject string) error {
	key := newKey(subject)
	for _, want := range []bool{true, false} {
		if first, err := in.First(ctx, key, time.Hour); err != nil || first != want {
			return fmt.Errorf("First = %v, %w; want %v", first, err, want)
		}
	}
	return nil
}

// doWith uses Do, with a result that ends in padding.
func doWith(padding string) use {
	return func(in *instance, ctx context.Context, subject string) error {
		key, runs := newKey(subject), 0
		for range 2 {
			result, err := onceward.Do(ctx, in.Client, key, func(context.Context) (string, error) {
				runs++
				return fmt.Sprint("run ", runs, padding), nil
			})
			if err != nil || result != "run 1"+padding {
				return fmt.Errorf("Do = %.10q, %w; want the first run's result", result, err)
			}
		}
		return nil
	}
}

func (in *instance) useToken(ctx context.Context, subject string) error {
	owner := token.Owner{Subject: subject}
	issued, err := in.tokens.Issue(ctx, owner)
	if err != nil {
		return fmt.Errorf("Issue: %w", err)
	}
	for _, want := range []error{nil, token.ErrUsed} {
		if err := in.tokens.Consume(ctx, owner, issued); !errors.Is(err, want) {
			return fmt.Errorf("Consume = %w; want %w", err, want)
		}
	}
	return nil
}

func (in *instance) useWindow(ctx context.Context, subject string) error {
	if err := in.window.Reset(ctx, subject); err != nil {
		return fmt.Errorf("Reset: %w", err)
	}
	for _, want := range []bool{true, false} {
		if decision, err := in.window.Allow(ctx, subject); err != nil || decision.Allowed != want {
			return fmt.Errorf("Allow = %+v, %w; want %v", decision, err, want)
		}
	}
	return nil
}

func (in *instance) useLock(ctx context.Context, subject string) error {
	return in.locks.With(ctx, subject, func(context.Context, int64) error {
		if _, err := in.locks.TryLock(ctx, subject); !errors.Is(err, lock.ErrHeld) {
			return fmt.Errorf("TryLock = %w; want ErrHeld", err)
		}
		return nil
	})
}

func (in *instance) useEveryTool(t *testing.T, subject string) {
	t.Helper()
	for tool, use := range uses {
		if err := use(in, t.Context(), subject); err != nil {
			t.Errorf("%s: %v", tool, err)
		}
	}
}
