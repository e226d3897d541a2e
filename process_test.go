package onceward_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

const racers, racedKeys = 4, 1000

var raceOwner = token.Owner{Subject: "user-7"}

func childClient(d *rig.Deployment, lease time.Duration) (*onceward.Client, redis.UniversalClient, error) {
	rdb := d.NewClient(func(o *redis.UniversalOptions) { o.ReadTimeout = rig.Patience })
	c, err := onceward.New(rdb, onceward.Config{
		Prefix: d.Prefix, Lease: lease, Wait: rig.Patience, ReplicaWait: rig.Patience, Logger: slog.New(slog.DiscardHandler),
	})
	return c, rdb, err
}

// A tool reports whether this process had the effect for id.
type tool func(ctx context.Context, id string) (effect bool, err error)

func raceTools(d *rig.Deployment) (map[string]tool, error) {
	c, rdb, err := childClient(d, time.Hour)
	tokens, tokenErr := token.New(c, token.Config{})
	hourly, windowErr := window.New(c, window.Config{Name: "apply", Limit: 1, Per: time.Hour})
	locks, lockErr := lock.New(c, lock.Config{})

	return map[string]tool{
		"first": func(ctx context.Context, id string) (bool, error) {
			return c.First(ctx, onceward.Key{ID: id}, time.Hour)
		},
		"do": func(ctx context.Context, id string) (effect bool, _ error) {
			got, err := onceward.Do(ctx, c, onceward.Key{ID: id}, func(context.Context) (string, error) {
				effect = true
				return id, nil
			})
			if err == nil && got != id {
				err = fmt.Errorf("%s got the result of %s", id, got)
			}
			return effect, err
		},
		"token": func(ctx context.Context, id string) (bool, error) {
			if err := tokens.Consume(ctx, raceOwner, id); !errors.Is(err, token.ErrUsed) {
				return true, err
			}
			return false, nil
		},
		"window": func(ctx context.Context, id string) (bool, error) {
			decision, err := hourly.Allow(ctx, id)
			return decision.Allowed, err
		},
		"lock": func(ctx context.Context, id string) (effect bool, _ error) {
			err := locks.With(ctx, id, func(ctx context.Context, _ int64) error {
				visits, _ := rdb.Get(ctx, d.Prefix+id).Int() // a failure shows as a second effect
				effect = visits == 0
				return rdb.Set(ctx, d.Prefix+id, visits+1, time.Hour).Err()
			})
			return effect, err
		},
	}, errors.Join(err, tokenErr, windowErr, lockErr)
}

// For each line, a racer tries the tool that it names on its IDs, and prints those that it won.
var racer = rig.NewRole("racer", func(d *rig.Deployment, _ []string) error {
	tools, err := raceTools(d)
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); err == nil && lines.Scan(); {
		words := strings.Fields(lines.Text())
		won := make([]string, len(words))
		callers, ctx := errgroup.WithContext(context.Background())
		callers.SetLimit(16)
		for i, id := range words[1:] {
			callers.Go(func() error {
				effect, err := tools[words[0]](ctx, id)
				if effect {
					won[i] = id
				}
				return err
			})
		}
		if err = callers.Wait(); err == nil {
			fmt.Println(strings.Join(won, " "))
		}
	}
	return err
})

func TestFourProcessesMakeOneEffectAKey(t *testing.T) {
	rig.Slow(t)
	for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
		t.Run(string(kind), func(t *testing.T) {
			d := rig.Shared(t, kind)
			tokens, err := token.New(fixture.New(t, d).Client, token.Config{})
			must.OK(t, err)
			ids := make([]string, racedKeys) // tokens, which serve the other tools as IDs
			for i := range ids {
				ids[i], err = tokens.Issue(t.Context(), raceOwner)
				must.OK(t, err)
			}
			children := make([]*rig.Child, racers)
			for i := range children {
				children[i] = racer.Start(t, d)
				children[i].Line(t)
			}

			for _, name := range []string{"first", "do", "token", "window", "lock"} {
				effects := race(t, children, name, ids)
				for _, id := range ids {
					fixture.Equal(t, "effects through "+name, effects[id], 1)
				}
			}
			admin := d.Admin(t)
			for _, id := range ids {
				fixture.Equal(t, "updates under the lock", admin.Get(t.Context(), d.Prefix+id).Val(), strconv.Itoa(racers))
			}
		})
	}
}

// race goes in heats, so that no process can run away from the others.
func race(t *testing.T, children []*rig.Child, name string, ids []string) map[string]int {
	effects, wins := map[string]int{}, make([]int, len(children))
	for heat := range slices.Chunk(ids, 50) {
		for _, i := range rand.Perm(len(children)) {
			children[i].Send(t, name+" "+strings.Join(heat, " "))
		}
		for i, child := range children {
			for id := range strings.FieldsSeq(child.Line(t)) {
				effects[id]++
				wins[i]++
			}
		}
	}
	t.Logf("%s: the processes won %v", name, wins)
	return effects
}

// A worker starts a run of order, and returns its result when it is sent a line.
var worker = rig.NewRole("worker", func(d *rig.Deployment, _ []string) error {
	c, _, err := childClient(d, 2*time.Second)
	if err != nil {
		return err
	}
	_, err = onceward.Do(context.Background(), c, order, func(ctx context.Context) (string, error) {
		fmt.Println("running")
		bufio.NewScanner(os.Stdin).Scan()
		fmt.Println(context.Cause(ctx))
		return "the worker's", nil
	})
	return err
})

func (suite) KilledRunTurnsUnknownAndIsRecovered(t *testing.T, d *rig.Deployment) {
	a, child := fixture.New(t, d, func(c *onceward.Config) { c.SettleDelay = time.Millisecond }), worker.Start(t, d)
	child.Line(t)
	child.Kill()
	a.WantError(order, onceward.ErrUnknownOutcome) // after waiting out the lease
	time.Sleep(2 * time.Millisecond)
	a.WantReplay(order, "looked up", hookThatSays("looked up", nil))
}

func (suite) PausedProcessWakesCancelledAndCannotOverwrite(t *testing.T, d *rig.Deployment) {
	a, child := fixture.New(t, d), worker.Start(t, d)
	child.Line(t)
	child.Pause(t)
	a.WantRun(order, "the taker's", onceward.WithRerun())

	child.Send(t, "go on")
	child.Resume(t)
	fixture.Equal(t, "what it saw on waking", strings.Join(child.Wait(t), "\n"), onceward.ErrLeaseLost.Error())
	a.WantReplay(order, "the taker's")
}
