package rig

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Probe makes a call again and again, as a service would through an outage.
type Probe struct {
	successes atomic.Int64
	cancel    context.CancelFunc
	callers   sync.WaitGroup
}

// StartProbe starts a call every 20 ms, with a deadline of a second, until Stop
// or the end of the test. It returns once a call has succeeded.
func StartProbe(t testing.TB, call func(context.Context) error) *Probe {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	p := &Probe{cancel: cancel}
	p.callers.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			p.callers.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				if call(ctx) == nil {
					p.successes.Add(1)
				}
			})
		}
	})
	t.Cleanup(p.Stop)
	p.AwaitSuccess(t)
	return p
}

// AwaitSuccess waits for the next call to succeed.
func (p *Probe) AwaitSuccess(t testing.TB) {
	t.Helper()
	before := p.successes.Load()
	Eventually(t, "a call succeeds", func() bool { return p.successes.Load() > before })
}

// Stop ends the calls.
func (p *Probe) Stop() {
	p.cancel()
	p.callers.Wait()
}
