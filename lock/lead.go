package lock

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/errs"
)

var campaignRetries = backoff.Schedule{First: 10 * time.Millisecond, Longest: time.Second}

// Lead calls fn whenever this instance is the leader for name. It campaigns until ctx ends, the Client shuts down,
// or fn returns of its own accord, and returns the cause or fn's error. It waits out any outage.
//
// fn's context ends with ctx, at Shutdown, or when the lock is lost, and fn must then return. After a loss
// Lead campaigns again. [Locker.Status] says who leads.
func (l *Locker) Lead(ctx context.Context, name string, fn func(ctx context.Context, fence int64) error) error {
	if fn == nil {
		return errs.Invalid("the function is nil")
	}
	ctx, leave := l.engine().Waiting(ctx)
	defer leave()
	for failures := 0; ctx.Err() == nil; {
		switch held, err := l.Lock(ctx, name); {
		case err == nil:
			failures = 0
			if deposed, err := serve(ctx, held, fn); !deposed {
				return err
			}
		case ctx.Err() != nil:
		case !errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrClosed) || errors.Is(err, errs.ErrUnsafeServer):
			return err
		default:
			failures++
			_ = backoff.Sleep(ctx, campaignRetries.Delay(failures))
		}
	}
	return context.Cause(ctx)
}

// serve runs one term of office. deposed says that fn was told to stop.
func serve(ctx context.Context, held *Held, fn func(context.Context, int64) error) (deposed bool, _ error) {
	defer held.Unlock(context.WithoutCancel(ctx)) //nolint:errcheck // A late release goes on by itself, and a loss is logged.
	inner, cancel := context.WithCancelCause(held.Context())
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
	t := term{inner, held.Context()}
	err := fn(t, held.Fence())
	return t.Err() != nil, err
}

// A term is a leader's context. Like its lock's, it reads the clock whenever it is asked.
type term struct {
	context.Context
	held context.Context
}

func (t term) Err() error {
	_ = t.held.Err()
	return t.Context.Err()
}

func (t term) Done() <-chan struct{} {
	_ = t.held.Err()
	return t.Context.Done()
}
