package failover

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// slotMapClient spreads the slots evenly over plain servers, which know nothing of slots.
// NewFailoverClusterClient is such a client, with the one server that Sentinel names.
func slotMapClient(t *testing.T, primaries func() []*rig.Server) *redis.ClusterClient {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: func(context.Context) (slots []redis.ClusterSlot, _ error) {
			servers := primaries()
			each := 16384 / len(servers)
			for i, s := range servers {
				slots = append(slots, redis.ClusterSlot{Start: i * each, End: (i+1)*each - 1, Nodes: []redis.ClusterNode{{Addr: s.Addr}}})
			}
			return slots, nil
		},
	})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func TestKeysOfASilentShardAreNotSentToAnother(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single)
	shards := []*rig.Server{d.Servers[0], rig.Start(t, rig.Single).Servers[0]}
	in := newInstance(t, d, slotMapClient(t, func() []*rig.Server { return shards }))
	key := newKey("a")
	_, err := in.First(t.Context(), key, time.Hour)
	must.OK(t, err)

	holder := shards[len(shards[1].Client.Keys(t.Context(), "*guard*").Val())]
	holder.Pause(t)
	for _, key := range []onceward.Key{newKey("a"), key} { // the first finds out that the shard is silent
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		first, err := in.First(ctx, key, time.Hour)
		cancel()
		if !errors.Is(err, onceward.ErrUnavailable) {
			t.Fatalf("First while its shard is silent = %v, %v; want ErrUnavailable", first, err)
		}
	}
	holder.Resume(t)
	in.useEveryTool(t, "a")
}

func TestReplacedPrimaryGrantsNothingToAClientWithAnOldSlotMap(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"busy", "new", "idle"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			d, named := startNamed(t)
			rdb := slotMapClient(t, named.primaries)
			must.OK(t, rdb.Ping(t.Context()).Err()) // loads the map
			in := newInstance(t, d, rdb)
			must.OK(t, in.useGuard(t.Context(), "a"))
			if client == "new" {
				in = newInstance(t, d, rdb)
			}

			_, successor := splitBrain(t, d)
			if client == "idle" { // it sees the replica go, and makes no call while grants are held back
				must.OK(t, in.Check(t.Context()))
				time.Sleep(3500 * time.Millisecond)
			}
			named.Store(successor)
			wantGrantsFrom(t, in, successor)
		})
	}
}

func TestPrimaryThatCameAndWentWhileAClientWasIdleGrantsNothing(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	rdb := slotMapClient(t, named.primaries)
	in := newInstance(t, d, rdb)
	must.OK(t, in.useGuard(t.Context(), "a"))

	_, second := splitBrain(t, d)
	third := addReplica(t, second)
	named.Store(second)
	must.OK(t, newInstance(t, d, rdb).Check(t.Context())) // loads the map
	must.OK(t, newInstance(t, d, rdb).useGuard(t.Context(), "a"))
	third.Do(t, "replicaof", "no", "one")
	rig.Eventually(t, "the second primary is alone", func() bool { return second.OnlineReplicas() == 0 })
	named.Store(third)
	wantGrantsFrom(t, in, third)
}

func TestClusterFailoverIsFollowedThoughTheSlotMapNeverChanges(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.ClusterWithReplicas)
	shard := d.Settle(t, "{a}")
	slots, err := shard.Primary.Client.ClusterSlots(t.Context()).Result() //nolint:staticcheck // Redis 6.2 has no other.
	must.OK(t, err)
	rdb := redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) { return slots, nil },
	})
	t.Cleanup(func() { _ = rdb.Close() })
	in := newInstance(t, d, rdb)
	must.OK(t, in.useGuard(t.Context(), "a"))

	shard.Primary.Kill()
	successor, _ := d.FailOver(t, shard)
	wantGrantsFrom(t, in, successor)
}
