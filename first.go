package onceward

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

const (
	guardTag     = "ow1g" // as lua/guard.lua has it
	maxGuardKeys = 10_000
)

// First reports true for one call with key, and false for every other until ttl
// has passed. It is SETNX, made safe against lost replies and failovers.
//
// An error is neither yes nor no: do not act, and try again. What the call may
// have claimed is undone, though until then another instance can hear false.
// Where that matters, or the action can fail halfway, use [Do].
func (c *Client) First(ctx context.Context, key Key, ttl time.Duration) (bool, error) {
	e := engine.Of(c)
	ctx, current, err := e.Begin(ctx, observe.First)
	if err != nil {
		return false, err
	}
	defer current.End()
	if err := errors.Join(key.check(), check.Duration("the ttl", ttl)); err != nil {
		return false, err
	}

	claim := c.newGuardClaim(key, lua.Millis(ttl))
	_, err = e.Runner.Do(ctx, claim.op)
	first := claim.settle(e.Runner, ttl, err)
	return first, current.Conclude(first, err)
}

// FirstEach is [Client.First] for up to 10,000 keys, sent together. Of equal keys
// the earliest is first. After an error, none is claimed.
func (c *Client) FirstEach(ctx context.Context, each []Key, ttl time.Duration) ([]bool, error) {
	e := engine.Of(c)
	ctx, current, err := e.Begin(ctx, observe.FirstEach)
	if err != nil {
		return nil, err
	}
	defer current.End()
	if len(each) > maxGuardKeys {
		return nil, errs.Invalid("FirstEach was given %d keys, and the limit is %d", len(each), maxGuardKeys)
	}
	if err := check.Duration("the ttl", ttl); err != nil {
		return nil, err
	}

	claims, ops := make([]guardClaim, len(each)), make([]*runner.Op, 0, len(each))
	seen, millis := make(map[Key]bool, len(each)), lua.Millis(ttl)
	for i, key := range each {
		if err := key.check(); err != nil {
			return nil, fmt.Errorf("%w (at index %d)", err, i)
		}
		if !seen[key] {
			seen[key] = true
			claims[i] = c.newGuardClaim(key, millis)
			ops = append(ops, claims[i].op)
		}
	}

	err = current.Conclude(true, e.Runner.DoAll(ctx, ops))
	first := make([]bool, len(each))
	for i, claim := range claims {
		first[i] = claim.op != nil && claim.settle(e.Runner, ttl, err)
	}
	if err != nil {
		return nil, err
	}
	return first, nil
}

// Forget undoes [Client.First], so that the next call with key is first again.
// After an error it may or may not have done so.
func (c *Client) Forget(ctx context.Context, key Key) error {
	e := engine.Of(c)
	ctx, current, err := e.Begin(ctx, observe.Forget)
	if err != nil {
		return err
	}
	defer current.End()
	if err := key.check(); err != nil {
		return err
	}

	attempt := attemptid.New()
	op := runner.NewOp(lua.GuardForget, c.guardKey(key), string(attempt[:]))
	if _, err = e.Runner.Do(ctx, op); err != nil && op.MayHaveLanded() {
		// The attempt needs a tombstone, or a copy still on the wire could free a later guard.
		e.Runner.FinishLater(runner.NewOp(lua.GuardUndo, c.guardKey(key), string(attempt[:])), 0)
	}
	return current.Conclude(true, err)
}

func (c *Client) guardKey(key Key) string {
	return engine.Of(c).Keys.Key(keys.Guard, key.Scope, key.ID)
}

// A guardClaim is one attempt on one guard.
type guardClaim struct {
	op         *runner.Op
	key, value string
}

func (c *Client) newGuardClaim(key Key, ttl string) guardClaim {
	attempt := attemptid.New()
	claim := guardClaim{key: c.guardKey(key), value: guardTag + string(attempt[:])}
	claim.op = runner.NewOp(lua.GuardClaim, claim.key, claim.value, ttl).Plainly()
	return claim
}

// settle reports whether the claim, which ended with err, was first. If it was
// not, whatever it may have taken is undone.
func (claim guardClaim) settle(r *runner.Runner, ttl time.Duration, err error) bool {
	if err == nil && claim.op.Reply() != "-" {
		return true
	}
	if claim.op.MayHaveLanded() {
		r.FinishLater(runner.NewOp(lua.GuardUndo, claim.key, claim.value[len(guardTag):]), ttl)
	}
	return false
}
