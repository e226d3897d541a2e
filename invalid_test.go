package onceward_test

import (
	"context"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

var badDurations = []time.Duration{-time.Second, time.Millisecond - 1, math.MaxInt64}

// keyedCalls is every call that takes a key, by name.
func keyedCalls(t *testing.T, c *onceward.Client, key onceward.Key) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"First": func(ctx context.Context) error { return fixture.Err(c.First(ctx, key, time.Hour)) },
		"FirstEach": func(ctx context.Context) error {
			return fixture.Err(c.FirstEach(ctx, []onceward.Key{order, key}, time.Hour))
		},
		"Forget": func(ctx context.Context) error { return c.Forget(ctx, key) },
		"Do": func(ctx context.Context) error {
			return fixture.Err(onceward.Do(ctx, c, key, fixture.Never[string](t), onceward.WithRerun()))
		},
		"Status":  func(ctx context.Context) error { return fixture.Err(c.Status(ctx, key)) },
		"Resolve": func(ctx context.Context) error { return c.Resolve(ctx, key, onceward.DidNotHappen()) },
	}
}

// allCalls is every call that goes to Redis, by name.
func allCalls(t *testing.T, c *onceward.Client) map[string]func(context.Context) error {
	calls := keyedCalls(t, c, order)
	calls["Check"] = c.Check
	calls["UnknownRuns"] = func(ctx context.Context) (last error) {
		for _, err := range c.UnknownRuns(ctx, nil) {
			last = err
		}
		return last
	}
	return calls
}

// offline returns an instance that fails the test if it sends anything to Redis.
func offline(t *testing.T) *fixture.Instance {
	in := fixture.New(t, rig.Start(t, rig.Miniredis))
	t.Cleanup(func() { fixture.Equal(t, "round trips", in.Relay.RoundTrips(), 0) })
	return in
}

func TestBadKeyIsRefusedByEveryCall(t *testing.T) {
	a, long := offline(t), strings.Repeat("x", 1025)
	for key, reason := range map[onceward.Key]string{
		{}:                     "ID is empty",
		{Scope: "shop"}:        "ID is empty",
		{ID: long}:             "ID has 1025 bytes",
		{Scope: long, ID: "1"}: "Scope has 1025 bytes",
	} {
		for name, call := range keyedCalls(t, a.Client, key) {
			t.Run(name, func(t *testing.T) { fixture.Is(t, call(t.Context()), onceward.ErrInvalidArgument, reason) })
		}
	}
}

func TestBadDurationIsRefused(t *testing.T) {
	a, ctx := offline(t), t.Context()
	do := func(option onceward.Option) error {
		return fixture.Err(onceward.Do(ctx, a.Client, order, fixture.Never[string](t), option, onceward.WithInput(1)))
	}
	for _, d := range append(badDurations, 0) {
		fixture.Is(t, fixture.Err(a.First(ctx, order, d)), onceward.ErrInvalidArgument, "ttl", d.String())
		fixture.Is(t, fixture.Err(a.FirstEach(ctx, numbered(1), d)), onceward.ErrInvalidArgument, "ttl")
		fixture.Is(t, do(onceward.WithRetention(d)), onceward.ErrInvalidArgument, "WithRetention")
		fixture.Is(t, do(onceward.WithLongestRun(d)), onceward.ErrInvalidArgument, "WithLongestRun")
		if d != 0 {
			fixture.Is(t, do(onceward.WithWait(d)), onceward.ErrInvalidArgument, "WithWait")
		}
	}
}

func TestBadArgumentIsNamed(t *testing.T) {
	a, ctx := offline(t), t.Context()
	do := func(options ...onceward.Option) error {
		return fixture.Err(onceward.Do(ctx, a.Client, order, fixture.Never[int](t), options...))
	}
	hook := onceward.WithReconcile(func(context.Context, onceward.UnknownRun) (int, error) { return 0, nil })
	type hidden struct{ cents int }

	for reason, err := range map[string]error{
		"function is nil":        fixture.Err(onceward.Do[int](ctx, a.Client, order, nil)),
		"unexported field cents": fixture.Err(onceward.Do(ctx, a.Client, order, fixture.Never[hidden](t))),
		"is an interface":        fixture.Err(onceward.Do(ctx, a.Client, order, fixture.Never[any](t))),
		"option is nil":          do(nil),
		"hook is nil":            do(onceward.WithReconcile[int](nil)),
		"does not return int":    do(hookThatSays("", nil)),
		"exclude each other":     do(hook, onceward.WithRerun()),
		"codec is nil":           do(onceward.WithCodec[int](nil)),
		"no codec for int":       do(onceward.WithCodec(plainText{})),
		"value 2 of WithInput":   do(onceward.WithInput(1, hidden{1})),
		"limit is 10000":         fixture.Err(a.FirstEach(ctx, numbered(10_001), time.Hour)),
		"at index 1":             fixture.Err(a.FirstEach(ctx, []onceward.Key{order, {}}, time.Hour)),
		"Resolution is empty":    a.Resolve(ctx, order, onceward.Resolution{}),
		"could differ":           a.Resolve(ctx, order, onceward.Happened(hidden{1})),
		"too large":              a.Resolve(ctx, order, onceward.Happened(make([]byte, 4<<20))),
		"WithRetention":          a.Resolve(ctx, order, onceward.Happened(1, onceward.WithRetention(0))),
	} {
		fixture.Is(t, err, onceward.ErrInvalidArgument, reason)
	}
}

func TestClientThatNewDidNotMakeIsRefused(t *testing.T) {
	for _, c := range []*onceward.Client{nil, {}} {
		for name, call := range allCalls(t, c) {
			t.Run(name, func(t *testing.T) { fixture.Is(t, call(t.Context()), onceward.ErrInvalidArgument, "onceward.New") })
		}
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	rdb := rig.Start(t, rig.Miniredis).Client(t)
	for _, prefix := range []string{"{shop}:", "shop}", strings.Repeat("x", 1025)} {
		fixture.Is(t, fixture.Err(onceward.New(rdb, onceward.Config{Prefix: prefix})), onceward.ErrInvalidArgument, "Config.Prefix")
	}
	fixture.Is(t, fixture.Err(onceward.New(rdb, onceward.Config{MinReplicas: -1})), onceward.ErrInvalidArgument, "Config.MinReplicas")

	for field := range reflect.TypeFor[onceward.Config]().Fields() {
		if field.Type != reflect.TypeFor[time.Duration]() {
			continue
		}
		for _, d := range badDurations {
			var config onceward.Config
			reflect.ValueOf(&config).Elem().FieldByIndex(field.Index).SetInt(int64(d))
			fixture.Is(t, fixture.Err(onceward.New(rdb, config)), onceward.ErrInvalidArgument, "Config."+field.Name+" ")
		}
	}
}

func TestNewRefusesAClientThatMovesKeys(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for _, rdb := range []redis.UniversalClient{ring, new(redis.MultiDBClient)} {
		fixture.Is(t, fixture.Err(onceward.New(rdb, onceward.Config{})), onceward.ErrInvalidArgument, "moves keys")
	}
	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil)} {
		fixture.Is(t, fixture.Err(onceward.New(rdb, onceward.Config{})), onceward.ErrInvalidArgument, "is nil")
	}
}

func (suite) LongestDurationsWork(t *testing.T, d *rig.Deployment) {
	const century = 100 * 365 * 24 * time.Hour
	a := fixture.New(t, d, func(c *onceward.Config) { c.Lease, c.Retention, c.LongestRun = century, century, century })
	run := a.Begin(t.Context(), order)
	a.WantError(order, onceward.ErrInProgress, onceward.WithWait(0), onceward.WithRerun())
	run.Succeed("receipt")
	fixture.Equal(t, "the retention", a.StatusOf(order).TTL.Round(time.Hour), century)
}

func (suite) ForeignValueIsAnErrorAndIsNeverOverwritten(t *testing.T, d *rig.Deployment) {
	a, admin, ctx := fixture.New(t, d), d.Admin(t), t.Context()
	newer := "ow2d" + strings.Repeat("0", 120)
	for i, value := range []string{"", "1", "ow1", "ow1d", "ow1r", "ow1g", "ow1z" + newer, newer, "a list"} {
		key := numbered(9)[i]
		names := []string{fixture.Name(d, keys.Guard, key), fixture.Name(d, keys.Run, key)}
		for _, name := range names {
			if value == "a list" {
				must.OK(t, admin.RPush(ctx, name, value).Err())
				must.OK(t, admin.Expire(ctx, name, time.Hour).Err())
			} else {
				must.OK(t, admin.Set(ctx, name, value, time.Hour).Err())
			}
		}

		for name, call := range keyedCalls(t, a.Client, key) {
			t.Run(name, func(t *testing.T) { fixture.Is(t, call(ctx), onceward.ErrForeignValue, "Prefix") })
		}
		for _, name := range names {
			fixture.Equal(t, "the value", admin.Get(ctx, name).Val()+admin.LIndex(ctx, name, 0).Val(), value)
		}
	}
}
