package flow

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// A pass is one entry into a flow's function.
type pass struct {
	ledger
	id          string
	keep        time.Duration
	input       input.Input
	storedInput string // empty in Recover, which never starts a flow

	deadline time.Time
	ended    bool            // the flow has its answer
	unsaved  bool            // but Redis has not confirmed it
	alive    context.Context // ends with the lease
	refusal  error           // why the pass could not begin

	running sync.WaitGroup // steps
	mu      sync.Mutex
	steps   map[string]progress
	failure error // the first outcome of a step that is not stored; no step starts after it
	short   bool  // a step was wanted and not started
}

// progress is how far this pass has come with a step that is in the ledger, or may be.
type progress int

const (
	noted progress = iota + 1 // by an earlier pass
	reached
	settled // it has a stored answer
)

var errOver = errors.New("the flow's function has returned")

type passKey struct{}

func newPass(l ledger, keep time.Duration) *pass {
	id := attemptid.New()
	return &pass{ledger: l, id: string(id[:]), keep: keep, steps: make(map[string]progress)}
}

// claimOptions are those of the flow's record.
func (p *pass) claimOptions(o *option.Values) {
	o.Input, o.Rerun, o.Retention, o.Unsaved = p.input, true, p.keep+2*margin, &p.unsaved
	if o.Existing = p.storedInput == ""; o.Existing {
		o.Wait = new(time.Duration(0))
	}
}

// make enters fn, and returns the error for the flow's record: a final one or none only if the flow has ended.
func (p *pass) make(ctx context.Context, fn func(context.Context) error) error {
	own, _ := lease.Enclosing(ctx, func(engine.RunHolder) bool { return true })
	if own.Run == nil {
		return unfinished(context.Cause(ctx))
	}
	if err := p.open(ctx, own.Run); err != nil {
		return err
	}
	if !time.Now().Before(p.deadline) {
		p.ended = true
		reportExpiry(p.engine, p.name)
		return onceward.Final(CodeExpired, errors.New("the flow was not finished by its deadline"))
	}

	p.alive = ctx
	err := p.call(context.WithValue(ctx, passKey{}, p), fn)
	p.fail(errOver)
	p.running.Wait()

	if onceward.IsNotDone(err) && len(p.steps) == 0 {
		if _, closeErr := p.engine.Runner.Do(ctx, p.closeOp(p.id)); closeErr != nil {
			return unfinished(errors.Join(err, closeErr))
		}
		return err
	}
	if err != nil && onceward.AsFinal(err) == nil {
		return unfinished(err)
	}
	if err := p.checkEnd(ctx); err != nil {
		return unfinished(err)
	}
	p.ended = true
	return err
}

// unfinished joins err to ErrUnfinished, so that no mark of err's can end the flow or free its key.
func unfinished(err error) error { return fmt.Errorf("%w: %w", ErrUnfinished, err) }

func (p *pass) open(ctx context.Context, run *record.Run) error {
	began := ""
	if run.TookOver != nil {
		began = strconv.FormatInt(run.TookOver.Began.UnixMilli(), 10)
	}
	op := p.op(lua.FlowOpen, string(p.input.Hash[:]), p.id, p.storedInput, began, lua.Millis(p.keep), lua.Millis(run.Keep()), lua.Millis(p.client.Config().Lease))
	reply, err := p.engine.Runner.Do(ctx, op)
	if err != nil {
		return unfinished(err)
	}
	if reply == "-" && run.TookOver != nil {
		return unfinished(errors.New("its ledger is gone"))
	} else if reply == "-" { // Redis has lost the record of a flow with other input
		p.refusal = onceward.ErrMismatch
		return errs.NotDone(p.refusal)
	}
	c, err := parseContents(reply[1:], op.SentAt())
	if p.deadline = c.deadline; err != nil {
		return unfinished(err)
	}
	for _, step := range c.steps {
		p.steps[step] = noted
	}
	return nil
}

func (p *pass) call(ctx context.Context, fn func(context.Context) error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			p.engine.Logger.Error("onceward: a flow panicked, and is unfinished", "flow", p.name, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", panicked)
		}
	}()
	return fn(ctx)
}

// checkEnd says why the function's answer cannot be the flow's, if it cannot.
func (p *pass) checkEnd(ctx context.Context) error {
	var open []string
	p.mu.Lock()
	short, failure := p.short, p.failure
	for step, progress := range p.steps {
		if progress != settled {
			open = append(open, step)
		}
	}
	p.mu.Unlock()
	switch {
	case short:
		return failure
	case ctx.Err() != nil: // another pass may have begun
		return context.Cause(ctx)
	}

	seen, err := p.readSteps(ctx, p.input.Hash, open)
	if i := slices.IndexFunc(seen, func(s record.Seen) bool { return s.State == record.Running || s.State == record.Unknown }); i >= 0 {
		return fmt.Errorf("step %q is running or in doubt", open[i])
	}
	return err
}

func (p *pass) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure == nil {
		p.failure = err
	}
}

func reportExpiry(e *engine.Engine, name string) {
	e.Logger.Error("onceward: a flow has reached its deadline unfinished, and will not go on", "flow", name)
	e.Notify(observe.FlowExpired)
}
