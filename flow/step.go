package flow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

var (
	errUnsaved = errors.New("the step has run, but Redis has not confirmed its answer")
	errCrashed = errors.New("the test has crashed the flow")
)

type stepIDKey struct{}

// Step runs fn once in the flow that ctx belongs to. It is [onceward.Do], with the same options and outcomes,
// except that its answer is kept as long as the flow's.
//
// Steps go by name, so they may run side by side, and a deploy may add or reorder them. A name may be used once in
// a pass. After any outcome other than a value or a Final error, the pass starts no further step.
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error), options ...onceward.Option) (value T, err error) {
	p, ok := ctx.Value(passKey{}).(*pass)
	if !ok {
		return value, errs.Invalid("flow.Step needs the context that the flow's function was given")
	}
	known, err := p.begin(name)
	if err != nil {
		return value, err
	}
	var stored, unsaved bool
	defer func() { p.end(name, stored, err) }()
	if !known {
		if err := p.note(ctx, name); err != nil {
			return value, err
		}
	}

	until := p.deadline.Add(margin)
	ctx = option.KeepingUntil(context.WithValue(ctx, stepIDKey{}, p.stepID(name)), until)
	if effect := fn; fn != nil && p.engine.Crashes != nil {
		fn = func(ctx context.Context) (T, error) {
			value, err := effect(ctx)
			if p.crashes(engine.InStep, name) {
				err = errCrashed
			}
			return value, err
		}
	}
	value, err = onceward.Do(ctx, p.client, p.stepKey(p.input.Hash, name), fn, append(slices.Clip(options), func(o *option.Values) {
		if o.Retention, o.Unsaved = max(o.Retention, time.Until(until)), &unsaved; o.Note == "" {
			o.Note = "flow " + p.name + ", step " + name
		}
	})...)
	if errors.Is(err, onceward.ErrResultLost) && onceward.AsFinal(err) == nil {
		err = fmt.Errorf("%w; give the step its result with 'onceward resolve --correct'", err)
	}
	if unsaved { // the next pass could get another answer, and take another branch
		p.stop(errUnsaved)
		return *new(T), errUnsaved
	}
	if stored = err == nil || onceward.AsFinal(err) != nil; stored && p.crashes(engine.AfterStep, name) {
		return *new(T), errCrashed
	}
	return value, err
}

// StepID returns, inside a step or its reconcile hook, 32 characters that are the same in every pass and
// different for every other step, key or input. Give it to other systems as their idempotency key.
// Outside a step it is empty.
func StepID(ctx context.Context) string {
	id, _ := ctx.Value(stepIDKey{}).(string)
	return id
}

// stepID is sent to other systems, so it must be the same in every release.
func (p *pass) stepID(step string) string {
	sum := sha256.Sum256(lua.AppendItem(lua.AppendItem(p.input.Hash[:len(p.input.Hash):len(p.input.Hash)], p.Member), step))
	return hex.EncodeToString(sum[:16])
}

// begin admits a step, and reports whether the ledger has its name already.
func (p *pass) begin(step string) (known bool, err error) {
	p.crashes(engine.BeforeStep, step)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch err = check.Name("the step's name", step); {
	case p.failure != nil:
		p.short = true
		return false, fmt.Errorf("%w: step %q was not started: %w", ErrUnfinished, step, p.failure)
	case p.steps[step] > noted:
		err = errs.Invalid("the flow has two steps called %q", step)
	case p.alive.Err() != nil: // whatever context the step was given
		err = fmt.Errorf("%w: %w", ErrUnfinished, context.Cause(p.alive))
	case !time.Now().Before(p.deadline):
		err = fmt.Errorf("%w: its deadline has passed", ErrUnfinished)
	}
	if err != nil {
		p.short, p.failure = true, err
		return false, err
	}
	known, p.steps[step] = p.steps[step] == noted, reached
	p.running.Add(1)
	return known, nil
}

// note enters a step's name before it is claimed, so that no pass ends the flow over a step in doubt.
func (p *pass) note(ctx context.Context, step string) error {
	reply, err := p.engine.Runner.Do(ctx, runner.NewOp(lua.FlowNote, p.Ledger, p.Steps, string(p.input.Hash[:]), step))
	if reply == "-" {
		return fmt.Errorf("%w: its ledger is gone", ErrUnfinished)
	}
	return err
}

func (p *pass) end(step string, stored bool, err error) {
	defer p.running.Done()
	if !stored {
		p.fail(fmt.Errorf("step %q: %w", step, cmp.Or(err, errors.New("it panicked"))))
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps[step] = settled
}

// crashes stops the pass if a test has asked for that.
func (p *pass) crashes(point engine.CrashPoint, step string) bool {
	if p.engine.Crashes == nil || !p.engine.Crashes(point, step) {
		return false
	}
	p.stop(errCrashed)
	return true
}

// stop keeps the pass from starting a step, and from ending the flow.
func (p *pass) stop(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.short, p.failure = true, cause
}
