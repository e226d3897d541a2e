package runner

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/lua"
)

// Lua hashes every byte of a string that enters it, at about a millisecond a
// megabyte, while all else waits. So runs store and replay large values by plain commands.

// stagingTTL, in ms, removes a staged value whose script never came.
const stagingTTL = 10_000

// WithStaged has value stored under op's second key just before the script runs.
// Two keys can fail where one would not, as while a slot moves, so a failure
// is not waited out: op's caller must have another way.
func (op *Op) WithStaged(value string) *Op {
	op.staged = &value
	return op
}

// stagingCommand needs no reading of its reply: op's script finds out whether the value arrived.
func (op *Op) stagingCommand(ctx context.Context) redis.Cmder {
	return redis.NewStatusCmd(ctx, "set", &op.params[1], op.staged, "px", stagingTTL)
}

// plainGet stands for a GET where an Op has its script.
var plainGet = &lua.Script{Name: "get", Class: lua.Grant, Shape: lua.Shape{Keys: 1}}

// Fetch returns the large value at key, or "" if there is none. Concurrent calls
// for one version of the value share a GET, which travels alone.
func (r *Runner) Fetch(ctx context.Context, key, version string) (string, error) {
	select {
	case fetched := <-r.fetches.DoChan(version+key, func() (any, error) { return r.Do(r.life, NewOp(plainGet, key)) }):
		if r.life.Err() != nil {
			return "", errs.ErrClosed
		}
		return fetched.Val.(string), fetched.Err
	case <-ctx.Done():
		return "", r.explain(ctx.Err())
	}
}

// fetchCmd is a GET that answers as a script of one operation does.
type fetchCmd struct{ *redis.StringCmd }

func (c fetchCmd) Result() ([]string, error) {
	if c.Err() == redis.Nil { //nolint:errorlint // go-redis does not wrap it.
		return []string{""}, nil
	}
	return []string{c.Val()}, c.Err()
}
