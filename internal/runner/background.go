package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/rediserr"
	"github.com/onceward/onceward/lua"
)

// What is being undone takes effect when it lands, which a stalled server can
// put off for much longer than the effect itself lasts.
const leastEffort = 10 * time.Minute

var errEarlierCall = errs.AfterRecord(errors.New("an earlier call on this key has yet to be settled"))

// background keeps track of the operations that the Runner finishes for callers that have left.
type background struct {
	count atomic.Int64

	mu sync.Mutex
	// latest has, for each key, a channel that closes when the key's newest
	// operation and all before it have ended.
	latest map[string]chan struct{}
}

// FinishLater sends op in the background until Redis answers, the Runner is closed,
// or limit, but at least ten minutes, has passed. Meanwhile this Runner holds
// back grants on op's key, so a caller that retries does not run into its own
// earlier attempt.
func (r *Runner) FinishLater(op *Op, limit time.Duration) {
	b, key, done := &r.background, op.key(), make(chan struct{})
	b.mu.Lock()
	if b.latest == nil {
		b.latest = make(map[string]chan struct{})
	}
	earlier := b.latest[key]
	b.latest[key] = done
	b.count.Add(1)
	b.mu.Unlock()

	go func() {
		if err := r.finish(op, limit); err != nil {
			r.config.Logger.Error("onceward: gave up on a write to Redis", "script", op.script.Name, "error", err)
		}
		if earlier != nil {
			<-earlier
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.latest[key] == done {
			delete(b.latest, key)
		}
		b.count.Add(-1)
		close(done)
	}()
}

func (r *Runner) finish(op *Op, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(r.life, max(limit, leastEffort))
	defer cancel()
	for refusals := 0; ; {
		// A copy, since a sender may still hold an op that was abandoned.
		_, err := r.Do(ctx, NewOp(op.script, op.params...).Journaled(op.journalFor).Releasing(op.releases))
		delay := retrySchedule.Longest // nothing is sent to a server that is away, so asking again is cheap
		if errors.Is(err, health.ErrReplicaLate) || !rediserr.Of(err).IsOutage() {
			refusals++
			delay = refusedSchedule.Delay(refusals)
		}
		if err == nil || errors.Is(err, errs.ErrForeignValue) || backoff.Sleep(ctx, delay) != nil {
			return err
		}
	}
}

// DoOrFinishLater runs op and returns its reply. If that fails, op is left to
// [Runner.FinishLater], and the error says why.
func (r *Runner) DoOrFinishLater(ctx context.Context, op *Op, limit time.Duration) (string, error) {
	reply, err := r.Do(ctx, op)
	if err != nil {
		r.FinishLater(op, limit)
	}
	return reply, err
}

// Drain waits for the operations that are in the background now.
func (r *Runner) Drain(ctx context.Context) error {
	b := &r.background
	b.mu.Lock()
	pending := slices.Collect(maps.Values(b.latest))
	b.mu.Unlock()

	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	r.flushJournals(ctx)
	return nil
}

// await holds back the grants among ops while their keys have background work.
func (b *background) await(ctx context.Context, ops []*Op) error {
	count := b.count.Load()
	if count == 0 {
		return nil
	}
	patience := time.After(awayAfter)
	for _, op := range ops {
		if op.script.Class != lua.Grant {
			continue
		}
		if count >= maxWaiting {
			return errOverloaded
		}
		b.mu.Lock()
		done := b.latest[op.key()]
		b.mu.Unlock()
		if done == nil {
			continue
		}
		select {
		case <-done:
		case <-patience:
			return errEarlierCall
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
