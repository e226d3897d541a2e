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

// A Resolution settles an unknown run: as done with a stored outcome, or as never run if that is empty.
type Resolution struct {
	Outcome   string
	Examined  string // the [Seen.Attempt] that was looked into, or empty
	Retention time.Duration
	Corrects  bool // a done record is to get Outcome too
}

// Resolve stores a resolution.
func Resolve(ctx context.Context, r *runner.Runner, key string, resolution Resolution) error {
	named, err := hex.DecodeString(resolution.Examined)
	if err != nil || (len(named) != 0 && len(named) != 8) {
		return errs.Invalid("the attempt is not 16 hexadecimal digits, as Status and UnknownRuns give it")
	}
	// A correction names the answer that it replaces, so that a late copy cannot undo a later correction.
	for doneBy := ""; ; {
		attempt := attemptid.New()
		op := runner.NewOp(lua.RecordResolve, key, string(attempt[:]), resolution.Outcome, string(named), doneBy, lua.Millis(resolution.Retention))
		reply, err := r.Do(ctx, op)
		if reply != "+" && op.MayHaveLanded() {
			// The attempt needs a tombstone, or a copy still on the wire could settle a later run.
			r.FinishLater(runner.NewOp(lua.RecordRelease, key, string(attempt[:]), "", "", "", ""), 0)
		}
		switch {
		case err != nil || reply == "+":
			return err
		case reply == "x":
			return errs.ErrLaterAttempt
		case reply == "-" || !resolution.Corrects || doneBy != "":
			return errs.ErrNotUnknown
		}
		doneBy = reply[1:]
	}
}
