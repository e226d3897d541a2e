package onceward

import (
	"context"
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

	// These are as in [UnknownRun].
	Cause, Note, Instance string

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

	name := key.record(e.Keys)
	run := record.StatusOp(name, true)
	guard := runner.NewOp(lua.GuardStatus, c.guardKey(key))
	if err := e.Runner.DoAll(ctx, []*runner.Op{run, guard}); err != nil {
		return Status{}, current.Conclude(false, err)
	}
	seen, ttl, err := record.ParseStatus(run.Reply())
	status := Status{State: states[seen.State], Began: seen.Began, TTL: ttl, Attempt: seen.Attempt, Guarded: guard.Reply() == "held"}
	about := seen.About(e.Keyring, name)
	status.Cause, status.Note, status.Instance = about.Cause, about.Note, about.Instance
	if seen.State == record.Done {
		var final *result.Final
		if status.Result, final, status.Err = result.Split(e.Keyring.Open(name, seen.Outcome)); final != nil {
			status.Err = (*FinalError)(final)
		}
	}
	return status, current.Conclude(true, err)
}
