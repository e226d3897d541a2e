package runner_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
	"github.com/onceward/onceward/token"
)

func impatient(c *onceward.Config) { c.ReplicaWait = 50 * time.Millisecond }

func minReplicas(n int) fixture.Setting { return func(c *onceward.Config) { c.MinReplicas = n } }

// A grant is a call that must not succeed until a replica has its change.
type grant struct {
	script *lua.Script
	call   func(context.Context) error
}

// grants prepares one of each kind on d, to be made by in.
func grants(t *testing.T, d *rig.Deployment, in *fixture.Instance) []grant {
	patient, owner, unknown := fixture.New(t, d), token.Owner{Subject: "user-7"}, newKey()
	patient.Fail(unknown)
	issuer, err := token.New(patient.Client, token.Config{})
	must.OK(t, err)
	issued, err := issuer.Issue(t.Context(), owner)
	must.OK(t, err)
	tokens, err := token.New(in.Client, token.Config{})
	must.OK(t, err)

	return []grant{
		{lua.GuardClaim, func(ctx context.Context) error { return fixture.Err(in.First(ctx, newKey(), time.Hour)) }},
		{lua.RecordClaim, func(ctx context.Context) error {
			return fixture.Err(onceward.Do(ctx, in.Client, newKey(), fixture.Return(1, nil)))
		}},
		{lua.RecordResolve, func(ctx context.Context) error { return in.Resolve(ctx, unknown, onceward.Happened(1)) }},
		{lua.RecordIssue, func(ctx context.Context) error { return fixture.Err(tokens.Issue(ctx, owner)) }},
		{lua.RecordClaim, func(ctx context.Context) error { return tokens.Consume(ctx, owner, issued) }},
		{lua.GuardForget, func(ctx context.Context) error { return in.Forget(ctx, order) }},
	}
}

// wantHeldUp checks that call returns only once the paused replica is back.
func wantHeldUp[T any](t *testing.T, d *rig.Deployment, call *fixture.Pending[T]) {
	t.Helper()
	rig.Eventually(t, "the call waits", func() bool { return call.Returned() || d.Servers[0].Info("blocked_clients") == "1" })
	fixture.Equal(t, "it returned without the replica", call.Returned(), false)
	d.Servers[1].Resume(t)
	must.OK(t, call.Err())
}

func TestEveryGrantWaitsForTheReplica(t *testing.T) {
	d := rig.Start(t, rig.Replicated)
	a := fixture.New(t, d)
	for _, g := range grants(t, d, a) {
		fixture.Script(t, d, g.script)
		d.Servers[1].Pause(t)
		wantHeldUp(t, d, fixture.Go(t, func() (bool, error) { return true, g.call(t.Context()) }))
	}

	run := a.Begin(t.Context(), order)
	d.Servers[1].Pause(t)
	wantHeldUp(t, d, run.End("receipt", nil))
}

// From Redis 7.2, WAIT covers only what its own connection wrote, and a resend is on another.
func TestResentGrantFailsIfTheReplicaIsLate(t *testing.T) {
	d := rig.Start(t, rig.Replicated)
	for i := range grants(t, d, fixture.New(t, d)) {
		a := fixture.New(t, d, impatient)
		g := grants(t, d, a)[i]
		lost := a.Relay.DropReply(fixture.Script(t, d, g.script))
		d.Servers[1].Pause(t)
		fixture.Is(t, g.call(t.Context()), onceward.ErrUnavailable, "no replica confirmed")
		lost.Wait(t)
		d.Servers[1].Resume(t)
	}
}

func TestLateReplicaFailsOnlyGrantsAndLeavesNoRepeat(t *testing.T) {
	d := rig.Start(t, rig.Replicated)
	a, b, key := fixture.New(t, d, impatient), fixture.New(t, d), newKey()
	b.WantFirst(order, true)
	b.WantRun(order, "receipt")

	d.Servers[1].Pause(t)
	fixture.Is(t, a.GoFirst(t.Context(), key).Err(), onceward.ErrUnavailable)
	a.WantError(key, onceward.ErrUnavailable)
	a.WantFirst(order, false)
	a.WantReplay(order, "receipt")

	d.Servers[1].Resume(t)
	must.OK(t, a.Shutdown(t.Context()))
	b.WantFirst(key, true)
	b.WantRun(key, "receipt", onceward.WithWait(0))
}

func TestRenewalCountsOnlyOnceTheReplicaHasIt(t *testing.T) {
	rig.Slow(t)
	d := rig.Start(t, rig.Replicated)
	run := fixture.New(t, d, func(c *onceward.Config) { c.Lease, c.ReplicaWait = 6*time.Second, time.Second }).Begin(t.Context(), order)
	d.Servers[1].Pause(t)
	rig.Eventually(t, "the run is cancelled", func() bool { return run.Context.Err() != nil })
	fixture.Is(t, context.Cause(run.Context), onceward.ErrLeaseLost)
}

func TestReplicaWaitEndsBeforeTheReadTimeout(t *testing.T) {
	d := rig.Start(t, rig.Replicated)
	rdb := d.Client(t, func(o *redis.UniversalOptions) { o.ReadTimeout = 2 * time.Second })
	a := fixture.On(t, rdb, onceward.Config{Prefix: d.Prefix, ReplicaWait: time.Hour})
	fixture.Script(t, d, lua.GuardClaim)
	d.Servers[1].Pause(t)
	fixture.Is(t, a.GoFirst(t.Context(), order).Err(), onceward.ErrUnavailable, "no replica confirmed")
}

func TestMinReplicasIsHowManyMustConfirm(t *testing.T) {
	d := rig.Start(t, rig.Replicated, rig.Replicas(2))
	wantRefusal(t, fixture.New(t, d, minReplicas(3)), onceward.ErrUnavailable, "MinReplicas")
	fixture.Equal(t, "keys", len(d.Keys(t)), 0)

	d.Servers[1].Pause(t)
	fixture.New(t, d).WantFirst(newKey(), true)
	wantHeldUp(t, d, fixture.New(t, d, minReplicas(2)).GoFirst(t.Context(), order))
}

func TestPrimaryCarriesOnAloneUnlessMinReplicasIsSet(t *testing.T) {
	rig.Slow(t)
	d := rig.Start(t, rig.Replicated)
	relaxed, strict := fixture.New(t, d, impatient), fixture.New(t, d, impatient, minReplicas(1))
	must.OK(t, relaxed.Check(t.Context()))
	must.OK(t, strict.Check(t.Context()))
	fixture.Equal(t, "the log with a replica", relaxed.Log(), "")

	d.Servers[1].Kill()
	rig.Eventually(t, "the replica is gone", func() bool { return d.Servers[0].OnlineReplicas() == 0 })
	relaxed.WantFirst(order, true)
	relaxed.WantRun(order, "receipt")
	fixture.Equal(t, "events", len(relaxed.Events(observe.PrimaryAlone)), 1)
	fixture.Equal(t, "warnings", strings.Count(relaxed.Log(), "no replica online"), 1)

	for range 2 { // as it finds out, and once it knows
		fixture.Is(t, strict.GoFirst(t.Context(), newKey()).Err(), onceward.ErrUnavailable, "MinReplicas")
	}
}

func TestGrantsWaitForAReplicaThatJoins(t *testing.T) {
	rig.Slow(t)
	d := rig.Start(t, rig.Single, rig.Args("--repl-diskless-sync-delay", "3600"))
	d.Servers = append(d.Servers, rig.Start(t, rig.Single).Servers...)
	a, primary, replica := fixture.New(t, d), d.Servers[0], d.Servers[1]
	a.WantFirst(newKey(), true)

	replica.Follow(t, primary.Addr)
	rig.Eventually(t, "the replica is joining", func() bool { return primary.Info("connected_slaves") == "1" })
	must.OK(t, a.Check(t.Context()))
	a.WantFirst(newKey(), true)
	fixture.Equal(t, "events while it joins", len(a.Events(observe.ReplicaOnline)), 0)

	primary.Do(t, "config", "set", "repl-diskless-sync-delay", 0)
	rig.Eventually(t, "the replica is noticed", func() bool {
		a.WantFirst(newKey(), true)
		return len(a.Events(observe.ReplicaOnline)) == 1
	})
	replica.Pause(t)
	wantHeldUp(t, d, a.GoFirst(t.Context(), order))
}

func TestClientOfAReplicaIsRefused(t *testing.T) {
	d := *rig.Shared(t, rig.Replicated)
	d.Addrs = []string{d.Servers[1].Addr}
	fixture.Is(t, fixture.New(t, &d).Check(t.Context()), onceward.ErrUnavailable, "is a replica")
}
