package failover

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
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
			d, named := startNamed(t)
			rdb := d.Client(t, named.dial)
			in := newInstance(t, d, rdb)
			openConnections(t, rdb, 5)

			key := newKey("a")
			_, err := onceward.Do(t.Context(), in.Client, key, func(context.Context) (string, error) {
				old, successor := splitBrain(t, d)
				demote(t, old, successor)
				named.Store(successor)
				return "receipt", nil
			})
			must.OK(t, err)

			other := newInstance(t, d, d.Client(t, named.dial))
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
	d, named := startNamed(t)
	unrelated := rig.Start(t, rig.Single).Servers[0]
	rdb := d.Client(t, named.dial, oneConnection, func(o *redis.UniversalOptions) { o.PoolSize++ })
	undo := borrowConnection(t, rdb) // so that it cannot be closed with the other
	in := newInstance(t, d, rdb)
	must.OK(t, in.useGuard(t.Context(), "a"))

	splitBrain(t, d)
	named.Store(unrelated)
	wantGrantsFrom(t, in, unrelated)
	undo()
	wantGrantsFrom(t, in, unrelated)
}

func TestClientLeavesAReplacedPrimaryThatWasNamedAgainByMistake(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	old, successor := splitBrain(t, d)
	addReplica(t, successor) // or a new connection would be tried anyway
	named.Store(successor)
	in := newInstance(t, d, d.Client(t, named.dial, oneConnection))
	wantGrantsFrom(t, in, successor)

	named.Store(old)
	successor.Do(t, "client", "kill", "type", "normal")
	rig.Eventually(t, "the replaced primary is reached", func() bool {
		return strings.Contains(fmt.Sprint(in.Check(t.Context())), "has been replaced")
	})
	named.Store(successor)
	must.OK(t, in.useGuard(t.Context(), "a"))
}

// With PoolFIFO, each look at the server can take the one connection and each call the other.
func TestClientLeavesADemotedPrimaryThatOnlyItsCallsReach(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	rdb := d.Client(t, named.dial, twoInTurn)
	in, key := newInstance(t, d, rdb), newKey("a")
	charge := func(context.Context) (string, error) { return onceward.NewID(), nil }
	receipt, err := onceward.Do(t.Context(), in.Client, key, charge)
	must.OK(t, err)

	old, successor := splitBrain(t, d)
	old.Follow(t, successor.Addr)
	d.Settle(t, "")
	named.Store(successor)
	stale, good := borrowConnection(t, rdb), borrowConnection(t, rdb)
	stale()
	good()
	if replay, err := onceward.Do(t.Context(), in.Client, key, charge); replay != receipt || err != nil {
		t.Errorf("a replay, which writes nothing = %q, %v; want %q", replay, err, receipt)
	}
}

func TestClientDoesNotWaitForItsConnectionsToAFrozenPrimary(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	rdb := d.Client(t, named.dial, func(o *redis.UniversalOptions) { o.ReadTimeout = -1 })
	in := newInstance(t, d, rdb)
	openConnections(t, rdb, 5)
	must.OK(t, in.useGuard(t.Context(), "a"))

	old, successor := splitBrain(t, d)
	must.OK(t, in.Check(t.Context())) // sees the replica go
	old.Pause(t)
	named.Store(successor)
	time.Sleep(3500 * time.Millisecond) // until a new connection is due
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience/2)
	defer cancel()
	must.OK(t, in.useGuard(ctx, "a"))
}

func TestClientOfAFormerPrimaryDoesNotDialWithEveryTry(t *testing.T) {
	t.Parallel()
	d, named := startNamed(t)
	named.Store(d.Servers[1])
	in := newInstance(t, d, d.Client(t, named.dial, oneConnection))
	connections := func() int {
		count, err := strconv.Atoi(d.Servers[1].Info("total_connections_received"))
		must.OK(t, err)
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
