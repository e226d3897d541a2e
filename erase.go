package onceward

import (
	"context"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// An Erasure counts the records that [Client.Erase] found.
type Erasure struct {
	Erased  int
	Skipped int // they are running, or belong to an unfinished flow: erase again later
}

// Erase removes the results, responses, final errors, causes and notes of one scope. That each action
// happened stays known, so a retry gets [ErrResultLost] and does not run again. It scans every primary.
func (c *Client) Erase(ctx context.Context, scope string) (erasure Erasure, _ error) {
	e := engine.Of(c)
	ctx, current, err := e.Begin(ctx, observe.Erase)
	if err != nil {
		return erasure, err
	}
	defer current.End()
	if err := check.Length("the scope", scope); err != nil {
		return erasure, err
	}
	for names, err := range e.Runner.Scan(ctx, e.Keys.ScopePattern(scope)) {
		if err == nil {
			err = erasure.erase(ctx, e, scope, names)
		}
		if err != nil {
			return erasure, current.Conclude(false, err)
		}
	}
	return erasure, current.Conclude(true, nil)
}

func (erasure *Erasure) erase(ctx context.Context, e *engine.Engine, scope string, names []string) error {
	var erasing, asking []*runner.Op
	flowOf := make(map[string]*runner.Op) // by the name of each record: the status of its flow, if it has one
	for _, name := range names {
		key, ok := keyOf(e.Keys, name)
		if !ok || key.Scope != scope {
			continue
		}
		if key.Kind == StepKind {
			key.Kind, key.ID = FlowKind, keys.FlowOfStep(key.ID)
		}
		if flowOf[name] = nil; key.Kind == FlowKind {
			flowOf[name] = record.StatusOp(key.record(e.Keys), false)
			asking = append(asking, flowOf[name])
		}
	}
	if err := e.Runner.DoAll(ctx, asking); err != nil {
		return err
	}
	for name, flow := range flowOf {
		if flow != nil {
			if seen, _, _ := record.ParseStatus(flow.Reply()); seen.State == record.Running || seen.State == record.Unknown {
				erasure.Skipped++
				continue
			}
		}
		erasing = append(erasing, runner.NewOp(lua.RecordErase, name, result.Erased.String()))
	}
	if err := e.Runner.DoAll(ctx, erasing); err != nil {
		return err
	}
	for _, op := range erasing {
		switch op.Reply() {
		case "+":
			erasure.Erased++
		case "r":
			erasure.Skipped++
		}
	}
	return nil
}
