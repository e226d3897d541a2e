package onceward_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

// One side has every shortcut. On the other each operation has a script to itself, as behind a proxy, and no
// lock is the common case, since its queue exists.
func TestShortcutsGiveTheAnswersOfTheScripts(t *testing.T) {
	d := rig.Start(t, rig.Single)
	times, rdb := regexp.MustCompile(`-?\d+`), d.Client(t)
	dates := regexp.MustCompile(`(i{16})\d{26}`) // a run's began and ends, after its input
	play := func(prefix string, scripted bool) (transcript []string) {
		e := engine.Of(fixture.New(t, d, func(c *onceward.Config) { c.Prefix, c.BehindProxy = d.Prefix+prefix, scripted }).Client)
		random, coin, stored := rand.New(rand.NewPCG(1, 2)), rand.New(rand.NewPCG(3, 4)), map[string]string{}
		e.Runner.PinOdds(func() bool { return !scripted && coin.IntN(3) > 0 })
		for round := range 120 {
			oddities, size := random.IntN(2), 1+4*random.IntN(2)
			for step := range 8 {
				ops, records := make([]*runner.Op, 0, size), make([]string, 0, size)
				for i := range size {
					id, attempt := fmt.Sprint(round, " ", i), strings.Repeat(string(rune('a'+i)), 12)
					switch random.IntN(15) * oddities {
					case 1:
						id = fmt.Sprint(round, " ", 0)
					case 2:
						attempt = strings.Repeat("z", 12)
					}
					guard, record, lock := e.Keys.Key(keys.Guard, "", id), e.Keys.Key(keys.Run, "", id), e.Keys.ForLock(keys.Lock, id)
					head := attempt + strings.Repeat("i", 16)
					if random.IntN(60)*oddities == 1 {
						_ = rdb.HSetNX(t.Context(), []string{guard, record, lock.Lock}[step%3], "a", "foreign").Err()
						must.OK(t, rdb.Expire(t.Context(), []string{guard, record, lock.Lock}[step%3], time.Hour).Err())
					}
					if scripted {
						must.OK(t, rdb.ZAdd(t.Context(), lock.Queue, redis.Z{Score: -9e15, Member: "a tombstone"}).Err())
						must.OK(t, rdb.Expire(t.Context(), lock.Queue, time.Hour).Err())
					}
					records = append(records, record+attempt)
					ops = append(ops, []*runner.Op{
						runner.NewOp(lua.GuardClaim, guard, "ow1g"+attempt, "3600000").Plainly(),
						runner.NewOp(lua.RecordClaim, record, "ow1r"+head, "3600000", "7200000", "", "", "about").Plainly(),
						runner.NewOp(lua.Mutex.Acquire, lock.Lock, lock.Queue, lock.Fence, attempt, "3600000", "1", "", ""),
						runner.NewOp(lua.RecordFinish, record, "ow1d"+head+"v1", "3600000").Replacing(stored[record+attempt]),
						runner.NewOp(lua.Mutex.Release, lock.Lock, lock.Queue, attempt, "", "", "3600000", "", ""),
					}[step%5])
				}
				err := e.Runner.DoAll(t.Context(), ops)
				for i, op := range ops {
					if step == 1 && op.Reply() == "+" {
						stored[records[i]] = op.Stored()
					}
					transcript = append(transcript, times.ReplaceAllString(fmt.Sprint(op.Reply(), err), "0"))
				}
			}
		}
		for _, key := range slices.Sorted(slices.Values(d.Keys(t))) {
			if name, ours := strings.CutPrefix(key, d.Prefix+prefix); ours && !regexp.MustCompile("^(fence|server|queue)").MatchString(name) {
				ttl := rdb.TTL(t.Context(), key).Val().Round(time.Hour)
				transcript = append(transcript, fmt.Sprint(name, ttl, dates.ReplaceAllString(rdb.Get(t.Context(), key).Val(), "$1")))
			}
		}
		return transcript
	}

	scripted, short := play("scripted:", true), play("short:", false)
	fixture.Equal(t, "the transcripts' lengths", len(short), len(scripted))
	for i := range scripted {
		fixture.Equal(t, fmt.Sprint("line ", i), short[i], scripted[i])
	}
	if _, has := d.Servers[0].Client.Command(t.Context()).Val()["msetex"]; has {
		fixture.Equal(t, "whether MSETEX was used", strings.Contains(d.Servers[0].Client.Info(t.Context(), "commandstats").Val(), "msetex"), true)
	}
}

func TestPlainCommandsSurviveLostReplies(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		in := fixture.New(t, d).TryPlain()
		lost := in.Relay.DropReply(rig.Named("set"))
		in.WantFirst(order, true)
		lost.Wait(t)
		in.WantFirst(order, false)

		for _, script := range []*lua.Script{lua.RecordClaim, lua.RecordFinish} {
			key, lost := onceward.Key{ID: script.Name}, in.Relay.DropReply(fixture.Script(t, d, script))
			in.WantRun(key, "receipt")
			lost.Wait(t)
			in.WantReplay(key, "receipt")
		}
	})
}

func TestKeyThatComesTwiceInABatchIsFirstOnce(t *testing.T) {
	r := engine.Of(fixture.New(t, rig.Start(t, rig.Single)).TryPlain().Client)
	ops := make([]*runner.Op, 3)
	for i := range ops {
		ops[i] = runner.NewOp(lua.GuardClaim, r.Keys.Key(keys.Guard, "", fmt.Sprint(i/2)), "ow1g"+strings.Repeat(fmt.Sprint(i), 12), "60000").Plainly()
	}
	must.OK(t, r.Runner.DoAll(t.Context(), ops))
	fixture.Equal(t, "the grants of two keys", strings.Count(ops[0].Reply()+ops[1].Reply()+ops[2].Reply(), "+"), 2)
}

func TestBatchOfLocksLeavesAForeignFenceAlone(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	e := engine.Of(fixture.New(t, d).Client)
	var ops []*runner.Op
	for _, name := range []string{"a", "b"} {
		lock := e.Keys.ForLock(keys.Lock, name)
		must.OK(t, d.Admin(t).HSet(t.Context(), lock.Fence, "not", "ours").Err())
		must.OK(t, d.Admin(t).Expire(t.Context(), lock.Fence, time.Hour).Err())
		ops = append(ops, runner.NewOp(lua.Mutex.Acquire, lock.Lock, lock.Queue, lock.Fence, name, "60000", "1", "", ""))
	}
	fixture.Is(t, e.Runner.DoAll(t.Context(), ops), onceward.ErrForeignValue)
}

func TestPlainCommandsAreTriedOnlyWhileTheyPay(t *testing.T) {
	in := fixture.New(t, rig.Shared(t, rig.Single)).ByOdds()
	sets, scripts := in.Relay.Count(rig.Named("set")), in.Relay.Count(rig.Containing(lua.GuardClaim.SHA))
	for i := range 200 {
		in.WantFirst(onceward.Key{ID: fmt.Sprint(i)}, true)
	}
	fixture.Equal(t, "scripts for 200 new keys", scripts.Swap(0), 32)
	sets.Store(0)
	for i := range 200 {
		in.WantFirst(onceward.Key{ID: fmt.Sprint(i)}, false)
	}
	fixture.Equal(t, "SETs for 200 repeats", sets.Load(), 5)
}

func TestLeaseOfAPlainClaimCountsFromWhenItLands(t *testing.T) {
	const lease = 2 * time.Second
	d := rig.Shared(t, rig.Single)
	a, b := fixture.New(t, d, func(c *onceward.Config) { c.Lease = lease }).TryPlain(), fixture.New(t, d)
	late := a.Relay.HoldRequest(rig.Named("set"))
	fixture.Go(t, func() (string, error) {
		return onceward.Do(t.Context(), a.Client, order, func(context.Context) (string, error) { return "receipt", nil })
	})
	late.Wait(t)
	must.OK(t, a.Close()) // so that nothing undoes the claim
	time.Sleep(lease)     // the delay is what is tested
	landed := time.Now().Add(-2 * time.Millisecond)
	late.Release(t)

	status := b.StatusOf(order)
	if status.Began.Before(landed) || status.Began.After(time.Now().Add(2*time.Millisecond)) || (status.State != onceward.Running && time.Since(landed) < lease) {
		t.Fatalf("a claim that landed at %v has the status %+v", landed, status)
	}
	rig.Eventually(t, "its lease ends", func() bool { return b.StatusOf(order).State == onceward.Unknown })
	if held := time.Since(landed); held < lease {
		t.Fatalf("its lease ended after %v", held)
	}
}

func TestRunsStartAndAreJournaledAfterAStormOfRetries(t *testing.T) {
	in, done, next := fixture.New(t, rig.Shared(t, rig.Single)), onceward.Key{ID: "done"}, onceward.Key{ID: "next"}
	search(t, in.Client, onceward.Search{})
	in.WantRun(done, "receipt")
	for _, options := range [][]onceward.Option{nil, {onceward.WithRerun()}} {
		for range 40 {
			in.WantReplay(done, "receipt")
		}
		in.Fail(next, options...)
	}
	runs, _ := search(t, in.Client, onceward.Search{})
	fixture.Equal(t, "the listed attempt", runs["next"].Attempt, in.StatusOf(next).Attempt)
}
