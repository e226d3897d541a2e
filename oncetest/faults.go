package oncetest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/lua"
)

// Outage makes Redis unavailable to every Client until end is called, or the test
// ends. Calls fail at once with [onceward.ErrUnavailable], and no data is lost.
func (e *Env) Outage() (end func()) {
	e.faults.outages.Add(1)
	end = sync.OnceFunc(func() { e.faults.outages.Add(-1) })
	e.t.Cleanup(end)
	return end
}

// AbandonRuns calls fn, and treats each run that gives its answer meanwhile as
// if its process died just after the effect: the answer is never stored. It then
// advances the clock past the lease and the settling delay, so the next call with
// such a key gets [onceward.ErrUnknownOutcome], or has its reconcile hook asked.
//
// It fails the test if no run ended.
func (e *Env) AbandonRuns(fn func()) {
	e.t.Helper()
	before := e.faults.abandoned.Load()
	e.faults.abandoning.Add(1)
	defer e.faults.abandoning.Add(-1)
	fn()
	if e.faults.abandoned.Load() == before {
		e.t.Fatalf("oncetest: no run gave an answer inside AbandonRuns")
	}
	e.Advance(e.engine().Lease + e.engine().SettleDelay)
}

// LoseLock takes a lock from its holder, as a lease that ran out would, so that
// anybody can have it. Unlock and With return lock.ErrLost. The holder's context
// ends at its next renewal, within a third of the lease.
//
// It fails the test if the lock is not held.
func (e *Env) LoseLock(name string) {
	e.t.Helper()
	names := e.engine().Keys
	if !e.server.Del(names.ForLock(name, false).Lock) && !e.server.Del(names.ForLock(name, true).Lock) {
		e.t.Errorf("oncetest: the lock %q is not held", name)
	}
}

// faults is a go-redis hook. Onceward sends all its scripts in pipelines.
type faults struct{ outages, abandoning, abandoned atomic.Int64 }

// An outageError counts as the server's own, which Onceward does not wait out.
type outageError struct{}

func (outageError) Error() string { return "oncetest: the test has caused an outage" }
func (outageError) RedisError()   {}

func (*faults) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f *faults) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if f.outages.Load() > 0 {
			return outageError{}
		}
		return next(ctx, cmd)
	}
}

func (f *faults) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if f.outages.Load() > 0 {
			for _, cmd := range cmds {
				cmd.SetErr(outageError{})
			}
			return outageError{}
		}
		if f.abandoning.Load() > 0 {
			if cmds = slices.DeleteFunc(slices.Clone(cmds), f.swallowFinish); len(cmds) == 0 {
				return nil
			}
		}
		return next(ctx, cmds)
	}
}

// swallowFinish answers cmd in Redis's place if it would store the ends of runs.
func (f *faults) swallowFinish(cmd redis.Cmder) bool {
	script, isScript := cmd.(interface{ SetVal([]string) })
	args := cmd.Args() // EVALSHA, the script, the number of keys, and the rest
	for _, finish := range []*lua.Script{lua.RecordFinish, lua.RecordFinishParcel} {
		if isScript && len(args) > 2 && args[1] == &finish.SHA {
			keys, _ := args[2].(int)
			script.SetVal(slices.Repeat([]string{"+"}, keys/finish.Keys))
			f.abandoned.Add(1)
			return true
		}
	}
	return false
}
