package runner

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// A scriptCall is one command and the operations that it runs.
type scriptCall struct {
	ops []*Op
	cmd command
}

// A command has one reply for each of its operations.
type command interface {
	redis.Cmder
	Result() ([]string, error)
}

// sentOnce stops go-redis from resending a command, or the pipeline that holds
// it, so that the Runner knows of every send.
type sentOnce struct{ *redis.StringSliceCmd }

func (sentOnce) NoRetry() bool { return true }

// String keeps users' keys and results out of the traces of hooks that print commands.
func (c sentOnce) String() string { return c.Name() }

// exchange makes b's round trip and gives each operation its reply or error.
func (n *node) exchange(b *batch, class lua.Class, before *health) {
	r := n.runner
	ctx := r.life
	pipe := n.client.Pipeline()

	for _, op := range b.ops {
		if op.parcel != nil {
			op.postParcel(ctx, pipe)
		}
	}
	calls := splitIntoCalls(b.ops, r.scriptPerOp.Load())
	for i := range calls {
		if calls[i].ops[0].asking {
			pipe.Do(ctx, "asking")
		}
		calls[i].cmd = r.command(ctx, calls[i].ops)
		_ = pipe.Process(ctx, calls[i].cmd) // only queues it
	}
	var wait *redis.IntCmd
	if class != lua.Prompt && before.needed > 0 && before.online >= before.needed {
		wait = redis.NewIntCmd(ctx, "wait", before.needed, n.replicaWait.Milliseconds())
		_ = pipe.Process(ctx, wait)
	}
	look := n.lookIfDue(ctx, pipe, before, b.departed)

	if err := n.exec(pipe, &b.departed); err != nil && (!fromServer(err) || redis.IsReadOnlyError(err)) {
		n.distrust()
	}

	b.took = time.Since(b.departed)
	for _, call := range calls {
		b.cutShortAt = max(b.cutShortAt, call.distribute())
	}
	n.confirm(b.ops, class, before, wait, look)
	r.notify(observe.Event{Kind: observe.BatchSent, Size: len(b.ops), Duration: b.took})
}

// splitIntoCalls groups ops by script, or gives each a call of its own.
func splitIntoCalls(ops []*Op, perOp bool) []scriptCall {
	if perOp {
		calls := make([]scriptCall, len(ops))
		for i := range ops {
			calls[i].ops = ops[i : i+1]
		}
		return calls
	}

	var calls []scriptCall
	for len(ops) > 0 {
		same := 1
		for i := 1; i < len(ops); i++ {
			if ops[i].script == ops[0].script {
				ops[same], ops[i] = ops[i], ops[same]
				same++
			}
		}
		calls = append(calls, scriptCall{ops: ops[:same]})
		ops = ops[same:]
	}
	return calls
}

// command builds the script call for ops, as lua/batch.lua reads it. Its arguments
// are pointers, which need no allocation, and show redisotel no key or result.
func (r *Runner) command(ctx context.Context, ops []*Op) command {
	script := ops[0].script
	if script == plainGet {
		return fetchCmd{redis.NewStringCmd(ctx, "get", &ops[0].params[0])}
	}
	argsAt, settingsAt := script.Keys, script.Keys+script.Args
	withSettings := ops[:1]
	if slices.ContainsFunc(ops, func(op *Op) bool { return !slices.Equal(op.params[settingsAt:], ops[0].params[settingsAt:]) }) {
		withSettings = ops
	}

	args := make([]any, 3, 4+settingsAt*len(ops)+script.Settings*len(withSettings))
	args[0], args[1], args[2] = "evalsha", &script.SHA, script.Keys*len(ops)
	if slices.ContainsFunc(ops, func(op *Op) bool { return op.withSource }) {
		args[0], args[1] = "eval", &script.Source
	}
	args = append(appendParams(args, ops, 0, script.Keys), &r.config.Channel)
	args = appendParams(args, ops, argsAt, script.Args)
	args = appendParams(args, withSettings, settingsAt, script.Settings)
	return sentOnce{redis.NewStringSliceCmd(ctx, args...)}
}

func appendParams(args []any, ops []*Op, from, count int) []any {
	for _, op := range ops {
		for i := range count {
			args = append(args, &op.params[from+i])
		}
	}
	return args
}

// distribute hands out the call's replies, and returns their number if it fell short.
func (c scriptCall) distribute() (reached int) {
	replies, err := c.cmd.Result()
	if err != nil {
		// A server that refuses a script has not run it, unless it was demoted halfway.
		unanswered := !fromServer(err) || redis.IsReadOnlyError(err)
		for _, op := range c.ops {
			op.err, op.unanswered = err, unanswered
		}
		return 0
	}

	for i, op := range c.ops {
		if i >= len(replies) {
			op.err, reached = errNotReached, len(replies)
		} else if text, failed := strings.CutPrefix(replies[i], "!"); failed {
			op.err = operationError(text)
		} else {
			op.reply = replies[i]
		}
	}
	return reached
}
