package onceward_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

// largeResult is stored by way of a staging key, and replayed by a plain GET.
var largeResult = strings.Repeat("receipt ", 25_000)

func wantNoStagingKey(t *testing.T, d *rig.Deployment) {
	t.Helper()
	for _, name := range d.Keys(t) {
		fixture.Equal(t, "a staging key is left", strings.Contains(name, "staging:"), false)
	}
}

func (suite) ResultsOfEverySizeAreKeptForTheirRetention(t *testing.T, d *rig.Deployment) {
	const head = 33 // bytes of a done record before its value
	a, codec := fixture.New(t, d), onceward.WithCodec(plainText{})
	for _, boundary := range []int{8 << 10, 16 << 10, 128 << 10} {
		for size := boundary - head - 1; size <= boundary-head+1; size++ {
			key, value := onceward.Key{Scope: "}{", ID: onceward.NewID()}, largeResult[:size]
			a.WantRun(key, value, codec, onceward.WithRetention(3*time.Hour))
			a.WantReplay(key, value, codec)
			a.WantError(key, onceward.ErrMismatch, onceward.WithInput("other"))
			fixture.Equal(t, "the retention", a.StatusOf(key).TTL.Round(time.Hour), 3*time.Hour)
		}
	}
	wantNoStagingKey(t, d)
}

func (suite) LargeResultStaysOutOfLua(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	gets := a.Relay.Count(rig.Named("get"))
	inScripts := a.Relay.Count(func(command []byte) bool {
		return rig.Named("eval", "evalsha")(command) && rig.Containing(largeResult)(command)
	})
	a.WantRun(order, largeResult)
	a.WantReplay(order, largeResult)
	fixture.Equal(t, "scripts that were sent it", inScripts.Load(), 0)
	fixture.Equal(t, "plain reads", gets.Load(), 1)
}

func (suite) LargeResultWakesADuplicate(t *testing.T, d *rig.Deployment) {
	run := fixture.New(t, d).Begin(t.Context(), order)
	duplicate := fixture.New(t, d).GoDo(t.Context(), order, fixture.Never[string](t))
	fixture.AwaitWaiter(t, d, order)
	run.Succeed(largeResult)
	fixture.Equal(t, "the duplicate's result", duplicate.Value(), largeResult)
}

func (suite) LargeResultIsKeptAfterLostReplyToItsSave(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	lost := a.Relay.DropReply(fixture.Script(t, d, lua.RecordFinishStaged))
	a.WantRun(order, largeResult)
	lost.Wait(t)
	a.WantReplay(order, largeResult)
	fixture.Equal(t, "a false alarm is logged", strings.Contains(a.Log(), "ERROR"), false)
}

func (suite) LargeResultCannotOverwriteATakeover(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	slow := a.Begin(t.Context(), order)
	fixture.Lapse(t, d, order)
	b.WantRun(order, "the taker's", onceward.WithRerun())
	slow.Succeed(largeResult)
	b.WantReplay(order, "the taker's")
	fixture.Equal(t, "it is logged", strings.Contains(a.Log(), "taken over"), true)
	wantNoStagingKey(t, d)
}

func (suite) LargeResultIsKeptWhenItsCallerHangsUp(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	ctx, hangUp := context.WithCancel(t.Context())
	run := a.Begin(ctx, order)
	hangUp()
	run.Succeed(largeResult)
	a.WantReplay(order, largeResult)
}

func (suite) LargeRecordThatIsReplacedBeforeItIsReadIsClaimedAnew(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	for _, successor := range []string{"", largeResult + "again"} {
		key := onceward.Key{ID: onceward.NewID()}
		a.WantRun(key, largeResult)
		read := a.Relay.HoldRequest(rig.Named("get"))
		retry := a.GoDo(t.Context(), key, fixture.Return("a new run", nil))
		read.Wait(t)

		must.OK(t, d.Admin(t).Del(t.Context(), fixture.Name(d, keys.Run, key)).Err()) // its retention ends
		want := "a new run"
		if successor != "" {
			want = successor
			b.WantRun(key, successor)
		}
		read.Release(t)
		fixture.Equal(t, "the retry's result", retry.Value(), want)
	}
}

func TestLargeResultIsKeptWhereTheACLDeniesRename(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single)
	d.Servers[0].Do(t, "acl", "setuser", "default", "-rename")
	a := fixture.New(t, d)
	a.WantRun(order, largeResult)
	a.WantReplay(order, largeResult)
	fixture.Equal(t, "the retention", a.StatusOf(order).TTL.Round(time.Hour), 24*time.Hour)
	wantNoStagingKey(t, d)
}
