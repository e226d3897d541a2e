package oncetest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/oncetest"
)

func ExampleEnv_Advance() {
	t, ctx := new(exampleT), context.Background()
	defer t.end()
	env := oncetest.New(t)

	fmt.Println(env.Client.First(ctx, onceward.Key{ID: "serial-1"}, 24*time.Hour))
	fmt.Println(env.Client.First(ctx, onceward.Key{ID: "serial-1"}, 24*time.Hour))
	env.Advance(24 * time.Hour)
	fmt.Println(env.Client.First(ctx, onceward.Key{ID: "serial-1"}, 24*time.Hour))
	// Output:
	// true <nil>
	// false <nil>
	// true <nil>
}

func ExampleEnv_Outage() {
	t, ctx := new(exampleT), context.Background()
	defer t.end()
	env := oncetest.New(t)

	end := env.Outage()
	_, err := env.Client.First(ctx, onceward.Key{ID: "serial-1"}, time.Hour)
	fmt.Println(errors.Is(err, onceward.ErrUnavailable))
	end()
	fmt.Println(env.Client.First(ctx, onceward.Key{ID: "serial-1"}, time.Hour))
	// Output:
	// true
	// true <nil>
}

func ExampleEnv_AbandonRuns() {
	t, ctx := new(exampleT), context.Background()
	defer t.end()
	env := oncetest.New(t)
	pay := func() (string, error) {
		return onceward.Do(ctx, env.Client, onceward.Key{ID: "order-7"}, func(context.Context) (string, error) {
			fmt.Println("charging")
			return "receipt", nil
		})
	}

	env.AbandonRuns(func() { _, _ = pay() })
	_, err := pay()
	fmt.Println(errors.Is(err, onceward.ErrUnknownOutcome))
	// Output:
	// charging
	// true
}

func ExampleEnv_LoseLock() {
	t, ctx := new(exampleT), context.Background()
	defer t.end()
	env := oncetest.New(t)
	locks := must.Get(lock.New(env.Client, lock.Config{}))

	err := locks.With(ctx, "account:7", func(context.Context, int64) error {
		env.LoseLock("account:7")
		return nil
	})
	fmt.Println(errors.Is(err, lock.ErrLost))
	// Output: true
}

func ExampleHandlerActsOnce() {
	t := new(exampleT)
	defer t.end()
	var charges counter
	unprotected := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { charges.Add(1) })

	oncetest.HandlerActsOnce(t, unprotected, httptest.NewRequest(http.MethodPost, "/pay", nil), charges.count)
	// Output: oncetest: 32 duplicates at once had 32 effects, and a late retry had 1; want 1 and 0
}

// exampleT stands for the *testing.T that a test has.
type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
