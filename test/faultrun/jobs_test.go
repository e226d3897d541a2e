//go:build linux

package faultrun

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

const leaderKey = contendedLocks + lockNames

// campaign leads for a moment at a time, until ctx ends.
func (w *worker) campaign(ctx context.Context) {
	for ctx.Err() == nil && w.Sabotage == "" {
		_ = w.locks.Lead(ctx, "leader", func(term context.Context, fence int64) error {
			w.note(Lock, leaderKey, 0, func(_ context.Context, c *Call, _ int64) (Answer, error) {
				c.Value, c.Acted = fence, Now()
				c.hold(term, rand.N(lease/2))
				return Granted, nil
			})
			return nil
		})
	}
}

func (w *worker) usePermits(key int32, patience time.Duration) {
	w.note(Permits, key, patience, func(ctx context.Context, c *Call, _ int64) (_ Answer, err error) {
		var held *lock.Held
		switch name := strconv.Itoa(int(key)); {
		case key%2 == 0:
			c.Value = 1 + rand.Int64N(PermitLimit)
			held, err = w.permits.Acquire(ctx, name, int(c.Value))
		case oneIn(3):
			c.Value = PermitLimit + 1
			held, err = w.rw.Lock(ctx, name)
		default:
			held, err = w.rw.RLock(ctx, name)
		}
		if err != nil {
			return Refused, err
		}
		c.Acted = Now()
		if c.hold(held.Context(), rand.N(200*time.Millisecond)); oneIn(20) {
			c.hold(held.Context(), rand.N(lease))
		}
		return Granted, held.Unlock(ctx)
	})
}

func (w *worker) useFlow(key int32, patience time.Duration) {
	w.note(Flow, key, patience, func(ctx context.Context, _ *Call, _ int64) (Answer, error) {
		_, err := w.flow.Run(ctx, onceward.Key{ID: strconv.Itoa(int(key))}, key)
		return Granted, err
	})
}

// steps is the flow's function. Now and then it stops between two steps, or fails inside one.
func (w *worker) steps(ctx context.Context, key int32) (bool, error) {
	for i := range int32(StepsAFlow) {
		if !w.Audit && oneIn(20) {
			return false, errDidNothing
		}
		if _, err := flow.Step(ctx, strconv.Itoa(int(i)), func(context.Context) (bool, error) {
			w.note(Step, key*StepsAFlow+i, 0, func(context.Context, *Call, int64) (Answer, error) { return Granted, nil })
			if !w.Audit && oneIn(100) {
				return false, errAfterEffect
			}
			return true, nil
		}); err != nil {
			return false, err
		}
	}
	return true, nil
}

// auditFlows checks that every flow can end, or else waits on a step that is listed.
func (w *worker) auditFlows() {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	var waiting sync.Map
	var flows sync.WaitGroup
	for ref, err := range flow.Unfinished(ctx, w.client) {
		key, _ := strconv.Atoi(ref.Key.ID)
		flows.Go(func() {
			for err == nil && ctx.Err() == nil {
				_, runErr := w.flow.Run(ctx, ref.Key, int32(key))
				status, _ := flow.Inspect(ctx, w.client, ref.Name, ref.Key)
				if i := slices.IndexFunc(status.Steps, func(s flow.StepStatus) bool { return s.State == onceward.Unknown }); i >= 0 {
					waiting.Store(status.Steps[i].Key, nil)
					return
				} else if runErr == nil {
					return
				}
				time.Sleep(100 * time.Millisecond)
			}
			w.complain(fmt.Errorf("flow %d cannot end: %w", key, errors.Join(err, errStuck)))
		})
	}
	flows.Wait()
	for run, err := range w.client.UnknownRuns(ctx, nil) {
		if waiting.Delete(run.Key); err != nil {
			w.complain(err)
		}
	}
	for key := range waiting.Range {
		w.complain(fmt.Errorf("step %v is not listed: %w", key, errStuck))
	}
}

var errStuck = errors.New("a flow is stuck")

func (w *worker) complain(err error) {
	w.note(Flow, -1, 0, func(context.Context, *Call, int64) (Answer, error) { return Unexpected, err })
}
