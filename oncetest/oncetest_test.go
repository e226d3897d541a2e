package oncetest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = onceward.Key{ID: "order-7"}

type counter struct{ atomic.Int64 }

func (c *counter) run(context.Context) (int64, error) { return c.Add(1), nil }
func (c *counter) count() int                         { return int(c.Load()) }

// complaints is a test whose failures are collected.
type complaints struct {
	*testing.T
	texts []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.texts = append(c.texts, fmt.Sprintf(format, args...))
}
func (c *complaints) Fatalf(format string, args ...any) { c.Errorf(format, args...) }

func (c *complaints) want(text string) {
	c.Helper()
	if len(c.texts) != 1 || !strings.Contains(c.texts[0], text) {
		c.T.Errorf("the complaints were %q, want one with %q", c.texts, text)
	}
	c.texts = nil
}

func TestOnlyAdvanceExpiresThings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env, ctx := oncetest.NewWith(t, onceward.Config{Retention: time.Hour}), t.Context()
		tokens := must.Get(token.New(env.Client, token.Config{TTL: time.Hour}))
		limit := must.Get(window.New(env.Client, window.Config{Name: "w", Limit: 1, Per: time.Hour}))
		owner := token.Owner{Subject: "ann"}
		early, late := must.Get(tokens.Issue(ctx, owner)), must.Get(tokens.Issue(ctx, owner))
		var runs counter
		look := func() string {
			return fmt.Sprint(must.Get(env.Client.First(ctx, key, time.Hour)), must.Get(limit.Allow(ctx, "ann")).Allowed,
				must.Get(onceward.Do(ctx, env.Client, key, runs.run)))
		}

		look()
		time.Sleep(48 * time.Hour)
		env.Advance(time.Hour - time.Millisecond)
		if got, err := look(), tokens.Consume(ctx, owner, early); got != "false false 1" || err != nil {
			t.Errorf("just before the hour: %s, %v", got, err)
		}
		env.Advance(time.Millisecond)
		if got, err := look(), tokens.Consume(ctx, owner, late); got != "true true 2" || !errors.Is(err, token.ErrInvalid) {
			t.Errorf("after the hour: %s, %v", got, err)
		}
	})
}

func TestOutageFailsCallsAtOnceAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env, ctx := oncetest.New(t), t.Context()
		var runs counter
		must.Get(onceward.Do(ctx, env.Client, key, runs.run))

		end, began := env.Outage(), time.Now()
		for _, c := range []*onceward.Client{env.Client, env.NewClient()} {
			_, err := onceward.Do(ctx, c, onceward.Key{ID: "other"}, runs.run)
			if !errors.Is(err, onceward.ErrUnavailable) || !errors.Is(c.Check(ctx), onceward.ErrUnavailable) {
				t.Errorf("Do in an outage: %v", err)
			}
		}
		if waited := time.Since(began); waited > 0 {
			t.Errorf("the calls took %v", waited)
		}

		end()
		end()
		if got := must.Get(onceward.Do(ctx, env.Client, key, runs.run)); got != 1 || runs.count() != 1 {
			t.Errorf("after the outage: the result is %d after %d runs", got, runs.count())
		}
	})
}

func TestResultOfARunThatEndsInAnOutageIsSavedAfterIt(t *testing.T) {
	env := oncetest.New(t)
	var end func()
	must.Get(onceward.Do(t.Context(), env.Client, key, func(context.Context) (int64, error) {
		end = env.Outage()
		return 7, nil
	}))
	end()
	if got := must.Get(onceward.Do(t.Context(), env.NewClient(), key, new(counter).run)); got != 7 {
		t.Errorf("the retry got %d", got)
	}
}

func TestAbandonedRunsAreUnknownAndReadyToReconcile(t *testing.T) {
	env, ctx := oncetest.New(t), t.Context()
	var runs counter
	began := env.Now()
	env.AbandonRuns(func() {
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() { must.Get(onceward.Do(ctx, env.Client, onceward.Key{ID: strconv.Itoa(i)}, runs.run)) })
		}
		wg.Wait()
	})

	for i := range 20 {
		key := onceward.Key{ID: strconv.Itoa(i)}
		if _, err := onceward.Do(ctx, env.Client, key, runs.run); !errors.Is(err, onceward.ErrUnknownOutcome) {
			t.Fatalf("the retry got %v", err)
		}
		must.Get(onceward.Do(ctx, env.Client, key, runs.run, onceward.WithReconcile(func(_ context.Context, run onceward.UnknownRun) (int64, error) {
			if !run.Began.Equal(began) {
				t.Errorf("the run began at %v, want %v", run.Began, began)
			}
			return -1, nil
		})))
		if got := must.Get(onceward.Do(ctx, env.Client, key, runs.run)); got != -1 {
			t.Errorf("after reconciling, the result is %d", got)
		}
	}
}

func TestLostLockEndsItsHoldersContext(t *testing.T) {
	for _, config := range []lock.Config{{}, {BareNames: true}} {
		synctest.Test(t, func(t *testing.T) {
			env := oncetest.New(t)
			locks := must.Get(lock.New(env.Client, config))
			held := must.Get(locks.Lock(t.Context(), "account:7"))
			env.LoseLock("account:7")

			next := must.Get(locks.TryLock(t.Context(), "account:7"))
			<-held.Context().Done()
			if cause := context.Cause(held.Context()); !errors.Is(cause, lock.ErrLost) || next.Fence() <= held.Fence() {
				t.Errorf("the cause is %v, and the fence went from %d to %d", cause, held.Fence(), next.Fence())
			}
			if first, second := held.Unlock(t.Context()), next.Unlock(t.Context()); !errors.Is(first, lock.ErrLost) || second != nil {
				t.Errorf("the unlocks returned %v and %v", first, second)
			}
		})
	}
}

func TestRunWithALargeResultCanBeAbandoned(t *testing.T) {
	env, key := oncetest.New(t), onceward.Key{ID: "report"}
	report := func(context.Context) (string, error) { return strings.Repeat("line\n", 10_000), nil }
	env.AbandonRuns(func() { must.Get(onceward.Do(t.Context(), env.Client, key, report)) })
	if _, err := onceward.Do(t.Context(), env.Client, key, report); !errors.Is(err, onceward.ErrUnknownOutcome) {
		t.Errorf("the retry got %v", err)
	}
}

func TestFaultThatMissesFailsTheTest(t *testing.T) {
	c := &complaints{T: t}
	env := oncetest.New(c)
	env.LoseLock("misspelt")
	c.want(`"misspelt" is not held`)
	env.AbandonRuns(func() {})
	c.want("no run")
	env.Advance(-time.Second)
	c.want("cannot be advanced")
}

func TestLongPipelinesDoNotBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := oncetest.NewWith(t, onceward.Config{BehindProxy: true})
		keys := make([]onceward.Key, 100)
		for i := range keys {
			keys[i] = onceward.Key{Scope: strings.Repeat("s", 1000), ID: strconv.Itoa(i)}
		}
		if _, err := env.Client.FirstEach(t.Context(), keys, time.Hour); err != nil {
			t.Error(err)
		}
	})
}

func TestActsOnceCatchesEachWayOfFailing(t *testing.T) {
	c := &complaints{T: t}
	var effects counter
	oncetest.ActsOnce(c, func() { effects.Add(1) }, effects.count)
	c.want("had 32 effects, and a late retry had 1")
	oncetest.ActsOnce(c, func() {}, effects.count)
	c.want("had 0 effects")

	synctest.Test(t, func(*testing.T) {
		var done atomic.Bool
		oncetest.ActsOnce(c, func() {
			if !done.Load() {
				time.Sleep(time.Millisecond)
				effects.Add(1)
				done.Store(true)
			}
		}, effects.count)
	})
	c.want("had 32 effects, and a late retry had 0")
}

func TestHandlerActsOnceGivesEachCopyTheBody(t *testing.T) {
	env := oncetest.New(t)
	var runs counter
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := string(must.Get(io.ReadAll(r.Body)))
		fmt.Fprint(w, id, must.Get(onceward.Do(r.Context(), env.Client, onceward.Key{ID: id}, runs.run)))
	})
	responses := oncetest.HandlerActsOnce(t, handler, httptest.NewRequest(http.MethodPost, "/", strings.NewReader("run ")), runs.count)
	for _, response := range responses {
		if got := response.Body.String(); got != "run 1" {
			t.Errorf("a response is %q", got)
		}
	}
	if len(responses) != 33 {
		t.Errorf("there are %d responses", len(responses))
	}
}
