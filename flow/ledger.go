package flow

import (
	"context"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// A ledger is where one flow, while it is unfinished, has its input, its deadline and the names
// of its steps. lua/flow.lua has the format. The answer is in the flow's record, as for any run.
type ledger struct {
	keys.LedgerKeys
	client *onceward.Client
	engine *engine.Engine
	name   string
	key    onceward.Key // of the record
}

func ledgerOf(c *onceward.Client, name string, key onceward.Key) ledger {
	e := engine.Of(c)
	record := onceward.Key{Scope: key.Scope, ID: keys.FlowID(name, key.ID), Kind: onceward.FlowKind}
	return ledger{e.Keys.ForLedger(name, key.Scope, key.ID), c, e, name, record}
}

func (l ledger) op(script *lua.Script, args ...string) *runner.Op {
	return runner.NewOp(script, l.Params(args...)...)
}

// closeOp removes the ledger, unless a pass later than the given one has begun.
func (l ledger) closeOp(pass string) *runner.Op { return l.op(lua.FlowClose, pass) }

func (l ledger) stepKey(hash input.Hash, step string) onceward.Key {
	return onceward.Key{Scope: l.key.Scope, ID: keys.StepID(l.key.ID, step, hash[:]), Kind: onceward.StepKind}
}

// readSteps returns the records of steps, without their answers.
func (l ledger) readSteps(ctx context.Context, hash input.Hash, steps []string) ([]record.Seen, error) {
	ops := make([]*runner.Op, len(steps))
	for i, step := range steps {
		key := l.stepKey(hash, step)
		ops[i] = record.StatusOp(l.engine.Keys.Key(keys.Step, key.Scope, key.ID), false)
	}
	err := l.engine.Runner.DoAll(ctx, ops)
	seen := make([]record.Seen, len(ops))
	for i := 0; i < len(ops) && err == nil; i++ {
		seen[i], _, err = record.ParseStatus(ops[i].Reply())
	}
	return seen, err
}

// contents are what a ledger held when it was read.
type contents struct {
	hash     input.Hash
	pass     string
	began    time.Time
	deadline time.Time // on this machine's clock
	tries    int
	input    string
	steps    []string
}

func parseContents(reply string, asked time.Time) (c contents, _ error) {
	items := lua.Items(reply)
	if len(items) != 7 {
		return c, errs.ErrForeignValue
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(items[i], 10, 64) // the script has written the digits
		return n
	}
	copy(c.hash[:], items[0])
	c.pass, c.began, c.deadline = items[1], time.UnixMilli(number(2)), asked.Add(time.Duration(number(3))*time.Millisecond)
	c.tries, c.input, c.steps = int(number(4)), items[5], lua.Items(items[6])
	return c, nil
}
