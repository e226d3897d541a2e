package failover

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// startCluster's nodes have a user with the manual's ACL, which must be enough for a resharding too.
func startCluster(t *testing.T) *rig.Deployment {
	t.Helper()
	return rig.Start(t, rig.Cluster, rig.Args(strings.Fields("--user limited on >secret resetchannels "+rig.ACL)...))
}

func asLimitedUser(o *redis.UniversalOptions) { o.Username, o.Password = "limited", "secret" }

// A load uses tools without pause, and fails the test on any error.
type load struct {
	rounds  map[string][]*atomic.Int64 // by tool and subject
	stopped atomic.Bool
	callers sync.WaitGroup
}

func startLoad(t *testing.T, d *rig.Deployment, tools ...string) *load {
	t.Helper()
	l := &load{rounds: map[string][]*atomic.Int64{}}
	instances := []*instance{newInstance(t, d, d.Client(t)), newInstance(t, d, d.Client(t, asLimitedUser))}
	t.Cleanup(l.stop)
	for _, tool := range tools {
		for subject := range 4 {
			rounds := new(atomic.Int64)
			l.rounds[tool] = append(l.rounds[tool], rounds)
			pause := 5 * time.Millisecond
			if tool == "large" {
				pause *= 20 // or its results would fill the memory
			}
			l.callers.Go(func() {
				for ; !l.stopped.Load() && !t.Failed(); time.Sleep(pause) {
					in := instances[rounds.Load()%2]
					if err := uses[tool](in, context.WithoutCancel(t.Context()), strconv.Itoa(subject)); err != nil {
						t.Errorf("%s: %v", tool, err)
					}
					rounds.Add(1)
				}
			})
		}
	}
	l.awaitProgress(t)
	return l
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.callers.Wait()
}

// awaitProgress waits until every caller has made a whole new round on each instance.
func (l *load) awaitProgress(t *testing.T) {
	t.Helper()
	for tool, callers := range l.rounds {
		for _, rounds := range callers {
			before := rounds.Load()
			rig.Eventually(t, tool+" makes progress", func() bool { return t.Failed() || rounds.Load() > before+2 })
		}
	}
}

// A slot is a hash slot that holds keys, and the index of its primary.
type slot struct{ number, owner int }

func usedSlots(t *testing.T, d *rig.Deployment) (slots []slot) {
	t.Helper()
	used := map[int]bool{}
	for _, key := range d.Keys(t) {
		used[keys.Slot([]byte(key))] = true
	}
	for owner, s := range d.Servers {
		for _, number := range s.Slots(t) {
			if used[number] {
				slots = append(slots, slot{number, owner})
			}
		}
	}
	return slots
}

// halfMove begins to move the slot, and carries one of its keys.
func (s slot) halfMove(t *testing.T, d *rig.Deployment, to int) rig.Move {
	t.Helper()
	move := rig.BeginMove(t, s.number, d.Servers[s.owner], d.Servers[to%len(d.Servers)])
	move.Carry(t, 1)
	return move
}

func TestNoCallFailsDuringAResharding(t *testing.T) {
	t.Parallel()
	d := startCluster(t)
	load := startLoad(t, d, slices.Collect(maps.Keys(uses))...)
	defer load.stop()
	d.AddPrimary(t) // the clients do not know it, and the Cluster's slot map leaves it out
	for _, s := range usedSlots(t, d) {
		move := s.halfMove(t, d, s.owner+1)
		time.Sleep(50 * time.Millisecond) // let calls meet the slot in between
		move.Finish(t)
	}
	load.awaitProgress(t)
}

func TestCallsOnOneKeyGoOnWhileSlotsAreLeftHalfMoved(t *testing.T) {
	t.Parallel()
	for name, toNewcomer := range map[string]bool{"to a known primary": false, "to a primary with no slots yet": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startCluster(t)
			load := startLoad(t, d, "guard", "Do", "large", "window")
			defer load.stop()
			if toNewcomer {
				d.AddPrimary(t)
			}
			var moves []rig.Move
			for _, s := range usedSlots(t, d) {
				to := s.owner + 1
				if toNewcomer {
					to = len(d.Servers) - 1
				}
				moves = append(moves, s.halfMove(t, d, to))
			}
			load.awaitProgress(t)
			for _, move := range moves {
				move.Finish(t)
			}
			load.awaitProgress(t)
		})
	}
}

// Redis runs no script of several keys in a half-moved slot, unless all of them exist on one side.
func TestCallsOnSeveralKeysWaitForAHalfMovedSlot(t *testing.T) {
	t.Parallel()
	d := startCluster(t)
	in := newInstance(t, d, d.Client(t))
	for _, tool := range []string{"token", "lock"} {
		must.OK(t, uses[tool](in, t.Context(), tool))
	}
	var moves []rig.Move
	for _, s := range usedSlots(t, d) {
		moves = append(moves, s.halfMove(t, d, s.owner+1))
	}
	results := make(chan error, 2)
	for _, tool := range []string{"token", "lock"} {
		go func() { results <- uses[tool](in, t.Context(), tool) }()
	}
	time.Sleep(3 * time.Second) // longer than a call waits for a server that is away
	for _, move := range moves {
		move.Finish(t)
	}
	for range cap(results) {
		must.OK(t, <-results)
	}
}
