package oncetest

import (
	"sync"
	"sync/atomic"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/keys"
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
	e.Advance(e.Client.Config().Lease + e.Client.Config().SettleDelay)
}

// A Point is a moment in a step of a flow.
type Point int

// The points.
const (
	Before Point = iota // the step has not begun
	In                  // its effect has happened, and its answer is not stored
	After               // its answer is stored
)

// CrashFlow calls fn, and stops each flow that meanwhile comes to a point of the named step, as if its process had
// died there. Run returns flow.ErrUnfinished. CrashFlow then advances the clock past the lease and the settling
// delay, so that a retry or Recover goes on at once.
//
// It fails the test if no flow came to that point.
func (e *Env) CrashFlow(point Point, step string, fn func()) {
	e.t.Helper()
	crash := &crash{point: map[Point]engine.CrashPoint{Before: engine.BeforeStep, In: engine.InStep, After: engine.AfterStep}[point], step: step}
	e.faults.crash.Store(crash)
	defer e.faults.crash.Store(nil)
	fn()
	if !crash.happened.Load() {
		e.t.Fatalf("oncetest: no flow came to step %q inside CrashFlow", step)
	}
	e.Advance(e.Client.Config().Lease + e.Client.Config().SettleDelay)
}

// LoseLock takes a lock from its holder, as a lease that ran out would, so that
// anybody can have it. Unlock and With return lock.ErrLost. The holder's context
// ends at its next renewal, within a third of the lease.
//
// It fails the test if the lock is not held.
func (e *Env) LoseLock(name string) {
	e.t.Helper()
	names := engine.Of(e.Client).Keys
	if !e.server.Del(names.ForLock(keys.Lock, name).Lock) && !e.server.Del(names.ForLock("", name).Lock) {
		e.t.Errorf("oncetest: the lock %q is not held", name)
	}
}

type faults struct {
	outages, abandoning, abandoned atomic.Int64
	crash                          atomic.Pointer[crash]
}

type crash struct {
	point    engine.CrashPoint
	step     string
	happened atomic.Bool
}

// crashes is a Client's engine.Engine.Crashes.
func (f *faults) crashes(point engine.CrashPoint, step string) bool {
	c := f.crash.Load()
	if c == nil || c.point != point || c.step != step {
		return false
	}
	c.happened.Store(true)
	return true
}

// abandon is a Client's engine.Engine.Abandon.
func (f *faults) abandon() bool {
	abandon := f.abandoning.Load() > 0
	if abandon {
		f.abandoned.Add(1)
	}
	return abandon
}

// refuse is the server's hook before each command. Onceward does not wait out an error like this one.
func (f *faults) refuse(client *server.Peer, _ string, _ ...string) (refused bool) {
	if refused = f.outages.Load() > 0; refused {
		client.WriteError("ERR oncetest: the test has caused an outage")
	}
	return refused
}
