package onceward_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

// Behind a proxy each operation has a script to itself, so no batch is served as a whole.
func TestBatchesServedAsAWholeGiveTheAnswersOfSingleOperations(t *testing.T) {
	d := rig.Start(t, rig.Single)
	times, rdb := regexp.MustCompile(`-?\d+`), d.Client(t)
	play := func(prefix string, behindProxy bool) (transcript []string) {
		e := engine.Of(fixture.New(t, d, func(c *onceward.Config) { c.Prefix, c.BehindProxy = d.Prefix+prefix, behindProxy }).Client)
		random := rand.New(rand.NewPCG(1, 2))
		for round := range 120 {
			oddities := random.IntN(2)
			for step := range 8 {
				var ops []*runner.Op
				for i := range 5 {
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
					ops = append(ops, []*runner.Op{
						runner.NewOp(lua.GuardClaim, guard, "ow1g"+attempt, "3600000"),
						runner.NewOp(lua.RecordClaim, record, "ow1r"+head, "3600000", "7200000", "", "", "about"),
						runner.NewOp(lua.Mutex.Acquire, lock.Lock, lock.Queue, lock.Fence, attempt, "3600000", "1", "", ""),
						runner.NewOp(lua.RecordFinish, record, "ow1d"+head+"v1", "3600000"),
						runner.NewOp(lua.Mutex.Release, lock.Lock, lock.Queue, attempt, "", "", "3600000", "", ""),
					}[step%5])
				}
				err := e.Runner.DoAll(t.Context(), ops)
				for _, op := range ops {
					transcript = append(transcript, times.ReplaceAllString(fmt.Sprint(op.Reply(), err), "0"))
				}
			}
		}
		for _, key := range slices.Sorted(slices.Values(d.Keys(t))) {
			if name, ours := strings.CutPrefix(key, d.Prefix+prefix); ours && !strings.HasPrefix(name, "fence") && !strings.HasPrefix(name, "server") {
				ttl := rdb.TTL(t.Context(), key).Val().Round(time.Hour)
				transcript = append(transcript, fmt.Sprint(name, ttl, times.ReplaceAllString(rdb.Get(t.Context(), key).Val(), "0")))
			}
		}
		return transcript
	}

	single, whole := play("single:", true), play("whole:", false)
	fixture.Equal(t, "the transcripts' lengths", len(whole), len(single))
	for i := range single {
		fixture.Equal(t, fmt.Sprint("line ", i), whole[i], single[i])
	}
	if _, has := d.Servers[0].Client.Command(t.Context()).Val()["msetex"]; has {
		fixture.Equal(t, "whether MSETEX was used", strings.Contains(d.Servers[0].Client.Info(t.Context(), "commandstats").Val(), "msetex"), true)
	}
}

func TestPlainSetNXIsAsSafeAsItsScript(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		in := fixture.New(t, d)
		streak := func(name string) onceward.Key {
			for i := range 40 {
				in.WantFirst(onceward.Key{Scope: "{a}", ID: fmt.Sprint(name, i)}, true)
			}
			return onceward.Key{Scope: "{a}", ID: name}
		}
		lost := streak("lost")
		trap := in.Relay.DropReply(rig.Named("set"))
		in.WantFirst(lost, true)
		trap.Wait(t)
		streak("repeat")
		in.WantFirst(lost, false)
	})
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
