package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// ErrNotUnfinished means that no unfinished flow has that name and key.
var ErrNotUnfinished = errors.New("onceward: no unfinished flow has this name and key")

var errAbandoned = errors.New("an operator has given the flow up")

// A Ref names one flow that has been started.
type Ref struct {
	Name  string
	Key   onceward.Key // as given to Run
	Began time.Time    // on Redis's clock
}

func indexes(e *engine.Engine) (all []string) {
	for shard := range keys.FlowShards {
		all = append(all, e.Keys.ForFlows("", shard).All)
	}
	return all
}

// Unfinished yields the flows of every name that are running or waiting to go on, in no order. An error ends it.
func Unfinished(ctx context.Context, c *onceward.Client) iter.Seq2[Ref, error] {
	return func(yield func(Ref, error) bool) {
		e := engine.Of(c)
		if e == nil {
			yield(Ref{}, engine.ErrNoClient)
			return
		}
		for page, err := range e.Runner.Members(ctx, indexes(e), 500) {
			if err != nil {
				yield(Ref{}, err)
			}
			for i, member := range page.Members {
				name, scope, id := keys.ParseMember(member)
				began, _ := strconv.ParseFloat(page.Scores[i], 64) // Redis has written it
				if !yield(Ref{name, onceward.Key{Scope: scope, ID: id}, time.UnixMilli(int64(began))}, nil) {
					return
				}
			}
		}
	}
}

// Count returns how many flows are unfinished, and when the oldest began. It does not read them.
func Count(ctx context.Context, c *onceward.Client) (count int, oldest time.Time, _ error) {
	e := engine.Of(c)
	if e == nil {
		return 0, oldest, engine.ErrNoClient
	}
	var ops []*runner.Op
	for _, index := range indexes(e) {
		ops = append(ops, runner.NewOp(lua.IndexCount, index))
	}
	if err := e.Runner.DoAll(ctx, ops); err != nil {
		return 0, oldest, err
	}
	for _, op := range ops {
		var n int
		var score float64
		_, _ = fmt.Sscan(op.Reply(), &n, &score) // the script has written them
		if began := time.UnixMilli(int64(score)); n > 0 && (count == 0 || began.Before(oldest)) {
			oldest = began
		}
		count += n
	}
	return count, oldest, nil
}

// Status describes a flow.
type Status struct {
	// Status is that of the flow as a whole. Its State is Unknown between two passes, and its Cause says why the last stopped.
	onceward.Status

	// These are set while the flow is unfinished.
	Deadline time.Time
	Steps    []StepStatus // in the order in which they were reached

	input input.Hash
}

// StepStatus describes a step that a flow has reached.
type StepStatus struct {
	Name string
	Key  onceward.Key // for [onceward.Client.Resolve]
	onceward.Status
}

func find(c *onceward.Client, name string, key onceward.Key) (ledger, error) {
	if engine.Of(c) == nil {
		return ledger{}, engine.ErrNoClient
	}
	return ledgerOf(c, name, key), cmp.Or(checkName(name), check.Key(key.Scope, key.ID))
}

// Inspect says what has become of the flow with that name and key, and changes nothing.
func Inspect(ctx context.Context, c *onceward.Client, name string, key onceward.Key) (status Status, _ error) {
	l, err := find(c, name, key)
	if err != nil {
		return status, err
	}
	reply, err := l.engine.Runner.Do(ctx, l.op(lua.FlowRead, ""))
	if err != nil {
		return status, err
	}
	if status.Status, err = c.Status(ctx, l.key); err != nil || reply == "-" {
		return status, err
	}
	contents, err := parseContents(reply, time.Now())
	status.Began, status.Deadline, status.input = contents.began, contents.deadline, contents.hash
	for _, name := range contents.steps {
		step := StepStatus{Name: name, Key: l.stepKey(contents.hash, name)}
		if step.Status, err = c.Status(ctx, step.Key); err != nil {
			break
		}
		status.Steps = append(status.Steps, step)
	}
	return status, err
}

// Abandon ends a flow that can never end by itself. Nothing is undone, and a step in doubt stays so. A retry
// gets an [onceward.FinalError] with [CodeAbandoned]. While a pass is under way the error is [onceward.ErrInProgress].
func Abandon(ctx context.Context, c *onceward.Client, name string, key onceward.Key) error {
	l, err := find(c, name, key)
	if err != nil {
		return err
	}
	before, err := Inspect(ctx, c, name, key)
	switch {
	case err != nil:
		return err
	case before.State == onceward.Done:
		_, err = l.engine.Runner.Do(ctx, l.closeOp(""))
		return cmp.Or(err, ErrNotUnfinished)
	case before.State != onceward.Absent:
		if err = c.Resolve(ctx, l.key, onceward.Failed(CodeAbandoned, errAbandoned.Error())); errors.Is(err, onceward.ErrNotUnknown) {
			err = onceward.ErrInProgress
		}
	case before.Deadline.IsZero():
		return ErrNotUnfinished
	default: // Redis has lost its record
		_, err = onceward.Do(ctx, c, l.key, func(context.Context) (bool, error) { return false, onceward.Final(CodeAbandoned, errAbandoned) },
			func(o *option.Values) {
				o.Input.Hash, o.Retention = before.input, max(time.Until(before.Deadline), 0)+2*margin
			})
	}
	if err == nil || onceward.AsFinal(err) != nil {
		_, err = l.engine.Runner.Do(ctx, l.closeOp(""))
	}
	return err
}
