package adapter

import (
	"context"
	"errors"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/observe"
)

// FailOpen reports whether a request whose call on c ended with err may run unprotected, on a route that has chosen
// to. If so it tells c's Observer. That is when Redis did not answer: never when c is closed, the server is unsafe, ctx
// has ended, or the call had seen its key's record.
func FailOpen(ctx context.Context, c *onceward.Client, err error) bool {
	if !errors.Is(err, onceward.ErrUnavailable) || errors.Is(err, onceward.ErrClosed) || errors.Is(err, onceward.ErrUnsafeServer) ||
		errs.IsAfterRecord(err) || ctx.Err() != nil {
		return false
	}
	engine.Of(c).Notify(observe.FailedOpen)
	return true
}
