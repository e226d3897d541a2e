package failover

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/rig"
)

// A managed service moves its address to the successor, and leaves the old connections open.
// Behind Sentinel, one that was being dialled during the announcement stays open too.
func TestClientLeavesItsConnectionsToADemotedPrimary(t *testing.T) {
	t.Parallel()
	for name, demote := range map[string]func(t *testing.T, old, successor *rig.Server){
		"a replica": func(t *testing.T, old, successor *rig.Server) { old.Follow(t, successor.Addr) },
		"a replica that runs no script until it has synced": func(t *testing.T, old, successor *rig.Server) {
			old.Do(t, "config", "set", "replica-serve-stale-data", "no")
			followInVain(t, old, successor)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := rig.Start(t, rig.Replicated)
			var named atomic.Pointer[rig.Server]
			named.Store(d.Servers[0])
			rdb := d.Client(t, dialling(&named))
			in := newInstance(t, d, rdb)
			openConnections(t, rdb, 5)

			key := newKey("a")
			_, err := onceward.Do(t.Context(), in.Client, key, func(context.Context) (string, error) {
				old, successor := splitBrain(t, d)
				demote(t, old, successor)
				named.Store(successor)
				return "receipt", nil
			})
			must(t, err)

			other := newInstance(t, d, d.Client(t, dialling(&named)))
			rig.Eventually(t, "the result is saved", func() bool {
				status, _ := other.Status(t.Context(), key)
				return status.State == onceward.Done
			})
			wantGrantsFrom(t, in, named.Load())
		})
	}
}

// After two failovers, say, the new primary does not name the first as its predecessor.
func TestClientLeavesAReplacedPrimaryForAnUnrelatedOne(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	old, unrelated := d.Servers[0], rig.Start(t, rig.Single).Servers[0]
	var named atomic.Pointer[rig.Server]
	named.Store(old)
	rdb := d.Client(t, dialling(&named), oneConnection, func(o *redis.UniversalOptions) { o.PoolSize++ })
	var busy errgroup.Group // holds the second connection, which so cannot be closed with the first
	busy.Go(func() error { return rdb.BLPop(t.Context(), 0, "go on").Err() })
	rig.Eventually(t, "a connection is busy", func() bool { return old.Info("blocked_clients") == "1" })
	in := newInstance(t, d, rdb)
	must(t, in.useGuard(t.Context(), "a"))

	splitBrain(t, d)
	named.Store(unrelated)
	wantGrantsFrom(t, in, unrelated)
	old.Do(t, "lpush", "go on", "now")
	must(t, busy.Wait())
	wantGrantsFrom(t, in, unrelated)
}

func TestClientOfAFormerPrimaryDoesNotDialWithEveryTry(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	var named atomic.Pointer[rig.Server]
	named.Store(d.Servers[1])
	in := newInstance(t, d, d.Client(t, dialling(&named), oneConnection))
	connections := func() int {
		count, err := strconv.Atoi(d.Servers[1].Info("total_connections_received"))
		must(t, err)
		return count
	}

	before, began := connections(), time.Now()
	for range 500 {
		if err := in.Check(t.Context()); !errors.Is(err, onceward.ErrUnavailable) {
			t.Fatalf("Check of a replica = %v", err)
		}
	}
	if dials, allowed := connections()-before, 2+int(10*time.Since(began).Seconds()); dials > allowed {
		t.Errorf("%d connections in %v; want ten a second at most", dials, time.Since(began))
	}
}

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
	must(t, busy.Wait())
}
