package failover

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

// onEachFailover gives each test servers of its own.
func onEachFailover(t *testing.T, test func(t *testing.T, d *rig.Deployment)) {
	t.Helper()
	for _, kind := range []rig.Kind{rig.Sentinel, rig.ClusterWithReplicas} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, rig.Start(t, kind, rig.Tapped()))
		})
	}
}

// bySlotMap makes a client of Sentinel with NewFailoverClusterClient.
func bySlotMap(o *redis.UniversalOptions) { o.IsClusterMode = true }

// A killed primary refuses connections; a frozen one, like a lost machine, says nothing at all.
// It does not run beside the package's other tests, whose load it would measure.
func TestServiceReturnsWithinTwoSecondsOfAPromotion(t *testing.T) {
	onEachFailover(t, func(t *testing.T, d *rig.Deployment) {
		var probes []*rig.Probe
		for _, rdb := range []redis.UniversalClient{d.Client(t), d.Client(t, bySlotMap)} {
			in := newInstance(t, d, rdb, func(c *onceward.Config) { c.ReplicaWait = 0 })
			probes = append(probes, rig.StartProbe(t, func(ctx context.Context) error { return in.useGuard(ctx, "a") }))
		}
		for _, fault := range []struct {
			name   string
			strike func(*rig.Server)
		}{
			{"killed", (*rig.Server).Kill},
			{"frozen", func(s *rig.Server) { s.Pause(t) }},
		} {
			// A stall of the whole machine can spoil one measurement, but hardly three.
			var took []time.Duration
			for len(took) == 0 || slices.Min(took) > 2*time.Second {
				if len(took) == 3 {
					t.Fatalf("primary %s: service returned after %v", fault.name, took)
				}
				shard := d.Settle(t, "{a}")
				fault.strike(shard.Primary)
				successor, promoted := d.FailOver(t, shard)
				for _, probe := range probes {
					probe.AwaitSuccess(t)
				}
				took = append(took, time.Since(promoted))
				d.Rejoin(t, shard.Primary, successor)
			}
			t.Logf("primary %s: service returned after %v", fault.name, took)
		}
	})
}

func TestFailoverKeepsWhatWasGrantedAndGivesBackWhatWasNot(t *testing.T) {
	t.Parallel()
	onEachFailover(t, func(t *testing.T, d *rig.Deployment) {
		ctx := t.Context()
		in, other := newInstance(t, d, d.Client(t)), newInstance(t, d, d.Client(t, bySlotMap))
		other.useEveryTool(t, "before")
		guarded, unconfirmed, running := newKey("a"), newKey("a"), newKey("a")
		shard := d.Settle(t, "{a}")
		_, err := in.First(ctx, guarded, time.Hour)
		must.OK(t, err)
		held, err := in.locks.Lock(ctx, "{a}")
		must.OK(t, err)

		_, err = onceward.Do(ctx, in.Client, running, func(context.Context) (string, error) {
			shard.Primary.Replication.Hang()
			if first, err := in.First(ctx, unconfirmed, time.Hour); !errors.Is(err, onceward.ErrUnavailable) {
				t.Errorf("First with replication stalled = %v, %v; want ErrUnavailable", first, err)
			}
			shard.Primary.Kill()
			return "receipt", nil
		})
		must.OK(t, err)
		successor, _ := d.FailOver(t, shard)
		d.Rejoin(t, shard.Primary, successor)
		d.Settle(t, "{a}")

		for key, want := range map[onceward.Key]bool{guarded: false, unconfirmed: true} {
			if first, err := other.First(ctx, key, time.Hour); first != want || err != nil {
				t.Errorf("First after the failover = %v, %v; want %v", first, err, want)
			}
		}
		result, err := onceward.Do(ctx, other.Client, running, func(context.Context) (string, error) { return "a second run", nil })
		if result != "receipt" || err != nil {
			t.Errorf("Do after the failover = %q, %v; want the first receipt", result, err)
		}
		if _, err := other.locks.TryLock(ctx, "{a}"); !errors.Is(err, lock.ErrHeld) {
			t.Errorf("TryLock after the failover = %v; want ErrHeld", err)
		}
		must.OK(t, held.Unlock(ctx))
		next, err := other.locks.TryLock(ctx, "{a}")
		must.OK(t, err)
		if next.Fence() <= held.Fence() {
			t.Errorf("the fence went from %d to %d", held.Fence(), next.Fence())
		}
		in.useEveryTool(t, "a")
	})
}

func TestSuccessorThatEvictsIsRefused(t *testing.T) {
	t.Parallel()
	onEachFailover(t, func(t *testing.T, d *rig.Deployment) {
		in := newInstance(t, d, d.Client(t))
		shard := d.Settle(t, "{a}")
		shard.Replicas[0].Do(t, "config", "set", "maxmemory", "1gb")
		shard.Replicas[0].Do(t, "config", "set", "maxmemory-policy", "volatile-lru")
		must.OK(t, in.useGuard(t.Context(), "a"))
		shard.Primary.Kill()
		d.FailOver(t, shard)
		rig.Eventually(t, "the successor is refused", func() bool {
			_, err := in.First(t.Context(), newKey("a"), time.Hour)
			if err == nil {
				t.Fatal("a server that evicts granted a key")
			}
			return errors.Is(err, onceward.ErrUnsafeServer)
		})
	})
}
