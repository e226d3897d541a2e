package record

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/call"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// Resolve settles an unknown run: as done with a stored outcome, or as never run
// if that is empty. It reports false if the record is not unknown.
func Resolve(ctx context.Context, r *runner.Runner, key, outcome string, retention time.Duration) (bool, error) {
	attempt := call.NewAttempt()
	op := runner.NewOp(lua.RecordResolve, key, string(attempt[:]), outcome, call.Millis(retention))
	reply, err := r.Do(ctx, op)
	if reply != "+" && op.Unsettled() {
		// Marks the attempt, or a copy still on the wire could settle a later run.
		r.Insist(runner.NewOp(lua.RecordRelease, key, string(attempt[:]), "0"), 0)
	}
	return reply == "+", err
}
