package runner_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestScriptsAreLoadedAgainAfterAFlush(t *testing.T) {
	for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
		t.Run(string(kind), func(t *testing.T) {
			d := rig.Start(t, kind)
			a := fixture.New(t, d)
			for range 3 {
				key := newKey()
				run := a.Begin(t.Context(), key)
				must.OK(t, d.Admin(t).ScriptFlush(t.Context()).Err())
				run.Succeed("receipt")
				a.WantReplay(key, "receipt", onceward.WithWait(0))
				claimEach(t, a, 50)
			}
		})
	}
}

func TestPassingErrorsAreRiddenOutAndOthersAreNot(t *testing.T) {
	for reply, want := range map[string]error{
		"LOADING the dataset":     nil,
		"READONLY a replica":      nil,
		"TRYAGAIN a slot moves":   nil,
		"CLUSTERDOWN for now":     nil,
		"MASTERDOWN for now":      nil,
		"BUSY running a script":   nil,
		"NOAUTH give a password":  onceward.ErrUnavailable,
		"MISCONF the disk is bad": onceward.ErrUnavailable,
	} {
		t.Run(reply, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, rdb := fixture.InBubble(t)
				a := fixture.On(t, rdb, onceward.Config{})
				a.WantFirst(newKey(), true)
				m.SetError(reply)
				time.AfterFunc(time.Second, func() { m.SetError("") })
				first, err := a.First(t.Context(), order, time.Hour)
				fixture.Is(t, err, want)
				fixture.Equal(t, "first", first, want == nil)
			})
		})
	}
}

// A Cluster of one node, to a plain client, answers as a sharding proxy does.
func TestProxyThatRefusesScriptsAcrossSlots(t *testing.T) {
	d := rig.Start(t, rig.Single, rig.Args("--cluster-enabled", "yes"))
	server := d.Servers[0]
	must.OK(t, server.Client.ClusterAddSlotsRange(t.Context(), 0, rig.Slots-1).Err())
	rig.Eventually(t, "the node serves", func() bool {
		return strings.Contains(server.Client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})

	claimEach(t, fixture.New(t, d, func(c *onceward.Config) { c.BehindProxy = true }), 50)
	fixture.Equal(t, "refusals, when told", server.Info("errorstat_CROSSSLOT"), "")

	untold := fixture.New(t, d).ByOdds()
	claimEach(t, untold, 50)
	claimEach(t, untold, 50)
	fixture.Equal(t, "refusals, when not told", server.Info("errorstat_CROSSSLOT"), "count=1")
}

func wantRefusal(t *testing.T, in *fixture.Instance, want error, texts ...string) {
	t.Helper()
	fixture.Is(t, in.Check(t.Context()), want, texts...)
	fixture.Is(t, in.GoFirst(t.Context(), order).Err(), want, texts...)
	in.WantError(order, want)
}

func TestServerThatMayEvictIsRefused(t *testing.T) {
	d := rig.Start(t, rig.Single, rig.Args("--maxmemory", "100mb"))
	for _, policy := range []string{"volatile-lru", "allkeys-lfu", "volatile-ttl"} {
		d.Servers[0].Do(t, "config", "set", "maxmemory-policy", policy)
		wantRefusal(t, fixture.New(t, d), onceward.ErrUnsafeServer, policy, "noeviction", "AllowEviction")
	}
	fixture.Equal(t, "keys", len(d.Keys(t)), 0)

	allowed := fixture.New(t, d, func(c *onceward.Config) { c.AllowEviction = true })
	must.OK(t, allowed.Check(t.Context()))
	allowed.WantFirst(order, true)

	d.Servers[0].Do(t, "config", "set", "maxmemory", 0) // with no limit, no policy evicts
	fixture.New(t, d).WantRun(order, "receipt")
}

func TestServerThatStartsToEvictIsRefusedUntilItStops(t *testing.T) {
	d := rig.Start(t, rig.Single, rig.Args("--maxmemory", "100mb"))
	a, refused := fixture.New(t, d), onceward.Key{}
	run := a.Begin(t.Context(), order)

	d.Servers[0].Do(t, "config", "set", "maxmemory-policy", "volatile-lru")
	rig.Eventually(t, "the server is refused", func() bool {
		refused = newKey()
		return errors.Is(a.GoFirst(t.Context(), refused).Err(), onceward.ErrUnsafeServer)
	})
	run.Succeed("receipt")
	a.WantState(order, onceward.Done)

	d.Servers[0].Do(t, "config", "set", "maxmemory-policy", "noeviction")
	rig.Eventually(t, "the server is accepted", func() bool { return a.GoFirst(t.Context(), newKey()).Err() == nil })
	a.WantFirst(refused, true)
}

func TestEachPrimaryOfAClusterIsChecked(t *testing.T) {
	d := rig.Start(t, rig.Cluster, rig.Args("--maxmemory", "100mb"))
	evicting := d.Servers[2]
	evicting.Do(t, "config", "set", "maxmemory-policy", "allkeys-lru")
	a := fixture.New(t, d)

	granted := 0
	for _, key := range newKeys(60) {
		if err := a.GoFirst(t.Context(), key).Err(); err == nil {
			granted++
		} else {
			fixture.Is(t, err, onceward.ErrUnsafeServer)
		}
	}
	if held := len(evicting.Client.Keys(t.Context(), d.Prefix+"guard:*").Val()); granted == 0 || held != 0 {
		t.Errorf("%d keys were granted, and the evicting primary holds %d", granted, held)
	}
	fixture.Is(t, a.Check(t.Context()), onceward.ErrUnsafeServer, evicting.Addr)
}

func TestFullServerRunsNothing(t *testing.T) {
	d := rig.Start(t, rig.Single)
	a := fixture.New(t, d)
	a.WantRun(order, "receipt")
	d.Servers[0].Do(t, "config", "set", "maxmemory", 1)

	key := newKey()
	fixture.Is(t, a.GoDo(t.Context(), key, fixture.Never[string](t)).Err(), onceward.ErrUnavailable, "OOM")
	a.WantReplay(order, "receipt")
	d.Servers[0].Do(t, "config", "set", "maxmemory", 0)
	a.WantRun(key, "receipt")
}

// asUser returns an instance whose Redis user may do all but what rules take away.
func asUser(t *testing.T, d *rig.Deployment, rules ...any) *fixture.Instance {
	d.Servers[0].Do(t, append([]any{"acl", "setuser", "shop", "on", ">secret", "~*", "&*", "+@all"}, rules...)...)
	rdb := d.Client(t, func(o *redis.UniversalOptions) { o.Username, o.Password = "shop", "secret" })
	return fixture.On(t, rdb, onceward.Config{Prefix: d.Prefix, Lease: time.Hour, Wait: rig.Patience})
}

func TestServerThatHidesInfoIsRefused(t *testing.T) {
	wantRefusal(t, asUser(t, rig.Start(t, rig.Single), "-@dangerous"), onceward.ErrUnsafeServer, "+info")
}

func TestDuplicateGetsItsAnswerWhereChannelsAreDenied(t *testing.T) {
	d := rig.Start(t, rig.Single)
	a := asUser(t, d, "resetchannels")
	run := a.Begin(t.Context(), order)
	duplicate := a.GoDo(t.Context(), order, fixture.Never[string](t))
	rig.Eventually(t, "the subscription is denied", func() bool { return d.Servers[0].Info("errorstat_NOPERM") != "" })
	fixture.AwaitWaiter(t, d, order)
	run.Succeed("receipt")
	fixture.Equal(t, "the duplicate's answer", duplicate.Value(), "receipt")
}

func TestLeastPrivilegedUserOverTLS(t *testing.T) {
	a := fixture.New(t, rig.Shared(t, rig.Secure))
	must.OK(t, a.Check(t.Context()))
	a.WantFirst(order, true)
	a.WantRun(order, "receipt")
	a.WantState(order, onceward.Done)
}
