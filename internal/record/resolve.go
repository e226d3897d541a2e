package record

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// Resolve settles an unknown run: as done with a stored outcome, or as never run
// if that is empty. examined is the [Seen.Attempt] that was looked into, or empty.
func Resolve(ctx context.Context, r *runner.Runner, key, outcome, examined string, retention time.Duration) error {
	named, err := hex.DecodeString(examined)
	if err != nil || (len(named) != 0 && len(named) != 8) {
		return errs.Invalid("the attempt is not 16 hexadecimal digits, as Status and UnknownRuns give it")
	}
	attempt := attemptid.New()
	op := runner.NewOp(lua.RecordResolve, key, string(attempt[:]), outcome, string(named), lua.Millis(retention))
	reply, err := r.Do(ctx, op)
	if reply != "+" && op.MayHaveLanded() {
		// The attempt needs a tombstone, or a copy still on the wire could settle a later run.
		r.FinishLater(runner.NewOp(lua.RecordRelease, key, string(attempt[:]), "", "", "", ""), 0)
	}
	switch reply {
	case "-":
		return errs.ErrNotUnknown
	case "x":
		return errs.ErrLaterAttempt
	}
	return err
}
