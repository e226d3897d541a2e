package failover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/observe"
	"github.com/onceward/onceward/token"
)

// A forgetful is a deployment, and a way to make the server of the subject "a" forget.
type forgetful struct {
	kind    rig.Kind
	args    []string
	prepare func(t *testing.T, shard rig.Shard) // before what is to be forgotten
	forget  func(t *testing.T, d *rig.Deployment, shard rig.Shard)
	lost    bool
}

func restart(t *testing.T, _ *rig.Deployment, shard rig.Shard) { shard.Primary.Restart(t) }

var forgetting = map[string]forgetful{
	"an empty restart":                      {kind: rig.Single, forget: restart, lost: true},
	"an empty restart in a Cluster":         {kind: rig.Cluster, forget: restart, lost: true},
	"an empty restart before Sentinel acts": {kind: rig.Sentinel, forget: restart, lost: true},
	"a restart from the append-only file":   {kind: rig.Single, args: []string{"--appendonly", "yes", "--appendfsync", "always"}, forget: restart},
	"a restart from a snapshot": {
		kind: rig.Single, forget: restart, lost: true,
		prepare: func(t *testing.T, shard rig.Shard) { shard.Primary.Do(t, "save") },
	},
	"a failover that no replica confirmed":              {kind: rig.Sentinel, prepare: cutOffReplica, forget: failOver, lost: true},
	"a failover that no replica confirmed in a Cluster": {kind: rig.ClusterWithReplicas, prepare: cutOffReplica, forget: failOver, lost: true},
}

func cutOffReplica(_ *testing.T, shard rig.Shard) { shard.Primary.Replication.Refuse() }

func failOver(t *testing.T, d *rig.Deployment, shard rig.Shard) {
	shard.Primary.Kill()
	d.FailOver(t, shard)
}

func TestLivingHoldersKeepWhatTheyHaveWhenRedisForgets(t *testing.T) {
	t.Parallel()
	rig.Slow(t)
	for name, how := range forgetting {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			how.test(t)
		})
	}
}

// The holders' lease outlasts a slow restart. Each rival's is as long as it is to wait.
func (how forgetful) test(t *testing.T) {
	const lease = 24 * time.Second
	d := rig.Start(t, how.kind, rig.Args(how.args...), rig.Tapped())
	shard, witness := d.Settle(t, "{a}"), new(fixture.Witness)
	holder := newInstance(t, d, d.Client(t), func(c *onceward.Config) {
		c.Lease, c.ReplicaWait, c.Observer, c.Logger = lease, time.Second, witness, slog.New(slog.NewTextHandler(witness, nil))
	})
	owner := ownerOn(t, d, shard, holder)
	spent := must.Get(holder.tokens.Issue(t.Context(), owner))
	if how.prepare != nil {
		how.prepare(t, shard)
	}
	must.OK(t, holder.tokens.Consume(t.Context(), owner, spent))
	finished, running := newKey("a"), newKey("a")
	must.Get(onceward.Do(t.Context(), holder.Client, finished, fixture.Return("receipt", nil)))
	run := fixture.Begin(t, func(fn func(context.Context) (string, error)) (string, error) {
		return onceward.Do(t.Context(), holder.Client, running, fn)
	})
	held := must.Get(must.Get(lock.New(holder.Client, lock.Config{})).Lock(t.Context(), "{a}"))
	time.Sleep(1100 * time.Millisecond)
	must.OK(t, holder.useGuard(t.Context(), "a")) // with a health check

	how.forget(t, d, shard)
	rig.Eventually(t, "the holder has noticed", func() bool { return holder.useGuard(t.Context(), "a") == nil })

	// A Client that starts now has only the word that the holder has left.
	rival := newInstance(t, d, d.Client(t))
	locking := fixture.Go(t, func() (*lock.Held, error) { return rival.locks.TryLock(t.Context(), "{a}") })
	_, err := onceward.Do(t.Context(), rival.Client, running, fixture.Never[string](t), onceward.WithWait(0))
	fixture.Is(t, err, onceward.ErrInProgress)
	fixture.Is(t, locking.Err(), lock.ErrHeld)
	must.OK(t, errors.Join(run.Context.Err(), held.Unlock(t.Context())))
	run.Succeed("receipt")

	hasty := newInstance(t, d, d.Client(t), func(c *onceward.Config) { c.Lease = time.Second })
	found, err := onceward.Do(t.Context(), hasty.Client, finished, fixture.Never[string](t),
		onceward.WithReconcile(func(context.Context, onceward.UnknownRun) (string, error) { return "receipt", nil }))
	fixture.Equal(t, "the answer of the hook or the record", fmt.Sprint(found, err), "receipt<nil>")
	want, reports := token.ErrUsed, 0
	if how.lost {
		want, reports = token.ErrInvalid, 1
	}
	fixture.Is(t, hasty.tokens.Consume(t.Context(), owner, spent), want)
	must.OK(t, hasty.tokens.Consume(t.Context(), owner, must.Get(hasty.tokens.Issue(t.Context(), owner))))
	fixture.Equal(t, "events", len(witness.Events(observe.DataLost)), reports)
	fixture.Equal(t, "log lines", strings.Count(witness.Log(), "may have lost writes"), reports)
}

// ownerOn returns an owner whose tokens are kept in shard.
func ownerOn(t *testing.T, d *rig.Deployment, shard rig.Shard, in *instance) token.Owner {
	for {
		owner := token.Owner{Subject: onceward.NewID()}
		if key := must.Get(owner.Key(must.Get(in.tokens.Issue(t.Context(), owner)))); d.Settle(t, key.Scope).Primary == shard.Primary {
			return owner
		}
	}
}

func TestOrdinaryFailoverAndFirstStartHoldNobodyUp(t *testing.T) {
	t.Parallel()
	rig.Slow(t)
	for _, kind := range []rig.Kind{rig.Sentinel, rig.ClusterWithReplicas} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := rig.Start(t, kind)
			in := newInstance(t, d, d.Client(t), func(c *onceward.Config) { c.Lease = time.Hour })
			shard := d.Settle(t, "{a}")
			owner := ownerOn(t, d, shard, in)
			issued := must.Get(in.tokens.Issue(t.Context(), owner))
			failOver(t, d, shard)
			rig.Eventually(t, "service returns", func() bool { return in.useGuard(t.Context(), "a") == nil })
			must.OK(t, fixture.Go(t, func() (bool, error) { return true, doWith("")(in, t.Context(), "a") }).Err())
			must.OK(t, in.tokens.Consume(t.Context(), owner, issued))
		})
	}
}

func TestFlushAndEvictionsAreReportedAndHoldNobodyUp(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single, rig.Args("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-random"))
	a := fixture.New(t, d, func(c *onceward.Config) { c.AllowEviction, c.Lease = true, 6*time.Second })
	key := newKey("a")
	run := a.Begin(t.Context(), key)
	d.Servers[0].Do(t, "flushall")
	fixture.New(t, d, func(c *onceward.Config) { c.AllowEviction = true }).WantRun(newKey("a"), "at once, though its lease is an hour")
	rig.Eventually(t, "the flush is reported", func() bool { return len(a.Events(observe.Flushed)) == 1 })
	rig.Eventually(t, "the run writes its record back", func() bool { return a.StatusOf(key).State == onceward.Running })
	run.Succeed("receipt")

	d.Servers[0].Do(t, "config", "set", "maxmemory", 1)
	rig.Eventually(t, "a key is evicted", func() bool { return d.Servers[0].Info("evicted_keys") != "0" })
	d.Servers[0].Do(t, "config", "set", "maxmemory", "100mb")
	rig.Eventually(t, "the evictions are reported", func() bool {
		a.WantFirst(newKey("a"), true)
		return len(a.Events(observe.Evicted)) == 1
	})
}
