package failover

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/token"
)

func TestReplacedPrimaryGrantsNothingToAClientThatMissedTheNews(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	in := newInstance(t, d, d.Client(t, named.dial, oneConnection))
	must.OK(t, in.useGuard(t.Context(), "a"))

	_, successor := splitBrain(t, d)
	named.Store(successor) // and its open connection still leads to the old primary
	wantGrantsFrom(t, in, successor)
}

// A pool can hold connections to both servers, and a Sentinel that is behind names the old one.
func TestReplacedPrimaryGrantsNothingToAClientThatKnowsItsSuccessor(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	in := newInstance(t, d, d.Client(t, named.dial, func(o *redis.UniversalOptions) {
		o.ConnMaxLifetime = time.Nanosecond // so that it changes servers with no error to warn of it
	}))
	must.OK(t, in.useGuard(t.Context(), "a"))

	old, successor := splitBrain(t, d)
	named.Store(successor)
	key := newKey("a")
	if first, err := in.First(t.Context(), key, time.Hour); !first || err != nil {
		t.Fatalf("First on the successor = %v, %v", first, err)
	}
	named.Store(old)
	if first, err := in.First(t.Context(), key, time.Hour); !errors.Is(err, onceward.ErrUnavailable) {
		t.Errorf("First on the replaced primary = %v, %v; want ErrUnavailable", first, err)
	}
}

func TestFormerPrimaryIsNotBelievedWhenItSaysNo(t *testing.T) {
	t.Parallel()
	for name, demoted := range map[string]bool{"still a primary": false, "a replica that is behind": true} {
		for _, minReplicas := range []int{0, 1} {
			t.Run(fmt.Sprint(name, "/MinReplicas=", minReplicas), func(t *testing.T) {
				t.Parallel()
				d, named := startNamed(t)
				in := newInstance(t, d, d.Client(t, named.dial), func(c *onceward.Config) { c.MinReplicas = minReplicas })
				in.useEveryTool(t, "a") // or a NOSCRIPT would warn it

				old, successor := splitBrain(t, d)
				if demoted {
					followInVain(t, old, successor)
				}
				named.Store(successor)
				owner := token.Owner{Subject: "a"}
				issued, err := newInstance(t, d, d.Client(t, named.dial)).tokens.Issue(t.Context(), owner)
				must.OK(t, err)
				if err := in.tokens.Consume(t.Context(), owner, issued); err != nil && !errors.Is(err, onceward.ErrUnavailable) {
					t.Errorf("Consume of a token that the successor issued = %v", err)
				}
			})
		}
	}
}

// With PoolFIFO, each look at the server can take the one connection and each call the other.
func TestReplacedPrimaryIsNotBelievedThoughItsSuccessorLooksWell(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	rdb := d.Client(t, named.dial, twoInTurn)
	in := newInstance(t, d, rdb, func(c *onceward.Config) { c.ReplicaWait = 100 * time.Millisecond })
	newInstance(t, d, d.Client(t)).useEveryTool(t, "a") // loads the scripts
	must.OK(t, in.Check(t.Context()))

	_, successor := splitBrain(t, d)
	addReplica(t, successor)
	named.Store(successor)
	owner := token.Owner{Subject: "a"}
	issued, err := newInstance(t, d, d.Client(t, named.dial)).tokens.Issue(t.Context(), owner)
	must.OK(t, err)
	stale, good := borrowConnection(t, rdb), borrowConnection(t, rdb)
	stale()
	good()
	if err := in.tokens.Consume(t.Context(), owner, issued); err != nil && !errors.Is(err, onceward.ErrUnavailable) {
		t.Errorf("Consume of a token that the successor issued = %v", err)
	}
}

func TestLostLockIsReportedThoughAFormerPrimaryAnsweredFirst(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	in := newInstance(t, d, d.Client(t, named.dial))
	in.useEveryTool(t, "a")
	held, err := in.locks.Lock(t.Context(), "lost")
	must.OK(t, err)

	old, successor := splitBrain(t, d)
	old.Do(t, "flushall")
	successor.Do(t, "flushall")
	followInVain(t, old, successor)
	named.Store(successor)
	time.Sleep(1100 * time.Millisecond) // so that INFO rides along with the release
	if err := held.Unlock(t.Context()); !errors.Is(err, lock.ErrLost) {
		t.Errorf("Unlock = %v; want ErrLost", err)
	}
}

func TestNewClientGivesSentinelTimeToNameASuccessor(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	splitBrain(t, d)
	in := newInstance(t, d, d.Client(t))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if first, err := in.First(ctx, newKey("a"), time.Hour); !errors.Is(err, onceward.ErrUnavailable) {
		t.Errorf("First on a primary that has lost its replicas = %v, %v; want it held back", first, err)
	}
	must.OK(t, in.useGuard(t.Context(), "a")) // with no successor in sight, it carries on alone
}

func TestFrozenPrimaryGrantsNothingToAClientThatLastSawItAlone(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single)
	primary, in := d.Servers[0], newInstance(t, d, d.Client(t))
	must.OK(t, in.useGuard(t.Context(), "a"))
	replica := addReplica(t, primary) // while the Client is idle
	primary.Pause(t)
	replica.Do(t, "replicaof", "no", "one")

	call := fixture.Go(t, func() (bool, error) { return in.First(t.Context(), newKey("a"), time.Hour) })
	time.Sleep(time.Second) // the silence is what is tested
	resumed := time.Now()
	primary.Resume(t)
	if first, _ := call.Result(); first && time.Since(resumed) < 2*time.Second {
		t.Fatal("it granted before Sentinel could have named its successor")
	}
}

// The call leaves so soon after the last look at the primary that it carries no INFO.
func TestGrantThatHungOnALonePrimaryIsCheckedAfterwards(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single)
	primary, in := d.Servers[0], fixture.New(t, d)
	in.WantFirst(newKey("a"), true)
	hung := in.Relay.HoldRequest(fixture.Script(t, d, lua.GuardClaim))
	call := fixture.Go(t, func() (bool, error) { return in.First(t.Context(), newKey("a"), time.Hour) })
	hung.Wait(t)
	addReplica(t, primary).Do(t, "replicaof", "no", "one")
	time.Sleep(600 * time.Millisecond) // the silence is what is tested

	released := time.Now()
	hung.Release(t)
	if first, _ := call.Result(); first && time.Since(released) < time.Second {
		t.Fatal("it granted before Sentinel could have named its successor")
	}
}

func TestReplacedPrimaryGrantsNothingToAClientThatSleptThroughTheFailover(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single)
	in := newInstance(t, d, d.Client(t))
	must.OK(t, in.useGuard(t.Context(), "a"))
	addReplica(t, d.Servers[0]).Do(t, "replicaof", "no", "one")
	time.Sleep(1100 * time.Millisecond) // no failover is quicker

	woke := time.Now()
	must.OK(t, in.useGuard(t.Context(), "a")) // with no successor in sight, it carries on alone
	if time.Since(woke) < 2*time.Second {
		t.Fatal("it granted before Sentinel could have named its successor")
	}
}

// The Client sleeps through two failovers, and wakes while Sentinel is one behind.
func TestSuccessorThatWasReplacedInItsTurnGrantsNothing(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	in := newInstance(t, d, d.Client(t, named.dial))
	owner := token.Owner{Subject: "a"}
	issued, err := in.tokens.Issue(t.Context(), owner)
	must.OK(t, err)

	old, second := splitBrain(t, d)
	third := addReplica(t, second)
	third.Do(t, "replicaof", "no", "one")
	rig.Eventually(t, "the successor is alone", func() bool { return second.OnlineReplicas() == 0 })
	named.Store(second)
	old.Kill()

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if first, err := in.First(ctx, newKey("a"), time.Hour); !errors.Is(err, onceward.ErrUnavailable) {
		t.Errorf("First on the replaced successor = %v, %v; want it held back", first, err)
	}
	named.Store(third)
	wantGrantsFrom(t, in, third)
	must.OK(t, in.tokens.Consume(t.Context(), owner, issued)) // nothing was taken for lost
}
