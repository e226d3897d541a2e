package record

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// stageFrom is the size at which passing through Lua costs Redis more than two more commands.
const stageFrom = 8 << 10

// A Run is a claimed record. It ends with one of Finish, Doubt and Release,
// each of which goes on in the background if it returns an error.
type Run struct {
	SafeUntil  time.Time // the end of the first lease
	TookOver   *Seen     // the unknown run that it took over, if any
	DataLostAt time.Time // when its server last may have lost writes, or zero

	flowsMu    sync.Mutex
	unfinished []string // the flows inside the run that have no answer yet

	runner      *runner.Runner
	keyring     *result.Keyring
	about       About
	journal     time.Duration
	entry       *runner.Entry
	names       keys.Namer
	key, head   string
	lease, keep time.Duration

	op      runner.Op   // the claim, and then the finish
	claimed string      // the record as a plain SET claimed it, or ""
	renewed atomic.Bool // so that it is no longer that
}

// ErrSuperseded means that the run was taken over or resolved before it ended.
var ErrSuperseded = errors.New("the run was taken over or resolved before it ended")

func (run *Run) granted(claim *runner.Op) {
	run.SafeUntil = lease.SafeUntil(claim.SentAt(), run.lease)
	run.DataLostAt, run.claimed = claim.DataLostAt(), claim.Stored()
	if earlier := claim.Reply()[1:]; earlier != "" {
		run.TookOver = &Seen{State: Unknown, Attempt: attemptName(earlier[timeLen:][:attemptid.Len]), about: earlier[timeLen+attemptid.Len:]}
		run.TookOver.Began, _ = parseTime(earlier[:timeLen]) // it is a takeover whatever the digits say
	}
}

// NoteFlow notes whether a flow inside the run is unfinished.
func (run *Run) NoteFlow(key string, unfinished bool) {
	run.flowsMu.Lock()
	defer run.flowsMu.Unlock()
	if run.unfinished = slices.DeleteFunc(run.unfinished, func(other string) bool { return other == key }); unfinished {
		run.unfinished = append(run.unfinished, key)
	}
}

// Provisional reports whether a flow inside the run has yet to finish.
func (run *Run) Provisional() bool {
	run.flowsMu.Lock()
	defer run.flowsMu.Unlock()
	return len(run.unfinished) > 0
}

// Key is the name of the record.
func (run *Run) Key() string { return run.key }

// Keep is how long the record outlives the run, if that ends in doubt.
func (run *Run) Keep() time.Duration { return run.keep }

func (run *Run) input() string   { return run.head[inputAt:] }
func (run *Run) attempt() string { return run.head[len(doneTag):inputAt] }
func (run *Run) ttl() string     { return lua.Millis(run.lease + run.keep) }

// Renew extends the lease, as a lease.Holder does.
func (run *Run) Renew(ctx context.Context) (time.Time, error) {
	run.renewed.Store(true)
	op := runner.NewOp(lua.RecordRenew, run.key, run.attempt(), run.input(), lua.Millis(run.lease), run.ttl())
	switch reply, err := run.runner.Do(ctx, op); {
	case reply == "-" || errors.Is(err, errs.ErrClosed):
		return time.Time{}, lease.ErrGone
	case err != nil:
		return time.Time{}, err
	}
	return lease.SafeUntil(op.SentAt(), run.lease), nil
}

// Finish stores the outcome, to be replayed for retention.
func (run *Run) Finish(ctx context.Context, outcome result.Outcome, retention time.Duration) error {
	outcome = run.keyring.Seal(run.key, outcome)
	done := doneTag + run.head[len(doneTag):] + string(outcome.Kind) + string(outcome.Body)
	ttl := lua.Millis(retention)
	if len(done) >= stageFrom {
		op := runner.NewOp(lua.RecordFinishStaged, run.key, run.names.Staging(run.key, run.attempt()), run.attempt(), ttl)
		switch reply, _ := run.runner.Do(ctx, op.WithStaged(done)); reply {
		case "+":
			run.entry.Release()
			return nil
		case "-":
			run.entry.Release()
			return ErrSuperseded
		}
	}
	// This way needs one key and no RENAME, so it also serves when staging has failed.
	op := run.op.Reuse(lua.RecordFinish, run.key, done, ttl).Releasing(run.entry)
	if !run.renewed.Load() {
		op.Replacing(run.claimed)
	}
	return run.end(ctx, op)
}

// Doubt makes the outcome unknown. Its own entry in the journal stays until a reader finds the run settled.
func (run *Run) Doubt(ctx context.Context, cause string) error {
	about := About{run.about.Instance, run.about.Note, cause}
	op := runner.NewOp(lua.RecordDoubt, run.key, run.attempt(), run.input(), about.encode(run.keyring, run.key), lua.Millis(run.keep))
	return run.end(ctx, op.Journaled(run.journal).Releasing(run.entry))
}

// Release undoes the claim. A run that it took over is unknown again, unless
// that run has been ruled out.
func (run *Run) Release(ctx context.Context, ruledOut bool) error {
	return run.end(ctx, run.releaseOp(ruledOut))
}

func (run *Run) releaseOp(ruledOut bool) *runner.Op {
	earlier, about := "", ""
	if ruledOut {
		earlier = "none"
	} else if run.TookOver != nil {
		earlier, about = "doubt", run.TookOver.about
	}
	op := runner.NewOp(lua.RecordRelease, run.key, run.attempt(), run.input(), earlier, about, lua.Millis(run.keep))
	return op.Releasing(run.entry)
}

func (run *Run) end(ctx context.Context, op *runner.Op) error {
	reply, err := run.runner.DoOrFinishLater(ctx, op, run.keep)
	if reply == "-" {
		return ErrSuperseded
	}
	return err
}
