package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/observe"
)

// duplicates starts n calls that find order running, and returns once all have asked.
func duplicates(ctx context.Context, t *testing.T, in *fixture.Instance, n int, fn func(context.Context) (string, error), options ...onceward.Option) (calls []*fixture.Pending[string]) {
	t.Helper()
	before := operationsSent(in)
	for range n {
		calls = append(calls, in.GoDo(ctx, order, fn, options...))
	}
	rig.Eventually(t, "all have asked", func() bool { return operationsSent(in) > before+n })
	return calls
}

func operationsSent(in *fixture.Instance) (n int) {
	for _, batch := range in.Events(observe.BatchSent) {
		n += batch.Size
	}
	return n
}

func TestWaitersOfOneClientShareOneReadOfALargeResult(t *testing.T) {
	d, codec, large := rig.Shared(t, rig.Single), onceward.WithCodec(plainText{}), strings.Repeat("x", 200<<10)
	a, b := fixture.New(t, d), fixture.New(t, d)
	run := a.Begin(t.Context(), order, codec)
	reads := b.Relay.Count(rig.Named("get"))
	calls := duplicates(t.Context(), t, b, 200, fixture.Never[string](t), codec)
	rig.Eventually(t, "all are waiting", func() bool { return len(b.Events(observe.BatchSent)) > 0 && settled(b) })
	run.Succeed(large)
	for _, call := range calls {
		fixture.Equal(t, "the replay", call.Value(), large)
	}
	fixture.Equal(t, "reads", reads.Load(), 1)
}

// settled reports whether in has sent at most a poll in a moment.
func settled(in *fixture.Instance) bool {
	before := operationsSent(in)
	time.Sleep(200 * time.Millisecond)
	return operationsSent(in) <= before+1
}

func TestWaitersOfOneClientShareOnePoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		a, b := fixture.On(t, rdb, onceward.Config{}), fixture.On(t, rdb, onceward.Config{Wait: time.Hour})
		run := a.Begin(t.Context(), order)
		var calls []*fixture.Pending[string]
		for i := range 100 {
			// One leaves every tenth of a second, the one that polls first.
			calls = append(calls, b.GoDo(t.Context(), order, fixture.Never[string](t), onceward.WithWait(2*time.Second+time.Duration(i)*100*time.Millisecond)))
			synctest.Wait()
		}
		time.Sleep(time.Second)
		before := operationsSent(b)
		time.Sleep(10 * time.Second)
		if polls := operationsSent(b) - before; polls < 9 || polls > 11 {
			t.Errorf("%d polls in 10 s", polls)
		}
		run.Succeed("receipt")
		fixture.Is(t, calls[0].Err(), onceward.ErrInProgress)
		fixture.Equal(t, "the replay", calls[99].Value(), "receipt")
	})
}

func (suite) OneWaiterRunsAfterARelease(t *testing.T, d *rig.Deployment) {
	a, b := fixture.New(t, d), fixture.New(t, d)
	run := a.Begin(t.Context(), order)
	var runs atomic.Int32
	calls := duplicates(t.Context(), t, b, 20, func(context.Context) (string, error) { return fmt.Sprint("run ", runs.Add(1)), nil })
	fixture.Is(t, run.End("", onceward.NotDone(errDeclined)).Err(), errDeclined)
	for _, call := range calls {
		fixture.Equal(t, "the answer", call.Value(), "run 1")
	}
}

func TestOnlyClientsThatWaitAreWoken(t *testing.T) {
	d := rig.Start(t, rig.Single)
	a, waiting, idle := fixture.New(t, d), fixture.New(t, d), fixture.New(t, d)
	other := onceward.Key{ID: "other"}
	otherRun, run := a.Begin(t.Context(), other), a.Begin(t.Context(), order)
	otherCall, call := idle.GoDo(t.Context(), other, fixture.Never[string](t)), waiting.GoDo(t.Context(), order, fixture.Never[string](t))
	fixture.AwaitWaiter(t, d, other)
	fixture.AwaitWaiter(t, d, order)
	admin := d.Admin(t)
	rig.Eventually(t, "both have subscribed", func() bool { return len(admin.PubSubChannels(t.Context(), d.Prefix+"wake:?*").Val()) == 2 })

	all := admin.PSubscribe(t.Context(), "*")
	defer all.Close()
	must.OK(t, fixture.Err(all.Receive(t.Context())))
	run.Succeed("receipt")
	message, err := all.ReceiveMessage(t.Context())
	must.OK(t, err)
	fixture.Equal(t, "Clients that heard it", admin.PubSubNumSub(t.Context(), message.Channel).Val()[message.Channel], 1)
	otherRun.Succeed("receipt")
	fixture.Equal(t, "the replays", call.Value(), otherCall.Value())
}

func (suite) ShutdownAndCloseEndTheWaitForAnothersRun(t *testing.T, d *rig.Deployment) {
	run := fixture.New(t, d).Begin(t.Context(), order)
	for _, stop := range []func(*onceward.Client) error{
		(*onceward.Client).Close, func(c *onceward.Client) error { return c.Shutdown(t.Context()) },
	} {
		b := fixture.New(t, d)
		calls := duplicates(t.Context(), t, b, 3, fixture.Never[string](t), onceward.WithWait(time.Hour))
		must.OK(t, fixture.Go(t, func() (bool, error) { return true, stop(b.Client) }).Err())
		for _, call := range calls {
			fixture.Is(t, call.Err(), onceward.ErrClosed)
		}
	}
	run.Succeed("receipt")
}

func TestRefusedResultIsSentLessAndLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sends atomic.Int64
		m, rdb := fixture.InBubble(t, func() { sends.Add(1) })
		a := fixture.On(t, rdb, onceward.Config{})
		run := a.Begin(t.Context(), order)
		m.SetError("OOM command not allowed when used memory > 'maxmemory'")
		run.Succeed("receipt")
		time.Sleep(10 * time.Minute)
		if n := sends.Load(); n == 0 || n > 130 {
			t.Errorf("%d round trips in 10 minutes", n)
		}
		m.SetError("")
		time.Sleep(10 * time.Second)
		a.WantReplay(order, "receipt")
	})
}

func TestZeroClientCanBeClosed(t *testing.T) {
	must.OK(t, errors.Join(new(onceward.Client).Close(), new(onceward.Client).Shutdown(t.Context()), (*onceward.Client)(nil).Close()))
}
