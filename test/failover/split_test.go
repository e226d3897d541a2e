package failover

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// A directory names the primary, as Sentinel or DNS does, but a test decides which and when.
type directory struct{ atomic.Pointer[rig.Server] }

// startNamed starts a primary and its replica, and names the primary.
func startNamed(t *testing.T) (*rig.Deployment, *directory) {
	t.Helper()
	d, named := rig.Start(t, rig.Replicated), new(directory)
	named.Store(d.Servers[0])
	return d, named
}

// dial is the rig.Tweak that sends each new connection to the server that is named at the time.
func (named *directory) dial(o *redis.UniversalOptions) {
	o.Dialer = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, named.Load().Addr)
	}
}

func (named *directory) primaries() []*rig.Server { return []*rig.Server{named.Load()} }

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

// oneConnection keeps a client from finding the successor by the luck of two calls at once.
func oneConnection(o *redis.UniversalOptions) { o.PoolSize, o.PipelinePoolSize = 1, -1 }

func twoInTurn(o *redis.UniversalOptions) { o.PoolSize, o.PipelinePoolSize, o.PoolFIFO = 2, -1, true }

// openConnections leaves count idle connections in the pool that serves rdb's pipelines.
func openConnections(t *testing.T, rdb redis.UniversalClient, count int) {
	t.Helper()
	var busy errgroup.Group
	for range count {
		busy.Go(func() error {
			pipe := rdb.Pipeline()
			pipe.Do(t.Context(), "wait", 2, 1000) // there is one replica, so it blocks
			_, err := pipe.Exec(t.Context())
			return err
		})
	}
	must.OK(t, busy.Wait())
}

// borrowConnection takes a connection out of rdb's main pool.
func borrowConnection(t *testing.T, rdb redis.UniversalClient) (undo func()) {
	t.Helper()
	conn := rdb.(*redis.Client).Conn()
	must.OK(t, conn.Ping(t.Context()).Err())
	return func() { must.OK(t, conn.Close()) }
}
