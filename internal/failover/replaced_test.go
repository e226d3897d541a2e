package failover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
)

// splitBrain promotes the replica and leaves the old primary running, as one that was paused does.
func splitBrain(t *testing.T, d *rig.Deployment) (old, successor *rig.Server) {
	t.Helper()
	old, successor = d.Servers[0], d.Servers[1]
	successor.Do(t, "replicaof", "no", "one")
	rig.Eventually(t, "the old primary is alone", func() bool { return old.OnlineReplicas() == 0 })
	return old, successor
}

// wantGrantsFrom asks until a key is granted, which primary must be the one to do.
func wantGrantsFrom(t *testing.T, in *instance, primary *rig.Server) {
	t.Helper()
	var key onceward.Key
	rig.Eventually(t, "a key is granted", func() bool {
		key = newKey("a")
		first, _ := in.First(t.Context(), key, time.Hour)
		return first
	})
	if len(primary.Client.Keys(t.Context(), "*"+key.ID).Val()) == 0 {
		t.Fatal("the replaced primary granted a key")
	}
}

// followInVain makes old a replica that never hears from its primary.
func followInVain(t *testing.T, old, successor *rig.Server) {
	t.Helper()
	link := rig.NewProxy(t, successor.Addr)
	link.Hang()
	old.Follow(t, link.Addr)
}

func addReplica(t *testing.T, primary *rig.Server) *rig.Server {
	t.Helper()
	replica := rig.Start(t, rig.Single).Servers[0]
	replica.Follow(t, primary.Addr)
	rig.Eventually(t, "the replica is online", func() bool {
		return primary.OnlineReplicas() == 1 && replica.Info("master_link_status") == "up"
	})
	return replica
}

// dialling sends each new connection to whichever server is named at the time, as a Sentinel client does.
func dialling(named *atomic.Pointer[rig.Server]) rig.Tweak {
	return func(o *redis.UniversalOptions) {
		o.Dialer = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, named.Load().Addr)
		}
	}
}

// oneConnection keeps a client from finding the successor by the luck of two calls at once.
func oneConnection(o *redis.UniversalOptions) { o.PoolSize, o.PipelinePoolSize = 1, -1 }

func twoInTurn(o *redis.UniversalOptions) { o.PoolSize, o.PipelinePoolSize, o.PoolFIFO = 2, -1, true }

func TestReplacedPrimaryGrantsNothingToAClientThatMissedTheNews(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	var named atomic.Pointer[rig.Server]
	named.Store(d.Servers[0])
	in := newInstance(t, d, d.Client(t, dialling(&named), oneConnection))
	must(t, in.useGuard(t.Context(), "a"))

	_, successor := splitBrain(t, d)
	named.Store(successor) // and its open connection still leads to the old primary
	wantGrantsFrom(t, in, successor)
}

// A pool can hold connections to both servers, and a Sentinel that is behind names the old one.
func TestReplacedPrimaryGrantsNothingToAClientThatKnowsItsSuccessor(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	var named atomic.Pointer[rig.Server]
	named.Store(d.Servers[0])
	in := newInstance(t, d, d.Client(t, dialling(&named), func(o *redis.UniversalOptions) {
		o.ConnMaxLifetime = time.Nanosecond // so that it changes servers with no error to warn of it
	}))
	must(t, in.useGuard(t.Context(), "a"))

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
				d := rig.Start(t, rig.Replicated)
				var named atomic.Pointer[rig.Server]
				named.Store(d.Servers[0])
				in := newInstance(t, d, d.Client(t, dialling(&named)), func(c *onceward.Config) { c.MinReplicas = minReplicas })
				in.useEveryTool(t, "a") // or a NOSCRIPT would warn it

				old, successor := splitBrain(t, d)
				if demoted {
					followInVain(t, old, successor)
				}
				named.Store(successor)
				owner := token.Owner{Subject: "a"}
				issued, err := newInstance(t, d, d.Client(t, dialling(&named))).tokens.Issue(t.Context(), owner)
				must(t, err)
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
	d := rig.Start(t, rig.Replicated)
	var named atomic.Pointer[rig.Server]
	named.Store(d.Servers[0])
	rdb := d.Client(t, dialling(&named), twoInTurn)
	in := newInstance(t, d, rdb, func(c *onceward.Config) { c.ReplicaWait = 100 * time.Millisecond })
	newInstance(t, d, d.Client(t)).useEveryTool(t, "a") // loads the scripts
	must(t, in.Check(t.Context()))

	_, successor := splitBrain(t, d)
	addReplica(t, successor)
	named.Store(successor)
	owner := token.Owner{Subject: "a"}
	issued, err := newInstance(t, d, d.Client(t, dialling(&named))).tokens.Issue(t.Context(), owner)
	must(t, err)
	stale, good := borrowConnection(t, rdb), borrowConnection(t, rdb)
	stale()
	good()
	if err := in.tokens.Consume(t.Context(), owner, issued); err != nil && !errors.Is(err, onceward.ErrUnavailable) {
		t.Errorf("Consume of a token that the successor issued = %v", err)
	}
}

func TestLostLockIsReportedThoughAFormerPrimaryAnsweredFirst(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	var named atomic.Pointer[rig.Server]
	named.Store(d.Servers[0])
	in := newInstance(t, d, d.Client(t, dialling(&named)))
	in.useEveryTool(t, "a")
	held, err := in.locks.Lock(t.Context(), "lost")
	must(t, err)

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
	must(t, in.useGuard(t.Context(), "a")) // with no successor in sight, it carries on alone
}
