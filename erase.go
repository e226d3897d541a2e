package onceward

import (
	"context"
	"strings"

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
	var asking, erasing, closing []*runner.Op
	flowOf := make(map[string]*flowCheck) // by the name of each record; nil if it belongs to no flow
	for _, name := range names {
		if key, ok := keyOf(e.Keys, name); ok && key.Scope == scope {
			if flowOf[name] = nil; key.ofFlow() {
				flowOf[name] = checkFlow(e, key)
				asking = append(asking, flowOf[name].record, flowOf[name].ledger)
			}
		}
	}
	if err := e.Runner.DoAll(ctx, asking); err != nil {
		return err
	}
	for name, flow := range flowOf {
		if flow != nil {
			seen, _, _ := record.ParseStatus(flow.record.Reply())
			if hasLedger := flow.ledger.Reply() != "-"; seen.State != record.Done && (hasLedger || seen.State != record.Absent) {
				erasure.Skipped++
				continue
			} else if hasLedger { // its process died before it could remove the input
				closing = append(closing, runner.NewOp(lua.FlowClose, flow.keys.Params("")...))
			}
		}
		erasing = append(erasing, runner.NewOp(lua.RecordErase, name, result.Erased.String()))
	}
	if err := e.Runner.DoAll(ctx, append(closing, erasing...)); err != nil {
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

// A flowCheck asks whether the flow that a record belongs to has finished.
type flowCheck struct {
	keys           keys.LedgerKeys
	record, ledger *runner.Op
}

func checkFlow(e *engine.Engine, key Key) *flowCheck {
	if key.Kind == StepKind {
		key.Kind, key.ID = FlowKind, keys.FlowOfStep(key.ID)
	}
	name, id, _ := strings.Cut(key.ID, "/")
	ledger := e.Keys.ForLedger(name, key.Scope, id)
	return &flowCheck{ledger, record.StatusOp(key.record(e.Keys), false), runner.NewOp(lua.FlowRead, ledger.Params("")...)}
}
