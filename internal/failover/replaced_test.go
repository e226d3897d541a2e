package failover

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/rig"
)

// splitBrain promotes the replica and leaves the old primary running, as one that was paused does.
func splitBrain(t *testing.T, d *rig.Deployment) (old, successor *rig.Server) {
	t.Helper()
	old, successor = d.Servers[0], d.Servers[1]
	successor.Do(t, "replicaof", "no", "one")
	rig.Eventually(t, "the old primary is alone", func() bool { return old.OnlineReplicas() == 0 })
	return old, successor
}

// dialling sends each new connection to whichever server is named at the time, as a Sentinel client does.
func dialling(named *atomic.Pointer[rig.Server]) rig.Tweak {
	return func(o *redis.UniversalOptions) {
		o.Dialer = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, named.Load().Addr)
		}
	}
}

func TestReplacedPrimaryGrantsNothingToAClientThatMissedTheNews(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	var named atomic.Pointer[rig.Server]
	named.Store(d.Servers[0])
	in := newInstance(t, d, d.Client(t, dialling(&named)))
	must(t, in.useGuard(t.Context(), "a"))

	_, successor := splitBrain(t, d)
	named.Store(successor) // and its open connection still leads to the old primary
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); {
		before := successor.Client.DBSize(t.Context()).Val()
		if first, _ := in.First(t.Context(), newKey("a"), time.Hour); first && successor.Client.DBSize(t.Context()).Val() == before {
			t.Fatal("the replaced primary granted a key")
		}
	}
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
