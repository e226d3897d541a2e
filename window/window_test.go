package window_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/window"
)

func TestMain(m *testing.M) { rig.Main(m) }

func newWindow(t *testing.T, rdb redis.UniversalClient, prefix string, config window.Config) *window.Window {
	t.Helper()
	c, err := onceward.New(rdb, onceward.Config{Prefix: prefix, ReplicaWait: rig.Patience, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	w, err := window.New(c, config)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func hourly(limit int) window.Config {
	return window.Config{Name: "apply", Limit: limit, Per: time.Hour}
}

func allow(t *testing.T, w *window.Window, subject string) window.Decision {
	t.Helper()
	d, err := w.Allow(t.Context(), subject)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestAllowsLimitThenSaysWhenToRetry(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		w := newWindow(t, d.Client(t), d.Prefix, hourly(3))
		for left := 2; left >= 0; left-- {
			if got := allow(t, w, "ann"); !got.Allowed || got.Remaining != left {
				t.Fatalf("got %+v, want allowed with %d left", got, left)
			}
		}
		if got := allow(t, w, "ann"); got.Allowed || got.RetryAfter >= time.Hour || got.RetryAfter < 58*time.Minute {
			t.Fatalf("got %+v, want a refusal for just under an hour", got)
		}
		if !allow(t, w, "Ann").Allowed {
			t.Fatal("another subject was refused")
		}

		if err := w.Reset(t.Context(), "ann"); err != nil {
			t.Fatal(err)
		}
		if got := allow(t, w, "ann"); !got.Allowed || got.Remaining != 2 {
			t.Fatalf("after Reset got %+v", got)
		}
	})
}

func TestAllowsAgainOnceRetryAfterHasPassed(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		for _, debounce := range []bool{false, true} {
			w := newWindow(t, d.Client(t), d.Prefix, window.Config{Name: "short", Limit: 2, Per: 150 * time.Millisecond, Debounce: debounce})
			var refusal window.Decision
			rig.Eventually(t, "a refusal", func() bool { refusal = allow(t, w, "ann"); return !refusal.Allowed })
			time.Sleep(refusal.RetryAfter + time.Millisecond)
			if got := allow(t, w, "ann"); !got.Allowed {
				t.Fatalf("debounce %v: got %+v after waiting %v", debounce, got, refusal.RetryAfter)
			}
		}
	})
}

func TestRacingInstancesShareOneLimit(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		var allowed atomic.Int32
		var wg sync.WaitGroup
		for range 4 {
			w := newWindow(t, d.Client(t), d.Prefix, hourly(10))
			for range 25 {
				wg.Go(func() {
					if got, err := w.Allow(t.Context(), "ann"); err != nil {
						t.Error(err)
					} else if got.Allowed {
						allowed.Add(1)
					}
				})
			}
		}
		wg.Wait()
		if allowed.Load() != 10 {
			t.Fatalf("%d of 100 were allowed, want 10", allowed.Load())
		}
	})
}

func TestLostReplyCountsOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		w := newWindow(t, relay.Client(t), d.Prefix, hourly(2))
		for left := 1; left >= 0; left-- {
			trap := relay.DropReply(rig.Containing(d.Prefix))
			if got := allow(t, w, "ann"); !got.Allowed || got.Remaining != left {
				t.Fatalf("got %+v, want allowed with %d left", got, left)
			}
			trap.Wait(t)
		}
	})
}

func TestAbandonedAttemptIsNotCounted(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		w := newWindow(t, relay.Client(t), d.Prefix, hourly(2))
		for subject, hold := range map[string]func(rig.Match) *rig.Trap{"landed": relay.HoldReply, "lands late": relay.HoldRequest} {
			allow(t, w, subject)
			trap := hold(rig.Containing(d.Prefix))
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-trap.Sprung(); cancel() }()
			if _, err := w.Allow(ctx, subject); !errors.Is(err, onceward.ErrUnavailable) {
				t.Fatalf("%s: got %v, want ErrUnavailable", subject, err)
			}

			if !allow(t, w, subject).Allowed {
				t.Fatalf("%s: the retry was refused", subject)
			}
			if err := w.Reset(t.Context(), subject); err != nil {
				t.Fatal(err)
			}
			trap.Release(t)
			if got := allow(t, w, subject); got.Remaining != 1 {
				t.Fatalf("%s: got %+v, so the abandoned attempt was counted", subject, got)
			}
		}
	})
}

func TestCopyThatLandsAfterTheWindowIsNotCounted(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	const per = 200 * time.Millisecond
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		impatient := relay.Client(t, func(o *redis.UniversalOptions) { o.ReadTimeout = 3 * time.Second })
		w := newWindow(t, impatient, d.Prefix, window.Config{Name: "short", Limit: 1, Per: per})
		allow(t, w, "ann")
		time.Sleep(2 * per)

		trap := relay.HoldRequest(rig.Containing(d.Prefix))
		for range 2 { // by a resend, and then with an expiry of its own
			if !allow(t, w, "ann").Allowed {
				t.Fatal("refused after a pause")
			}
			time.Sleep(2 * per)
		}
		trap.Release(t)
		if !allow(t, w, "ann").Allowed {
			t.Fatal("the first send was counted as well as its resend")
		}
	})
}

func TestCopyThatLandsAfterAResetIsNotCounted(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		impatient := relay.Client(t, func(o *redis.UniversalOptions) { o.ReadTimeout = 3 * time.Second })
		w := newWindow(t, impatient, d.Prefix, hourly(1))
		reset := func() {
			if err := w.Reset(t.Context(), "ann"); err != nil {
				t.Fatal(err)
			}
		}
		allow(t, w, "ann")
		reset()

		trap := relay.HoldRequest(rig.Containing(d.Prefix))
		for range 2 { // by a resend, and then behind the mark that it leaves
			allow(t, w, "ann")
		}
		reset()
		trap.Release(t)
		if !allow(t, w, "ann").Allowed {
			t.Fatal("the first send was counted after the window had been emptied")
		}
	})
}

func TestResentResetKeepsLaterAttempts(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		w, other := newWindow(t, relay.Client(t), d.Prefix, hourly(1)), newWindow(t, d.Client(t), d.Prefix, hourly(1))

		trap := relay.HoldReply(rig.Containing(d.Prefix))
		done := make(chan error)
		go func() { done <- w.Reset(t.Context(), "ann") }()
		trap.Wait(t)
		allow(t, other, "ann")
		relay.Cut()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		if allow(t, other, "ann").Allowed {
			t.Fatal("the resent Reset wiped an attempt that came after it")
		}
	})
}

func TestAbandonedResetCannotLandLater(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		w := newWindow(t, relay.Client(t), d.Prefix, hourly(1))
		if err := w.Reset(t.Context(), "ann"); err != nil {
			t.Fatal(err)
		}

		trap := relay.HoldRequest(rig.Containing(d.Prefix))
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-trap.Sprung(); cancel() }()
		if err := w.Reset(ctx, "ann"); err == nil || !allow(t, w, "ann").Allowed {
			t.Fatalf("Reset returned %v, or the attempt after it was refused", err)
		}
		trap.Release(t)
		if allow(t, w, "ann").Allowed {
			t.Fatal("the abandoned Reset wiped an attempt that came after it")
		}
	})
}

func TestRedisSeesOnlyAKeyedHash(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	for _, secret := range []string{"", "one", "two"} {
		config := hourly(1)
		config.Secret = []byte(secret)
		if !allow(t, newWindow(t, d.Client(t), d.Prefix, config), "19850412-1234").Allowed {
			t.Fatalf("secret %q shares a key with another", secret)
		}
	}
	if keys := d.Keys(t); len(keys) != 3 || strings.Contains(strings.Join(keys, ""), "19850412") {
		t.Fatalf("keys are %q", keys)
	}
}

func TestForeignValueIsAnError(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		w := newWindow(t, d.Client(t), d.Prefix, hourly(5))
		allow(t, w, "ann")
		d.Admin(t).Set(t.Context(), d.Keys(t)[0], "something else", time.Hour)
		if got, err := w.Allow(t.Context(), "ann"); got.Allowed || !errors.Is(err, onceward.ErrForeignValue) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestBadInputNamesItsCause(t *testing.T) {
	c, _ := onceward.New(rig.Shared(t, rig.Miniredis).Client(t), onceward.Config{})
	defer c.Close()
	check := func(err error, cause string) {
		t.Helper()
		if !errors.Is(err, onceward.ErrInvalidArgument) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an invalid argument that names %q", err, cause)
		}
	}

	for cause, config := range map[string]window.Config{
		"Name":            {Limit: 1, Per: time.Second},
		"Limit is 0":      {Name: "n", Per: time.Second},
		"Limit is 100001": {Name: "n", Limit: 100_001, Per: time.Second},
		"Per is 0s":       {Name: "n", Limit: 1},
		"Per is 1µs":      {Name: "n", Limit: 1, Per: time.Microsecond},
	} {
		_, err := window.New(c, config)
		check(err, cause)
	}
	_, err := window.New(nil, hourly(1))
	check(err, "Client is nil")
	_, err = window.NewLocal(window.Config{Limit: 1, Per: -time.Second})
	check(err, "Per")

	w, _ := window.New(c, hourly(1))
	_, err = w.Allow(t.Context(), "")
	check(err, "subject is empty")
	check(w.Reset(t.Context(), strings.Repeat("x", 1025)), "1025 bytes")

	_ = c.Close()
	if _, err := w.Allow(t.Context(), "ann"); !errors.Is(err, onceward.ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}

func TestShorterWindowOfTheSameNameDropsNothingOfTheLongers(t *testing.T) {
	env := oncetest.New(t)
	short, shortErr := window.New(env.Client, window.Config{Name: "apply", Limit: 10, Per: time.Second})
	long, longErr := window.New(env.Client, window.Config{Name: "apply", Limit: 2, Per: time.Minute})
	if err := errors.Join(shortErr, longErr); err != nil {
		t.Fatal(err)
	}
	allowed := 0
	for range 29 {
		if allow(t, long, "ann").Allowed {
			allowed++
		}
		env.Advance(2 * time.Second)
		if d := allow(t, short, "ann"); d.Remaining != 9 {
			t.Fatalf("the shorter window counted what is outside it: %+v", d)
		}
	}
	if allowed == 0 || allowed > 2 {
		t.Errorf("the longer window allowed %d in a minute", allowed)
	}
}
