package flow

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// Recover finishes the flows whose callers have left. Run it on every instance. It waits out any outage,
// and returns when ctx has ended or the Client is closed, and its passes are over.
//
// A flow is taken up within one and a half leases of its process's death. One that fails again is tried
// less and less often, down to once in six leases, until it ends or its deadline passes.
func (f *Flow[In, Out]) Recover(ctx context.Context) error {
	ctx, leave := f.engine.Waiting(ctx)
	defer leave()
	var lanes sync.WaitGroup
	lanes.Go(func() { f.work(ctx, func(index keys.FlowIndex) string { return index.Due }) })
	lanes.Go(func() { f.work(ctx, func(index keys.FlowIndex) string { return index.Retry }) })
	lanes.Wait()
	return context.Cause(ctx)
}

// work resumes the flows that come due in one lane of the index.
func (f *Flow[In, Out]) work(ctx context.Context, lane func(keys.FlowIndex) string) {
	lease, perShard := f.client.Config().Lease, strconv.Itoa((f.config.Concurrency+keys.FlowShards-1)/keys.FlowShards)
	var passes errgroup.Group
	passes.SetLimit(f.config.Concurrency)
	for ctx.Err() == nil {
		// Each shard is asked by itself, so that one primary's outage does not stop the others.
		var due [keys.FlowShards]string
		var asking sync.WaitGroup
		for shard := range due {
			op := runner.NewOp(lua.FlowDue, lane(f.engine.Keys.ForFlows(f.config.Name, shard)), perShard, lua.Millis(lease))
			asking.Go(func() { due[shard], _ = f.engine.Runner.Do(ctx, op) })
		}
		asking.Wait()

		for _, members := range due {
			for _, member := range lua.Items(members) {
				passes.Go(func() error {
					f.resume(ctx, member)
					return nil
				})
			}
		}
		if due == [keys.FlowShards]string{} {
			_ = backoff.Sleep(ctx, lease/5)
		}
	}
	_ = passes.Wait()
}

// resume makes a pass. Whatever goes wrong, the flow stays in the index and comes due again.
func (f *Flow[In, Out]) resume(ctx context.Context, member string) {
	_, scope, id := keys.ParseMember(member)
	p, r, lease := f.newPass(ctx, onceward.Key{Scope: scope, ID: id}), f.engine.Runner, f.client.Config().Lease
	reply, _ := r.Do(ctx, p.op(lua.FlowRead, "recovers"))
	if reply == "e" {
		reportExpiry(f.engine, f.config.Name)
	}
	c, err := parseContents(reply, time.Now())
	if err != nil {
		return
	}
	p.input.Hash, p.keep = c.hash, max(p.keep, time.Until(c.deadline))

	in, _, err := result.Replay(f.codec, f.engine.Keyring.Open(p.Ledger, c.input))
	unreadable := err != nil
	if !unreadable {
		_, err = f.run(ctx, p, in)
	}
	delay := backoff.Schedule{First: lease / 5, Longest: 6 * lease}.Delay(c.tries + 1)
	switch absent := errors.Is(err, errs.ErrTokenInvalid); {
	case p.ended:
		return
	case unreadable || (absent && len(c.steps) > 0):
		f.engine.Logger.Error("onceward: a flow cannot be recovered, because its input is unreadable or its record is lost", "flow", f.config.Name)
		delay = 6 * lease
	case err == nil || absent || onceward.AsFinal(err) != nil || errors.Is(err, onceward.ErrResultLost):
		_, _ = r.Do(ctx, p.closeOp(c.pass)) // its process died after the end
		return
	case errors.Is(err, onceward.ErrInProgress):
		delay = lease / 10
	}
	_, _ = r.Do(ctx, p.op(lua.FlowSchedule, lua.Millis(delay)))
}
