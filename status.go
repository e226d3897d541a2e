package onceward

import (
	"context"
	"iter"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// A State is what has become of a key.
type State string

// The states. Issued and Consumed are for tokens only.
const (
	Absent   State = "absent" // never run, released, or past its retention
	Running  State = "running"
	Done     State = "done"
	Unknown  State = "unknown" // a run failed or was cut off
	Issued   State = "issued"
	Consumed State = "consumed"
)

var states = map[record.State]State{
	record.Absent: Absent, record.Running: Running, record.Done: Done,
	record.Unknown: Unknown, record.Issued: Issued, record.Consumed: Consumed,
}

// Status describes a key.
type Status struct {
	State State
	Began time.Time     // on the store's clock; Redis has it for Running and Unknown, oncesql for Done
	TTL   time.Duration // until the record is forgotten

	// Attempt names the latest try of a Running or Unknown key, for [Resolution.OfAttempt].
	Attempt string

	// When State is Done, a retry gets one of these two.
	Result []byte // as it is stored: JSON, or what the codec wrote
	Err    error  // a *FinalError, or an ErrResultLost

	// Guarded is whether [Client.First] has seen the key, which is apart from Do.
	Guarded bool
}

// Status says what has become of key, and changes nothing.
func (c *Client) Status(ctx context.Context, key Key) (Status, error) {
	e := engine.Of(c)
	ctx, current, err := e.Begin(ctx, observe.Status)
	if err != nil {
		return Status{}, err
	}
	defer current.End()
	if err := key.check(); err != nil {
		return Status{}, err
	}

	run := record.StatusOp(key.record(e.Keys), true)
	guard := runner.NewOp(lua.GuardStatus, c.guardKey(key))
	if err := e.Runner.DoAll(ctx, []*runner.Op{run, guard}); err != nil {
		return Status{}, current.Conclude(false, err)
	}
	seen, ttl, err := record.ParseStatus(run.Reply())
	status := Status{State: states[seen.State], Began: seen.Began, TTL: ttl, Attempt: seen.Attempt, Guarded: guard.Reply() == "held"}
	if seen.State == record.Done {
		var final *result.Final
		if status.Result, final, status.Err = result.Split(seen.Outcome); final != nil {
			status.Err = (*FinalError)(final)
		}
	}
	return status, current.Conclude(true, err)
}

// An UnknownRun is a run that may or may not have had its effect.
type UnknownRun struct {
	Key   Key
	Began time.Time // of the first run with this key, on Redis's clock; zero if Redis may have forgotten it

	// Attempt names the try that is in doubt, for [Resolution.OfAttempt].
	Attempt string
}

// UnknownRuns yields each run whose outcome is unknown, in no order. It scans
// every primary, so it is for operators and sweeps. An error ends it.
//
// If progress is not nil, it is told from time to time how many records have
// been read.
func (c *Client) UnknownRuns(ctx context.Context, progress func(records int)) iter.Seq2[UnknownRun, error] {
	return c.UnknownRunsOf(ctx, "", progress)
}

// UnknownRunsOf is [Client.UnknownRuns] for the records of one kind.
func (c *Client) UnknownRunsOf(ctx context.Context, kind Kind, progress func(records int)) iter.Seq2[UnknownRun, error] {
	return func(yield func(UnknownRun, error) bool) {
		e := engine.Of(c)
		if e == nil {
			yield(UnknownRun{}, engine.ErrNoClient)
			return
		}
		records, listed := 0, map[Key]bool{} // SCAN can repeat a key
		for page, err := range e.Runner.Scan(ctx, e.Keys.Pattern(recordKinds[kind])) {
			var runs []UnknownRun
			if err == nil {
				runs, err = unknownAmong(ctx, e, kind, page)
			}
			if err != nil {
				yield(UnknownRun{}, err)
				return
			}
			for _, run := range runs {
				if !listed[run.Key] && !yield(run, nil) {
					return
				}
				listed[run.Key] = true
			}
			if records += len(page); progress != nil {
				progress(records)
			}
		}
	}
}

func unknownAmong(ctx context.Context, e *engine.Engine, kind Kind, names []string) (runs []UnknownRun, _ error) {
	ops := make([]*runner.Op, len(names))
	for i, name := range names {
		ops[i] = record.StatusOp(name, false)
	}
	if err := e.Runner.DoAll(ctx, ops); err != nil {
		return nil, err
	}
	for i, op := range ops {
		scope, id, ours := e.Keys.Parse(recordKinds[kind], names[i])
		// One foreign value must not hide the runs beside it.
		if seen, _, err := record.ParseStatus(op.Reply()); ours && err == nil && seen.State == record.Unknown {
			runs = append(runs, UnknownRun{Key: Key{Scope: scope, ID: id}, Began: seen.Began, Attempt: seen.Attempt})
		}
	}
	return runs, nil
}
