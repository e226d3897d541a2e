package runner_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
	"github.com/onceward/onceward/token"
)

// The Runner is tested through the Client, so that it is free to change.
func TestMain(m *testing.M) { rig.Main(m, func() error { return goleak.Find() }) }

var order = onceward.Key{ID: "order-1"}

func newKey() onceward.Key { return onceward.Key{ID: onceward.NewID()} }

func newKeys(n int) []onceward.Key {
	each := make([]onceward.Key, n)
	for i := range each {
		each[i] = newKey()
	}
	return each
}

func claimEach(t *testing.T, in *fixture.Instance, n int) {
	t.Helper()
	first, err := in.FirstEach(t.Context(), newKeys(n), time.Hour)
	must.OK(t, err)
	fixture.Equal(t, "a new key is a repeat", slices.Contains(first, false), false)
}

func largestBatch(in *fixture.Instance) (size int) {
	for _, batch := range in.Events(observe.BatchSent) {
		size = max(size, batch.Size)
	}
	return size
}

func TestLoneCallerPaysOneRoundTripAStep(t *testing.T) {
	for kind, primaries := range map[rig.Kind]int{rig.Single: 1, rig.Replicated: 1, rig.Cluster: 3} {
		t.Run(string(kind), func(t *testing.T) {
			a := fixture.New(t, rig.Shared(t, kind)).ByOdds()
			for _, step := range []struct {
				name  string
				trips int
				call  func()
			}{
				{"FirstEach", primaries, func() { claimEach(t, a, 100) }},
				{"First", 1, func() { a.WantFirst(newKey(), true) }},
				{"Forget", 1, func() { must.OK(t, a.Forget(context.Background(), order)) }},
				{"Do and its replay", 3, func() {
					key := onceward.Key{Scope: "{one slot}", ID: onceward.NewID()}
					a.WantRun(key, "receipt")
					a.WantReplay(key, "receipt")
				}},
			} {
				step.call() // looks at the servers, and loads the scripts
				// The last call's sender, if it is slow to rest, can leave with half of a FirstEach.
				trips := make([]int, 5)
				for i := range trips {
					before := a.Relay.RoundTrips()
					step.call()
					trips[i] = a.Relay.RoundTrips() - before
				}
				slices.Sort(trips)
				fixture.Equal(t, "median round trips of "+step.name, trips[len(trips)/2], step.trips)
			}
		})
	}
}

func TestNoCallerWaitsForATimerWhileRedisAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		a, began := fixture.On(t, rdb, onceward.Config{}), time.Now()
		claimEach(t, a, 20)
		var callers sync.WaitGroup
		for i := range 40 {
			callers.Go(func() {
				for range 1 + i { // so the last caller that a reply wakes often does not come back
					ctx, hangUp := context.WithCancel(t.Context())
					if i%2 == 0 {
						go hangUp()
					}
					_, _ = onceward.Do(ctx, a.Client, newKey(), fixture.Return("receipt", nil))
					hangUp()
				}
			})
		}
		callers.Wait()
		for range 3 {
			a.WantRun(newKey(), "receipt")
		}
		fixture.Equal(t, "the time spent waiting", time.Since(began), 0)
		must.OK(t, a.Shutdown(t.Context()))
	})
}

func TestConcurrentCallsShareRoundTripsAndNotErrors(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		a, admin, each := fixture.New(t, d), d.Admin(t), newKeys(300)
		for i := 0; i < len(each); i += 3 {
			a.WantFirst(each[i+1], true)
			must.OK(t, admin.Set(t.Context(), fixture.Name(d, keys.Guard, each[i+2]), "theirs", time.Hour).Err())
		}

		a.Relay.Delay(200 * time.Millisecond)
		before := a.Relay.RoundTrips()
		var calls []*fixture.Pending[bool]
		for i, key := range each {
			ctx := []context.Context{t.Context(), context.Background()}[i%2] // the second kind may send for itself
			calls = append(calls, a.GoFirst(ctx, key))
		}
		for i, call := range calls {
			first, err := call.Result()
			fixture.Is(t, err, []error{nil, nil, onceward.ErrForeignValue}[i%3])
			fixture.Equal(t, "first", first, i%3 == 0)
		}
		if trips := a.Relay.RoundTrips() - before; trips > len(each)/3 {
			t.Errorf("%d calls took %d round trips", len(each), trips)
		}
	})
}

func TestEachCallInABatchKeepsItsOwnSettings(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	a, admin, each, ctx := fixture.New(t, d), d.Admin(t), newKeys(60), t.Context()
	tokens, err := token.New(a.Client, token.Config{})
	must.OK(t, err)
	ttlOf := func(i int) time.Duration { return time.Duration(1+i%3) * time.Hour }

	a.Relay.Delay(50 * time.Millisecond)
	var firsts, forgeries []*fixture.Pending[bool]
	var runs []*fixture.Pending[string]
	for i, key := range each {
		firsts = append(firsts, fixture.Go(t, func() (bool, error) { return a.First(ctx, key, ttlOf(i)) }))
		runs = append(runs, a.GoDo(ctx, key, fixture.Return(key.ID, nil), onceward.WithRetention(ttlOf(i))))
		forgeries = append(forgeries, fixture.Go(t, func() (bool, error) {
			return true, tokens.Consume(ctx, token.Owner{Subject: key.ID}, strings.Repeat("A", 26))
		}))
	}
	for i, key := range each {
		fixture.Equal(t, "first", firsts[i].Value(), true)
		fixture.Equal(t, "the result", runs[i].Value(), key.ID)
		fixture.Is(t, forgeries[i].Err(), token.ErrInvalid)
		for _, kind := range []keys.Kind{keys.Guard, keys.Run} {
			fixture.Equal(t, "the expiry", admin.PTTL(ctx, fixture.Name(d, kind, key)).Val().Round(time.Hour), ttlOf(i))
		}
	}
	fixture.Equal(t, "calls were batched", largestBatch(a) > 5, true)
}

func TestBatchesAreBounded(t *testing.T) {
	a := fixture.New(t, rig.Shared(t, rig.Single))
	claimEach(t, a, 10_000)
	if size := largestBatch(a); size < 100 || size > 1000 {
		t.Errorf("the largest batch had %d operations", size)
	}
}

func TestLargeRepliesReachTheirOwnCallers(t *testing.T) {
	a, each := fixture.New(t, rig.Shared(t, rig.Single)), newKeys(40)
	resultOf := func(i int) string { return strings.Repeat("x", []int{0, 100 << 10, 200 << 10}[i%3]) + strconv.Itoa(i) }
	for i, key := range each {
		a.WantRun(key, resultOf(i))
	}

	a.Relay.Delay(50 * time.Millisecond)
	var replays, runs []*fixture.Pending[string]
	for i, key := range each {
		replays = append(replays, a.GoDo(t.Context(), key, fixture.Never[string](t)))
		runs = append(runs, a.GoDo(t.Context(), newKey(), fixture.Return(resultOf(i), nil), onceward.WithWait(0)))
	}
	for i := range each {
		fixture.Equal(t, "the replay", replays[i].Value(), resultOf(i))
		fixture.Equal(t, "the result", runs[i].Value(), resultOf(i))
	}
	fixture.Equal(t, "calls were batched", largestBatch(a) > 5, true)
}

func TestSaveDoesNotQueueBehindStalledClaims(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	a, claim := fixture.New(t, d), fixture.Script(t, d, lua.GuardClaim)
	run := a.Begin(t.Context(), order)
	for leaving := true; leaving; {
		stalled := a.Relay.HoldRequest(claim)
		a.GoFirst(t.Context(), newKey())
		select {
		case <-stalled.Sprung():
		case <-time.After(200 * time.Millisecond):
			leaving = false
		}
	}
	run.Succeed("receipt")
	a.WantState(order, onceward.Done)
}

func TestCallJustAfterStalledBatchesLeavesByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var toStall atomic.Int32
		release := make(chan struct{})
		_, rdb := fixture.InBubble(t, func() {
			if toStall.Add(-1) >= 0 {
				<-release
			}
		})
		a := fixture.On(t, rdb, onceward.Config{})
		claimEach(t, a, 1)

		var calls []*fixture.Pending[bool]
		for i := range 4 {
			if i < 3 {
				claimEach(t, a, 1) // so that a connection is open
				toStall.Store(1)
			}
			calls = append(calls, a.GoFirst(t.Context(), newKey()))
			synctest.Wait()
		}
		time.Sleep(10 * time.Millisecond)
		returned := calls[3].Returned()
		close(release)
		synctest.Wait()
		fixture.Equal(t, "the last call has returned", returned, true)
	})
}

func TestCallGivenUpInTheQueueIsNeverSent(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	a := fixture.New(t, d)
	look := a.Relay.HoldReply(rig.Named("info"))
	fixture.HangUp(t, look, func(ctx context.Context) (bool, error) { return a.First(ctx, order, time.Hour) })
	look.Release(t)
	a.WantState(order, onceward.Absent)
	must.OK(t, a.Shutdown(t.Context()))
	fixture.Equal(t, "keys", fmt.Sprint(d.Keys(t)), "[]")
}

func TestQueueForASilentServerIsBounded(t *testing.T) {
	a, each := fixture.New(t, rig.Shared(t, rig.Single)), newKeys(10_000)
	a.Relay.Hang()
	var waiting []*fixture.Pending[[]bool]
	for range 7 {
		waiting = append(waiting, fixture.Go(t, func() ([]bool, error) { return a.FirstEach(t.Context(), each, time.Hour) }))
	}
	var extra *fixture.Pending[bool]
	rig.Eventually(t, "a call is refused at once", func() bool {
		if extra != nil && extra.Returned() {
			return true
		}
		extra = a.GoFirst(t.Context(), order)
		return false
	})
	fixture.Is(t, extra.Err(), onceward.ErrUnavailable, "calls are waiting")
	a.Relay.Refuse()
	must.OK(t, a.Close())
	for _, call := range waiting {
		fixture.Is(t, call.Err(), onceward.ErrUnavailable)
	}
}
