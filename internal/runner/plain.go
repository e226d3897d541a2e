package runner

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/lua"
)

// A guard that is new needs nothing but SET NX, which costs Redis a fraction of a script. So a claim
// that has a command to itself is sent that way first, and to its script only if the key exists. That
// takes a second round trip, and is therefore done only after a streak of new keys.
const plainAfter = 32

// A streak counts the guards in a row that were new.
type streak struct{ atomic.Int32 }

// command returns the plain command for ops, or nil if they are to go to their script.
func (s *streak) command(ctx context.Context, ops []*Op) command {
	if op := ops[0]; len(ops) == 1 && op.script == lua.GuardClaim && !op.resent && s.Load() >= plainAfter {
		return setNXCmd{redis.NewBoolCmd(ctx, "set", &op.params[0], &op.params[1], "nx", "px", &op.params[2])}
	}
	return nil
}

func (s *streak) note(ops []*Op) {
	switch op := ops[0]; {
	case len(ops) > 1 || op.script != lua.GuardClaim:
	case op.err != nil || !op.changed():
		s.Store(0)
	case s.Load() < plainAfter:
		s.Add(1)
	}
}

// setNXCmd answers as the script does, or as one that has not come to the operation.
type setNXCmd struct{ *redis.BoolCmd }

var granted = []string{"+"}

func (c setNXCmd) Result() ([]string, error) {
	if c.Val() {
		return granted, nil
	}
	return nil, c.Err()
}
