package engine

import (
	"context"
	"errors"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/observe"
)

// ErrNoClient is the error for a Client that onceward.New did not make.
var ErrNoClient = errs.Invalid("the Client is nil; make one with onceward.New")

// A Call is a public call in progress, which Shutdown waits for and the
// Observer hears of.
type Call struct {
	Outcome observe.Outcome

	gate *gate
	end  func(observe.Outcome)
}

// Begin admits a call, which must then be ended. During a shutdown it admits
// only what work under way needs: an unlock, or a call from within a run or lock.
func (e *Engine) Begin(ctx context.Context, op observe.Operation) (context.Context, Call, error) {
	if e == nil {
		return ctx, Call{}, ErrNoClient
	}
	if open := e.calls.enter(); !open && op != observe.Unlock && !lease.Within(ctx) {
		e.calls.leave()
		return ctx, Call{}, errs.ErrClosed
	}
	c := Call{Outcome: observe.Failed, gate: e.calls}
	if e.Observer != nil {
		ctx, c.end = e.Observer.Call(ctx, op)
	}
	return ctx, c, nil
}

// Conclude sets the outcome to OK or Refused, or by err if there is one. It returns err.
func (c *Call) Conclude(ok bool, err error) error {
	switch {
	case errors.Is(err, errs.ErrUnavailable):
		c.Outcome = observe.Unavailable
	case err != nil:
		c.Outcome = observe.Failed
	case ok:
		c.Outcome = observe.OK
	default:
		c.Outcome = observe.Refused
	}
	return err
}

// End ends the call.
func (c *Call) End() {
	if c.end != nil {
		c.end(c.Outcome)
	}
	c.gate.leave()
}
