package record

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/call"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// The errors of Resolve.
var (
	ErrNotUnknown   = errors.New("onceward: only an unknown outcome can be resolved, and this key has none")
	ErrLaterAttempt = errors.New("onceward: this key has been tried again, and the later attempt may have had its effect; " +
		"look into that attempt, and name it in the resolution")
)

// Resolve settles an unknown run: as done with a stored outcome, or as never run
// if that is empty. examined is the [Seen.Attempt] that was looked into, or empty.
func Resolve(ctx context.Context, r *runner.Runner, key, outcome, examined string, retention time.Duration) error {
	named, err := hex.DecodeString(examined)
	if err != nil || (len(named) != 0 && len(named) != 8) {
		return errs.Invalid("the attempt is not 16 hexadecimal digits, as Status and UnknownRuns give it")
	}
	attempt := call.NewAttempt()
	op := runner.NewOp(lua.RecordResolve, key, string(attempt[:]), outcome, string(named), call.Millis(retention))
	reply, err := r.Do(ctx, op)
	if reply != "+" && op.Unsettled() {
		// Marks the attempt, or a copy still on the wire could settle a later run.
		r.Insist(runner.NewOp(lua.RecordRelease, key, string(attempt[:]), "", "", ""), 0)
	}
	switch reply {
	case "-":
		return ErrNotUnknown
	case "x":
		return ErrLaterAttempt
	}
	return err
}
