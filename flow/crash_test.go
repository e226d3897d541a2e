package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

var steps = []string{"reserve", "charge", "order", "mail"}

func crashConfig(d *rig.Deployment) onceward.Config {
	return onceward.Config{Prefix: d.Prefix, Lease: 2 * time.Second, SettleDelay: time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
}

// ledgered returns a flow whose input is the point at which it calls reach. Its effects are counted in Redis.
// Charging has a reconcile hook, and writing the order can be repeated.
func ledgered(c *onceward.Client, rdb redis.UniversalClient, reach func()) *flow.Flow[string, string] {
	return must.Get(flow.New(c, flow.Config{Name: "checkout"}, func(ctx context.Context, point string) (string, error) {
		pass := func(here string) {
			if here == point {
				reach()
			}
		}
		for _, step := range steps {
			effect := c.Config().Prefix + "effect:" + point + ":" + step
			var options []onceward.Option
			switch step {
			case "charge":
				options = append(options, onceward.WithReconcile(func(ctx context.Context, _ onceward.UnknownRun) (bool, error) {
					err := rdb.Get(ctx, effect).Err()
					if errors.Is(err, redis.Nil) {
						err = onceward.NotDone(err)
					}
					return true, err
				}))
			case "order":
				options = append(options, onceward.WithRerun())
			}
			pass("before " + step)
			if _, err := flow.Step(ctx, step, func(ctx context.Context) (bool, error) {
				pass("starting " + step)
				defer pass("in " + step)
				if step == "order" {
					return true, rdb.Set(ctx, effect, 1, time.Hour).Err()
				}
				return true, errors.Join(rdb.Incr(ctx, effect).Err(), rdb.Expire(ctx, effect, time.Hour).Err())
			}, options...); err != nil {
				return "", err
			}
			pass("after " + step)
		}
		return "receipt", nil
	}))
}

// victim runs a flow to each of the points, says so, and waits to be killed.
var victim = rig.NewRole("victim", func(d *rig.Deployment, points []string) error {
	rdb := d.NewClient()
	f := ledgered(must.Get(onceward.New(rdb, crashConfig(d))), rdb, func() {
		fmt.Println("reached")
		select {}
	})
	for _, point := range points {
		go f.Run(context.Background(), onceward.Key{ID: point}, point) //nolint:errcheck // It never returns.
	}
	_, err := os.Stdin.Read(make([]byte, 1))
	return err
})

func TestProcessKilledAtEveryPointOfEveryStep(t *testing.T) {
	var points []string
	for _, step := range steps {
		points = append(points, "before "+step, "starting "+step, "in "+step, "after "+step)
	}
	for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
		for _, retries := range []bool{true, false} {
			t.Run(fmt.Sprint(kind, " client retries ", retries), func(t *testing.T) {
				t.Parallel()
				d := rig.Shared(t, kind)
				child := victim.Start(t, d, points...)
				for range points {
					child.Line(t)
				}
				child.Kill()

				rdb := d.Client(t)
				in := fixture.On(t, rdb, crashConfig(d))
				f := ledgered(in.Client, rdb, func() {})
				if !retries {
					go f.Recover(t.Context()) //nolint:errcheck // It ends with the test.
				}
				awaitLeft := func(want int) {
					rig.Eventually(t, "the flows go on", func() bool {
						for _, point := range points {
							if retries {
								_, _ = f.Run(t.Context(), onceward.Key{ID: point}, point)
							}
						}
						count, _, _ := flow.Count(t.Context(), in.Client)
						return count == want
					})
				}
				awaitLeft(4) // killed inside one of the two steps that have no hook

				runs := unknownRuns(t, in.Client)
				fixture.Equal(t, "listed steps", len(runs), 4)
				for _, run := range runs {
					resolution := onceward.Happened(true)
					if strings.Contains(run.Key.ID, "starting") {
						resolution = onceward.DidNotHappen()
					}
					if !strings.Contains(run.Cause, "the process died") || !strings.HasSuffix(run.Instance, fmt.Sprint(":", child.Pid())) {
						t.Errorf("listed: %+v", run)
					}
					must.OK(t, in.Resolve(t.Context(), run.Key, resolution))
				}
				awaitLeft(0)
				for _, point := range points {
					fixture.Equal(t, "the answer", must.Get(f.Run(t.Context(), onceward.Key{ID: point}, point)), "receipt")
					if i := slices.IndexFunc(steps, func(step string) bool { return rdb.Get(t.Context(), d.Prefix+"effect:"+point+":"+step).Val() != "1" }); i >= 0 {
						t.Errorf("killed %s: %s did not happen exactly once", point, steps[i])
					}
				}
			})
		}
	}
}
