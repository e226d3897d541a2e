package failover

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/observe"
)

// Each service is imitated by rewriting the answers of a real server.

func imitating(t *testing.T, d *rig.Deployment, rewrite rig.Rewrite, settings ...func(*onceward.Config)) *instance {
	t.Helper()
	return newInstance(t, d, d.Client(t, rig.Rewriting(rewrite)), settings...)
}

func wantServes(t *testing.T, in *instance) {
	t.Helper()
	must.OK(t, in.Check(t.Context()))
	for round := range 3 { // each after a health check has fallen due
		in.useEveryTool(t, strconv.Itoa(round))
		time.Sleep(1100 * time.Millisecond)
	}
	must.OK(t, in.Check(t.Context()))
}

func wantRefused(t *testing.T, in *instance, fix string) {
	t.Helper()
	fixture.Is(t, in.Check(t.Context()), onceward.ErrUnsafeServer, fix)
	for subject := range 10 {
		fixture.Is(t, in.useGuard(t.Context(), strconv.Itoa(subject)), onceward.ErrUnsafeServer, fix)
	}
}

func needing(replicas int) func(*onceward.Config) {
	return func(c *onceward.Config) { c.MinReplicas = replicas }
}

func TestServerThatShowsLittleOfItselfIsServed(t *testing.T) {
	t.Parallel()
	for name, rewrite := range map[string]rig.Rewrite{
		"no replication section": rig.EditingInfo(`(?s)# Replication.*`, ""),
		"no IDs":                 rig.EditingInfo(`(master_replid2?|run_id|uptime_in_seconds):\w+\r\n`, ""),
		"a zero ID":              rig.EditingInfo(`master_replid:\w+`, "master_replid:"+strings.Repeat("0", 40)),
		"a placeholder replica":  rig.EditingInfo(`connected_slaves:0`, "connected_slaves:1\r\nslave0:ip=0.0.0.0,port=0,state=online,offset=0,lag=0\r\nrepl_backlog_active:1"),
	} {
		for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
			t.Run(name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				d := rig.Shared(t, kind)
				wantServes(t, imitating(t, d, rewrite))
				fixture.Is(t, imitating(t, d, rewrite, needing(1)).Check(t.Context()), onceward.ErrUnavailable, "MinReplicas")
			})
		}
	}
}

func TestServerWithAReplicaButNoWaitIsServedUnlessReplicasAreNeeded(t *testing.T) {
	t.Parallel()
	for _, kind := range []rig.Kind{rig.Sentinel, rig.ClusterWithReplicas} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d, noWait := rig.Shared(t, kind), rig.Answering("wait", "-ERR unknown command 'wait'")
			wantServes(t, imitating(t, d, noWait))
			wantRefused(t, imitating(t, d, noWait, needing(1)), "MinReplicas")
		})
	}
}

func TestServerThatCannotBeReliedOnIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	d, hidden := rig.Shared(t, rig.Single), rig.EditingInfo(`(?s).*`, "")
	wantRefused(t, imitating(t, d, hidden), "AllowEviction")
	wantRefused(t, imitating(t, d, rig.EditingInfo("role:master", "role:active-replica")), "active replica")

	node := *rig.Shared(t, rig.Cluster)
	node.Kind, node.Addrs = rig.Single, node.Addrs[:1]
	wantRefused(t, newInstance(t, &node, node.Client(t)), "NewClusterClient")

	wantServes(t, imitating(t, d, hidden, func(c *onceward.Config) { c.AllowEviction = true }))
}

func TestCheckFindsEachCommandThatTheACLDenies(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single)
	optional := []string{"+ping", "+scan", "+publish", "+subscribe", "+asking", "+cluster|slots", "+cluster|shards", "+rename", "+mget", "+msetex"}
	for rule := range strings.FieldsSeq(keys.ACLCommands) {
		if slices.Contains(optional, rule) {
			continue
		}
		d.Servers[0].Do(t, "acl", "setuser", "shop", "on", ">secret", "~*", "+@all", "-"+rule[1:])
		d.Servers[0].Do(t, "script", "flush")
		in := newInstance(t, d, d.Client(t, func(o *redis.UniversalOptions) { o.Username, o.Password = "shop", "secret" }))
		fixture.Is(t, in.Check(t.Context()), onceward.ErrUnsafeServer, rule)
	}
}

func TestGrantsGoOnWhileAReplicaLoadsAFullSync(t *testing.T) {
	t.Parallel()
	d, replica := rig.Start(t, rig.Single), rig.Start(t, rig.Single, rig.Args("--key-load-delay", "200000")).Servers[0]
	primary, witness := d.Servers[0], new(fixture.Witness)
	for i := range 1000 {
		primary.Do(t, "set", i, "")
	}
	in := newInstance(t, d, d.Client(t), func(c *onceward.Config) { c.Observer, c.ReplicaWait = witness, time.Second })
	in.useEveryTool(t, "before")
	replica.Follow(t, primary.Addr)
	rig.Eventually(t, "the replica is loading", func() bool { return primary.OnlineReplicas() == 1 })
	wantServes(t, in)
	fixture.Equal(t, "times that it was counted", len(witness.Events(observe.ReplicaOnline)), 0)
}

func TestReplicaOfANewPairCountsFromTheFirstGrant(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Replicated)
	in := imitating(t, d, rig.EditingInfo(`,offset=\d+`, ",offset=0"), needing(1), func(c *onceward.Config) { c.ReplicaWait = time.Second })
	rig.Eventually(t, "the replica confirms a trial", func() bool { return in.Check(t.Context()) == nil })
	d.Servers[1].Pause(t)
	fixture.Is(t, in.useGuard(t.Context(), "a"), onceward.ErrUnavailable)
}

func TestFullServerLetsWhatItGrantedEnd(t *testing.T) {
	t.Parallel()
	for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := rig.Start(t, kind)
			a := fixture.New(t, d, func(c *onceward.Config) { c.Lease = 3 * time.Second })
			in, large := newInstance(t, d, d.Client(t)), strings.Repeat("x", 20<<10)
			in.useEveryTool(t, "a")
			must.OK(t, in.window.Reset(t.Context(), "a"))
			held, err := must.Get(lock.New(a.Client, lock.Config{})).Lock(t.Context(), "held")
			must.OK(t, err)
			var each [4]onceward.Key
			var runs [4]*fixture.Run
			for i := range runs {
				each[i] = newKey(strconv.Itoa(i))
				runs[i] = a.Begin(t.Context(), each[i])
			}
			for _, s := range d.Servers {
				s.Do(t, "config", "set", "maxmemory", 1)
			}

			for tool, use := range uses {
				if err := use(in, t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "OOM") {
					t.Errorf("%s on a full server: %v", tool, err)
				}
			}
			time.Sleep(3500 * time.Millisecond) // so that all have had to renew
			must.OK(t, errors.Join(runs[0].Context.Err(), held.Unlock(t.Context())))
			runs[0].Succeed("receipt")
			runs[1].Succeed(large)
			fixture.Is(t, runs[2].End("", onceward.NotDone(io.EOF)).Err(), io.EOF)
			fixture.Is(t, runs[3].End("", io.EOF).Err(), io.EOF)
			a.WantReplay(each[0], "receipt", onceward.WithWait(0))
			a.WantReplay(each[1], large, onceward.WithWait(0))
			a.WantState(each[2], onceward.Absent)
			must.OK(t, a.Resolve(t.Context(), each[3], onceward.Happened("found")))
		})
	}
}

func TestCallsFailAtOnceWhenRedisHasBeenAwayForTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := miniredis.NewMiniRedis()
		defer m.Close()
		var away atomic.Bool
		var dials atomic.Int64
		rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: func(context.Context, string, string) (net.Conn, error) {
			if dials.Add(1); away.Load() {
				return nil, syscall.ECONNREFUSED
			}
			return m.Dial()
		}})
		defer rdb.Close()
		a := fixture.On(t, rdb, onceward.Config{})
		fail := func() time.Duration {
			began := time.Now()
			fixture.Is(t, a.GoFirst(t.Context(), newKey("a")).Err(), syscall.ECONNREFUSED)
			return time.Since(began)
		}
		away.Store(true)
		fixture.Equal(t, "the first call's wait", fail().Truncate(time.Second), 2*time.Second)
		for range 100 {
			fixture.Equal(t, "a later call's wait", fail().Truncate(10*time.Millisecond), 0)
		}

		before := dials.Load()
		time.Sleep(time.Second)
		fixture.Equal(t, "probes in a second with no call", dials.Load()-before, 10)
		away.Store(false)
		a.WantFirst(newKey("a"), true)
	})
}
